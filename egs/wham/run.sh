#!/usr/bin/env bash
# WHAM!: wsj0-2mix with noise.
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

# shellcheck source=recipes/wsj0.sh
. "$recipes/wsj0.sh"
option kind both "both for speech with noise, or clean"
option noise "" "WHAM!'s wham_noise, if you have it"

download() { [[ -n $noise ]] || fetch wham_noise.zip .; }

describe() {
  describe_wsj0 wham "$kind"
  made_from --noise "${noise:-$downloads/wham_noise}"
  list_args+=(--kind "$kind")
}

main wham "$@"
