# shellcheck shell=bash
# Kaldi-style options: `--stop-stage 3` or `--stop_stage 3` sets the variable `stop_stage`.

option_names=()
option_help=()
overrides=()

log() { printf '%s\n' "$*" >&2; }

die() {
  log "$(basename "$0"): $*"
  exit 1
}

# option NAME DEFAULT HELP
option() {
  printf -v "$1" '%s' "$2"
  option_names+=("$1")
  option_help+=("$3")
}

usage() {
  local index name
  printf 'Usage: %s [options] [section.key=value ...]\n\nStages: %s.\n' "$0" "$STAGES"
  printf 'Each key=value overrides the config.\n\n'
  for index in "${!option_names[@]}"; do
    name=${option_names[index]}
    printf '  --%-14s %s%s\n' "${name//_/-}" "${option_help[index]}" "${!name:+ [${!name}]}"
  done
}

parse_options() {
  local name
  while (($#)); do
    case $1 in
      -h | --help) usage && exit 0 ;;
      --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
      --*)
        name=${1#--} && name=${name//-/_}
        [[ $name != *' '* && " ${option_names[*]} " == *" $name "* ]] || die "unknown option $1; see --help"
        (($# > 1)) || die "$1 needs a value"
        printf -v "$name" '%s' "$2"
        shift 2
        ;;
      *=*) overrides+=("$1") && shift ;;
      *) die "unexpected argument '$1'; see --help" ;;
    esac
  done
}

require_number() {
  [[ ${!1} =~ ^(0|[1-9][0-9]*)$ ]] || die "--${1//_/-} takes a whole number, not '${!1}'"
}

# require NAME: making mixtures needs this folder, and it cannot be downloaded.
require() {
  # shellcheck disable=SC2154
  [[ -n ${!1} || -n $mixtures ]] || ((stage > 2)) || die "give --${1//_/-}, or --mixtures; see --help"
}
