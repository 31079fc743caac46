#!/usr/bin/env bash
# The whole recipe in two minutes, offline, on synthetic speech.
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

config=$root/conf/mini.yaml

describe() {
  variant=mini mixtures=$work/data/mixtures
  train_set=train valid_set=valid test_sets=test
  sources=("$here/speech") make_args=(--source "$here/speech" --count 200) list_args=()
  model_args=(model.sample_rate=16000)
}

main custom "$@"
