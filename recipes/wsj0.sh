# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # These variables are shared with the driver.
# What the corpora that are built on WSJ0 have in common.

option wsj0 "" "WSJ0, which LDC licenses"
option rate 8k "8k or 16k"
option mode min "min or max"

# describe_wsj0 CORPUS [MORE OF THE VARIANT'S NAME]
describe_wsj0() {
  require wsj0
  variant=$1_${rate}_$mode${2:+_$2} mixtures=$work/data/$1
  train_set="tr" valid_set=cv test_sets=tt
  list_args=(--rate "$rate" --mode "$mode")
  sources=("$wsj0") make_args=("${list_args[@]}" --wsj0 "$wsj0")
  model_args=("model.sample_rate=${rate/k/000}")
}

# made_from OPTION FOLDER
made_from() {
  sources+=("$2")
  make_args+=("$1" "$2")
}
