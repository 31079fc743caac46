#!/usr/bin/env bash
# WHAMR!: wsj0-2mix with noise, in rooms.
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

# shellcheck source=recipes/wsj0.sh
. "$recipes/wsj0.sh"
option kind both "both for speech with noise, or clean"
option room reverb "reverb or anechoic mixtures; the targets are always anechoic"
option noise "" "WHAM!'s wham_noise, if you have it"
option lists "" "the official reverb_params_{tr,cv,tt}.csv, if you have them"

download() {
  [[ -n $noise ]] || fetch wham_noise.zip .
  [[ -n $lists ]] || fetch whamr_scripts.tar.gz .
}

describe() {
  describe_wsj0 whamr "${kind}_$room"
  made_from --noise "${noise:-$downloads/wham_noise}"
  made_from --lists "${lists:-$downloads/whamr_scripts/data}"
  list_args+=(--kind "$kind" --room "$room")
}

main whamr "$@"
