# shellcheck shell=bash
# shellcheck disable=SC2154  # `stage`, `inputs` and the like are the driver's.
# Running a stage only when it has something to do.

wanted() { ((stage <= $1 && $1 <= stop_stage)); }

# find_inputs EXPRESSION...: `find` over the files under `inputs`, without dptsep's records.
find_inputs() { find -L "${inputs[@]}" -name .dptsep -prune -o -type f "$@"; }

# run_stage NUMBER TITLE DIRECTORY COMMAND...
#
# Skips the command if it has finished before, its `output` is still there, and neither it nor a file under
# `inputs` has changed since. `speed` has further arguments, which do not change the result. The stamp in
# DIRECTORY goes first and comes back last, so an interrupted stage never looks finished.
run_stage() {
  local number=$1 title=$2 stamp=$3/.stage-$1 input signature
  shift 3
  wanted "$number" || return 0
  for input in "${inputs[@]}"; do
    [[ -e $input ]] || die "stage $number ($title) needs $input; run the stages before it"
  done
  signature=$({ printf '%s\n' "$@" && find_inputs -exec ls -Lgo {} + | sort; } | cksum)
  if [[ -e $output && -f $stamp && $(<"$stamp") == "$signature" &&
    -z $(find_inputs -cnewer "$stamp" -print -quit) ]]; then
    log "Stage $number: $title: already done"
    return 0
  fi
  log "Stage $number: $title"
  rm -f "$stamp"
  mkdir -p "$(dirname "$stamp")"
  "$@" ${speed[@]+"${speed[@]}"}
  printf '%s\n' "$signature" >"$stamp"
}
