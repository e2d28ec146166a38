# shellcheck shell=bash
# Collects the header-only libraries that gpu-check builds with. Source it after common.sh.

include_folders() {
  local prefixes prefix
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do echo "$prefix/include"; done
  LC_ALL=C "${CXX:-c++}" -E -v -xc++ /dev/null 2>&1 |
    sed -n '/^#include <...> search starts/,/^End of search list/s/^ //p'
}

# copy_headers FOLDER NAME PACKAGE. Keeping the times spares a later build from starting over.
copy_headers() {
  local folder
  while read -r folder; do
    [[ -e $folder/$2 ]] || continue
    cp -RL --preserve=timestamps "$folder/$2" "$1/"
    return
  done < <(include_folders)
  die "the headers $2 were not found. Install $3, or add their prefix to CMAKE_PREFIX_PATH"
}

# make_bundle FOLDER. It appears only when complete.
make_bundle() {
  local partial=$1.partial
  rm -rf "$partial"
  mkdir -p "$partial"
  copy_headers "$partial" nlohmann nlohmann-json3-dev
  copy_headers "$partial" spdlog libspdlog-dev
  copy_headers "$partial" toml++ libtomlplusplus-dev
  copy_headers "$partial" xxhash.h libxxhash-dev
  [[ -d $partial/spdlog/fmt/bundled ]] || copy_headers "$partial" fmt libfmt-dev
  rm -rf "$1"
  mv "$partial" "$1"
  say "Take $1 ($(du -sh "$1" | cut -f1)) along with the sources"
}
