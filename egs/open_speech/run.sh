#!/usr/bin/env bash
# The bundled models, from a corpus with train/, valid/, noise/, music/ and rirs/.
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

stop_stage=3
option corpus "" "holds train/ and valid/ (a subdirectory per speaker), noise/, music/ and rirs/"
option bundled "$root/dptsep/pretrained/bundled" "holds the base/ and live/ that training starts from"
STAGES="1 speaker embedding, 2 large and base, 3 live"

# train_model STAGE NAME CONFIG [OPTION...]
train_model() {
  local exp=$work/exp/$2 name arguments=("${@:3}")
  for name in train valid noise music rirs; do arguments+=("--$name" "$corpus/$name"); done
  inputs=("$3" "$corpus") output=$exp/model
  speed=(--device "$device" --devices "$devices" --num-nodes "$num_nodes")
  run_stage "$1" "train $2" "$exp" run_training "${arguments[@]}" --exp "$exp" \
    "data.cache='$work/exp/cache'" ${overrides[@]+"${overrides[@]}"}
}

parse_options "$@"
[[ -d $corpus ]] || die "give --corpus; see --help"
select_devices

train_model 1 speaker_embedding "$root/conf/speaker_embedding.yaml"
train_model 2 large "$here/conf/large.yaml" --init "$bundled/base"
train_model 3 live "$here/conf/live.yaml" --init "$bundled/live"
