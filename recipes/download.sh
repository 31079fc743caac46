# shellcheck shell=bash
# shellcheck disable=SC2154  # `downloads` and `download_list` are the driver's.
# Downloads that resume, and are checked before they count.

require_program() { command -v "$1" >/dev/null || die "$1 is not on the PATH; install it and run again"; }

# matches_checksum KIND EXPECTED FILE. A missing or failing program ends the run: that is no mismatch.
matches_checksum() {
  local actual
  case $1 in
    md5) require_program md5sum && actual=$(md5sum <"$3" | cut -d ' ' -f 1) ;;
    git) require_program git && actual=$(git hash-object --no-filters "$3") ;;
    zip) require_program unzip && actual=$(unzip -tq "$3" >/dev/null 2>&1 && echo own || echo damaged) ;;
    *) die "$download_list: unknown kind of checksum '$1'" ;;
  esac || die "could not compute the $1 checksum of $3, which is kept"
  [[ $actual == "$2" ]]
}

# fetch NAME DIRECTORY: the file of that name in the download list, into DIRECTORY under `downloads`, unpacked.
fetch() {
  local name=$1 directory=$downloads/$2 kind expected url
  local file=$directory/$name done=$directory/.$name.done
  if [[ -f $done ]]; then
    log "Stage 1: download $name: already done"
    return 0
  fi
  log "Stage 1: download $name"
  read -r kind expected url < <(tr -d '\r' <"$download_list" | awk -v name="$name" \
    '{ n = split($3, path, "/") } path[n] == name') || die "$name is not in $download_list"
  mkdir -p "$directory"
  if [[ ! -f $file ]]; then
    touch "$file.part"
    if ! matches_checksum "$kind" "$expected" "$file.part"; then
      require_program curl
      curl --fail --location --progress-bar --retry 5 --continue-at - --output "$file.part" "$url" ||
        die "could not download $url; run again to resume"
      if ! matches_checksum "$kind" "$expected" "$file.part"; then
        rm "$file.part"
        die "$url does not match its checksum"
      fi
    fi
    mv "$file.part" "$file"
  fi
  case $name in
    *.tar.gz) tar -xzf "$file" -C "$directory" ;;
    *.zip) require_program unzip && unzip -qo "$file" -d "$directory" ;;
  esac
  touch "$done"
}
