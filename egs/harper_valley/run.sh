#!/usr/bin/env bash
# Fine-tuning and scoring on real telephone calls: the Harper Valley corpus of Gridspace and Stanford.
# shellcheck disable=SC2034,SC2154 source=recipes/driver.sh
. "$(dirname "$0")/../../recipes/driver.sh"

config=$root/conf/finetune.yaml init=base
option source "" "a checkout of the corpus, if you have one"
option repository https://github.com/cricketclub/gridspace-stanford-harper-valley "what stage 1 clones"
option revision 0bd721e877c4a85d8c13ff837e68661ea6200a98 "the commit that it checks out"
option test_sets test "the splits to score; use valid while you tune"

download() {
  [[ -z $source ]] || return 0
  log "Stage 1: check out $repository"
  git init --quiet "${sources[0]}"
  git -C "${sources[0]}" cat-file -e "$revision" 2>/dev/null ||
    git -C "${sources[0]}" fetch --depth 1 "$repository" "$revision"
  git -C "${sources[0]}" checkout --quiet --detach "$revision"
}

describe() {
  variant=harper_valley mixtures=$work/data/calls needs_data_directories=false
  train_set=train valid_set=valid
  sources=("${source:-$downloads/harper_valley}")
  make_args=(--source "${sources[0]}") model_args=(model.speakers=2) separate_args=(--channel mix --rttm)
}

main harper_valley "$@"
