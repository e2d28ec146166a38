# shellcheck shell=bash disable=SC2034
# What the recipes in this folder share. Source it with a recipe's own arguments.
# It sets `source` to their SOURCE, if there is one, and `flags` to the rest.

# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tools/common.sh"

folder=${CONVOY_DATASETS:-$root/datasets}
downloads=$folder/downloads
source=
if [[ $# -gt 0 && $1 != -* ]]; then
  source=$1
  shift
fi
flags=("$@")

has_flag() {
  local flag
  for flag in "${flags[@]}"; do
    [[ $flag == "$1" || $flag == "$1="* ]] && return
  done
  return 1
}

if has_flag --help || has_flag -h; then
  sed -n '2,/^set /s/^# \?//p' "$0"
  exit
fi

convoy=${CONVOY_BINARY:-$root/build/bin/convoy}
[[ -x $convoy ]] || convoy=$(command -v convoy) ||
  die "there is no convoy in $root/build/bin or on the PATH; build it first"

# download FOLDER URL...
# Keeps what is there, and resumes what was cut off. $CONVOY_MIRROR replaces each URL's folder.
download() {
  local into=$1 url name
  shift
  mkdir -p "$into"
  for url in "$@"; do
    name=${url##*/}
    [[ -f $into/$name ]] && continue
    [[ -z ${CONVOY_MIRROR:-} ]] || url=$CONVOY_MIRROR/$name
    command -v curl >/dev/null || install_packages curl ca-certificates
    say "Downloading $url"
    curl --fail --location --no-progress-meter --continue-at - -o "$into/.$name" "$url" ||
      die "the download failed. Run this again to resume it, or copy $name to $into yourself"
    mv "$into/.$name" "$into/$name"
  done
}

default_size() { has_flag --size || flags+=(--size "$1"); }

# convert NAME ARGUMENT...
convert() {
  local name=$1
  shift
  if ! has_flag -o && ! has_flag --output; then
    mkdir -p "$folder"
    flags+=(-o "$folder/$name.h5")
  fi
  say "convoy convert $* ${flags[*]}"
  "$convoy" convert "$@" "${flags[@]}"
}
