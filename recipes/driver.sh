# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # Options are variables that this file shares with each run.sh.
#
# The stage driver. A corpus's run.sh sources this file, declares its own options, defines
#   describe   which sets `variant` (a name for the chosen data), `mixtures` (their folder), `train_set`,
#              `valid_set`, `test_sets`, and the arrays `sources` (what the mixtures are made from; empty
#              if they are ready), `make_args` and `list_args` (for `dptsep prepare`), and `model_args`.
#              It may set `separate_args`, and `needs_data_directories=false` if stage 2 makes the sets;
#   download   if there is anything to fetch;
# and calls `main CORPUS "$@"`.

set -euo pipefail

recipes=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(dirname "$recipes")
here=$(cd "$(dirname "$0")" && pwd)

# shellcheck source=recipes/options.sh
. "$recipes/options.sh"
# shellcheck source=recipes/stages.sh
. "$recipes/stages.sh"
# shellcheck source=recipes/download.sh
. "$recipes/download.sh"

option stage 1 "the first stage to run"
option stop_stage 7 "the last stage to run"
option ngpu auto "GPUs on each node; 0 for the CPU; auto takes one if there is one"
option num_nodes 1 "nodes to train on"
option launcher "" "what starts one task per device, such as srun"
option nj "$(getconf _NPROCESSORS_ONLN)" "jobs for mixing, separating and scoring"
option config "$root/conf/dptnet.yaml" "the model and how to train it"
option init "" "a model whose weights training starts from"
option tag "" "names the experiment; by default the config's name"
option work "$here" "holds downloads/, data/ and exp/"
option mixtures "" "mixtures that are already made: skips stages 1 and 2"
option download_list "$recipes/downloads.txt" "addresses and checksums of downloads"

STAGES="1 download, 2 make mixtures, 3 make data directories, 4 train, 5 separate, 6 score, 7 report"

needs_data_directories=true separate_args=()

download() { :; }

# Set `device` and `devices` from --ngpu.
select_devices() {
  device=auto devices=1
  [[ $ngpu == auto ]] || require_number ngpu
  if [[ $ngpu == 0 ]]; then device=cpu; elif [[ $ngpu != auto ]]; then device=cuda devices=$ngpu; fi
}

run_launched() {
  local launch=()
  read -r -a launch <<<"$launcher"
  ${launch[@]+"${launch[@]}"} "$@"
}

run_training() { run_launched dptsep train "$@"; }

# Run a command in shards: one for each task of the launcher, or else one for each GPU.
run_sharded() {
  local rank pid pids=() status=0
  if [[ -n $launcher ]]; then
    run_launched "$recipes/shard.sh" "$@"
    return
  fi
  for ((rank = 1; rank < devices; rank++)); do
    RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=$devices "$recipes/shard.sh" "$@" &
    pids+=($!)
  done
  RANK=0 LOCAL_RANK=0 WORLD_SIZE=$devices "$recipes/shard.sh" "$@" || status=$?
  for pid in ${pids[@]+"${pids[@]}"}; do wait "$pid" || status=$?; done
  return "$status"
}

# run_scoring REFERENCES OUT OPTION...: with a launcher, each task scores a shard, and they are merged.
run_scoring() {
  local directory path merge=()
  if [[ -z $launcher ]]; then
    dptsep score "$@"
    return
  fi
  directory=$(mktemp -d "$2/../.shards.XXXXXX")
  quietly run_sharded dptsep score "$1" "$2" --jobs "$nj" --csv "$directory/@rank@.csv"
  for path in "$directory"/*.csv; do merge+=(--merge "$path"); done
  dptsep score "$@" "${merge[@]}"
  rm -r "$directory"
}

# capture_output FILE COMMAND...: keep what the command prints if it succeeds. An edited FILE is refused.
capture_output() {
  local file=$1 record
  record=$(dirname "$file")/.$(basename "$file").cksum
  if [[ -f $file && -f $record && $(cksum <"$file") != "$(<"$record")" ]]; then
    die "$file: was modified after the recipe wrote it; move it and run again"
  fi
  "${@:2}" >"$file.part"
  rm -f "$record"
  mv "$file.part" "$file"
  cksum <"$file" >"$record"
}

quietly() { "$@" >/dev/null; }

main() {
  local corpus=$1 name set
  parse_options "${@:2}"
  for name in stage stop_stage num_nodes nj; do require_number "$name"; done
  select_devices
  command -v dptsep >/dev/null || die "dptsep is not on the PATH"
  [[ -f $config ]] || die "$config: no such config"

  downloads=$work/downloads
  local ready=$mixtures
  describe
  if [[ -n $ready ]]; then mixtures=$ready sources=(); fi
  local data=$work/data/$variant exp audio=()
  exp=$work/exp/${variant}_${tag:-$(basename "$config" .yaml)}

  if ((${#sources[@]})); then
    if wanted 1; then download; fi
    inputs=("${sources[@]}") output=$mixtures speed=(--jobs "$nj")
    run_stage 2 "make mixtures" "$data" dptsep prepare "$corpus" --mixtures "$mixtures" "${make_args[@]}"
  fi

  if $needs_data_directories; then
    inputs=("$mixtures") output=$data/$train_set/wav.scp speed=()
    run_stage 3 "make data directories" "$data" \
      dptsep prepare "$corpus" --mixtures "$mixtures" --data "$data" ${list_args[@]+"${list_args[@]}"}
    # The lists stay the same when mixtures are made anew under the same names, but this stamp does not.
    if [[ -f $data/.stage-3 ]]; then audio=("$data/.stage-3"); fi
  else
    data=$mixtures
  fi

  inputs=("$config" "$data/$train_set" "$data/$valid_set" ${audio[@]+"${audio[@]}"}) output=$exp/model
  if [[ -e $init ]]; then inputs+=("$init"); fi
  speed=(--device "$device" --devices "$devices" --num-nodes "$num_nodes")
  run_stage 4 train "$exp" run_training "$config" --train "$data/$train_set" --valid "$data/$valid_set" \
    --exp "$exp" ${init:+--init "$init"} "${model_args[@]}" ${overrides[@]+"${overrides[@]}"}

  for set in $test_sets; do
    inputs=("$exp/model" "$data/$set" ${audio[@]+"${audio[@]}"})
    output=$exp/$set/tracks speed=(--device "${device/cuda/cuda:@gpu@}" --jobs "$nj")
    run_stage 5 "separate $set" "$exp/$set" \
      quietly run_sharded dptsep separate "$data/$set" --model "$exp/model" --out "$output" --overwrite \
      ${separate_args[@]+"${separate_args[@]}"}

    inputs=("$exp/$set/.stage-5" "$data/$set") output=$exp/$set/scores.json speed=(--jobs "$nj")
    run_stage 6 "score $set" "$exp/$set" \
      capture_output "$output" run_scoring "$data/$set" "$exp/$set/tracks" \
      --json --csv "$exp/$set/scores.csv" --report
  done

  inputs=("$exp"/*/scores.json) output=$exp/RESULTS.md speed=()
  run_stage 7 report "$exp" capture_output "$output" dptsep results "$exp"
  if wanted 7; then cat "$exp/RESULTS.md"; fi
}
