#!/usr/bin/env bash
# wsj0-2mix.
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

# shellcheck source=recipes/wsj0.sh
. "$recipes/wsj0.sh"
option lists "" "MERL's mix_2_spk_{tr,cv,tt}.txt, if you have them"

download() { [[ -n $lists ]] || fetch create-speaker-mixtures.zip merl; }

describe() {
  describe_wsj0 wsj0_2mix
  made_from --lists "${lists:-$downloads/merl}"
}

main wsj0_2mix "$@"
