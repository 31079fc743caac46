#!/usr/bin/env bash
# Your own folders of speakers (--source), or mixtures that are ready (--mixtures).
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

config=$root/conf/base.yaml
option source "" "a folder of speakers, or one each in train/, valid/ and test/"
option count 5000 "training mixtures to make"
option speakers 2 "in each mixture"
option rate 16k "8k or 16k"

describe() {
  require source
  variant=custom_${speakers}_$rate mixtures=$work/data/mixtures_${speakers}_$rate
  train_set=train valid_set=valid test_sets=test
  sources=("$source") list_args=()
  make_args=(--source "$source" --count "$count" --speakers "$speakers" --rate "$rate")
  model_args=("model.sample_rate=${rate/k/000}" "model.speakers=$speakers")
}

main custom "$@"
