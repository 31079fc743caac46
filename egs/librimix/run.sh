#!/usr/bin/env bash
# Libri2Mix and Libri3Mix.
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

option speakers 2 "2 or 3"
option rate 8k "8k or 16k"
option mode min "min or max"
option kind clean "clean, or both for speech with noise"
option train_set train-100 "train-100 or train-360"
option librispeech "" "LibriSpeech, if you have it"
option lists "" "the official lists, if you have them"
option noise "" "WHAM!'s wham_noise, if you have it"

download() {
  local part
  for part in "${train_set/-/-clean-}" dev-clean test-clean; do
    [[ -n $librispeech ]] || fetch "$part.tar.gz" .
    [[ -n $lists ]] || fetch "libri${speakers}mix_$part.csv" "Libri${speakers}Mix"
  done
  [[ $kind == clean || -n $noise ]] || fetch wham_noise.zip .
}

describe() {
  variant=libri${speakers}mix_${rate}_${mode}_${kind}_$train_set mixtures=$work/data/Libri${speakers}Mix
  valid_set=dev test_sets=test
  sources=("${librispeech:-$downloads/LibriSpeech}" "${lists:-$downloads/Libri${speakers}Mix}")
  list_args=(--speakers "$speakers" --rate "$rate" --mode "$mode" --kind "$kind")
  list_args+=(--split "$train_set" --split dev --split test)
  make_args=("${list_args[@]}" --librispeech "${sources[0]}" --lists "${sources[1]}")
  if [[ $kind != clean ]]; then
    sources+=("${noise:-$downloads/wham_noise}")
    make_args+=(--noise "${sources[2]}")
  fi
  model_args=("model.sample_rate=${rate/k/000}" "model.speakers=$speakers")
}

main librimix "$@"
