# shellcheck shell=bash
# Libraries from conda-forge, for users who cannot use apt. Sourced by common.sh.

# The environment that build/ was configured with, and its variants: a line each.
conda_record=${root:?}/build/conda-environment

# conda and mamba are often shell functions, which a script does not inherit.
find_conda() {
  local tool
  for tool in micromamba mamba "${MAMBA_EXE:-}" conda "${CONDA_EXE:-}"; do
    type -P "$tool" && return
  done
  return 1
}

conda_is_asked_for() { [[ -n ${CONVOY_CONDA_PREFIX:-}${CONVOY_CONDA_WITH:-} || -f $conda_record ]]; }

has_variant() { [[ " $conda_variants " == *" $1 "* ]]; }

# Sets conda_prefix and conda_variants: as the user says, or else as they were last time.
choose_conda_environment() {
  local last=() variant
  if [[ -f $conda_record ]]; then mapfile -t last <"$conda_record"; fi
  conda_prefix=$(cd "${called_from:?}" && realpath -m -- "${CONVOY_CONDA_PREFIX:-${last[0]:-$root/build-env}}")
  [[ $conda_prefix != *[[:space:]:]* ]] ||
    die "conda's compilers cannot work under '$conda_prefix'. Set CONVOY_CONDA_PREFIX to a path without spaces or colons"
  conda_variants=${CONVOY_CONDA_WITH-${last[1]:-}}
  conda_variants=${conda_variants//,/ }
  for variant in $conda_variants; do
    [[ $variant == cuda || $variant == site-mpi ]] ||
      die "CONVOY_CONDA_WITH has '$variant'. It takes cuda, site-mpi, or cuda,site-mpi"
  done
  if has_variant site-mpi; then
    [[ ! -e $conda_prefix/bin/mpicxx ]] ||
      die "$conda_prefix has an MPI of its own. For site-mpi, set CONVOY_CONDA_PREFIX to a new folder"
    command -v mpicxx >/dev/null || die "site-mpi needs mpicxx on the PATH. Load the site's MPI module"
  fi
}

# The three tools differ in how they combine files, so they are given the packages themselves.
conda_packages() {
  local files=("$root/environment.yml") filter=
  if has_variant cuda; then files+=("$root/environment-cuda.yml"); fi
  if has_variant site-mpi; then filter='/^  - openmpi\b/d'; fi
  sed -s -n -e "$filter" -e '/^dependencies:/,$ s/^  - \([^ ]*\).*/\1/p' "${files[@]}"
}

# Makes or updates the environment. A stamp in it marks the folder as these scripts' own, and stays
# empty until the first installation has finished. No folder without it is ever changed.
install_conda_packages() {
  local stamp=$conda_prefix/.convoy-packages tool packages
  mapfile -t packages < <(conda_packages)
  if [[ ! -f $stamp && -n $(ls -A "$conda_prefix" 2>/dev/null) ]]; then
    [[ -d $conda_prefix/conda-meta ]] ||
      die "$conda_prefix is not a conda environment, and not empty. Set CONVOY_CONDA_PREFIX to a new folder"
    say "Using the environment $conda_prefix as it is"
    return
  fi
  [[ -f $stamp && $(<"$stamp") == "${packages[*]}" ]] && return
  [[ -z ${CONVOY_NO_INSTALL:-} ]] || die "$conda_prefix lacks packages, and CONVOY_NO_INSTALL is set"
  tool=$(find_conda) || die "making $conda_prefix needs micromamba, mamba or conda on the PATH"
  if [[ ! -s $stamp ]]; then
    if [[ -f $stamp ]]; then say "Starting afresh, since $conda_prefix was left unfinished"; fi
    { mkdir -p "$conda_prefix" && touch "$stamp"; } ||
      die "cannot write to $conda_prefix. Set CONVOY_CONDA_PREFIX to a folder of your own"
    find "$conda_prefix" -mindepth 1 ! -samefile "$stamp" -delete
    mkdir "$conda_prefix/conda-meta"
    touch "$conda_prefix/conda-meta/history"
  fi
  say "Installing from conda-forge into $conda_prefix, with ${tool##*/}: ${packages[*]}"
  "$tool" install --yes --quiet --prefix "$conda_prefix" --override-channels --channel conda-forge \
    "${packages[@]}" >&2 || die "${tool##*/} failed. Once the cause is gone, run this script again"
  echo "${packages[*]}" >"$stamp"
}

# CMake keeps the compiler and the libraries that it first found, so it must start again when the
# environment is another.
record_conda_environment() {
  local record=$conda_prefix$'\n'${conda_variants:- }
  [[ -f $conda_record && $(<"$conda_record") == "$record" ]] && return
  mkdir -p "$root/build"
  rm -rf "$root/build/CMakeCache.txt" "$root/build/CMakeFiles" "$root/build/lib"
  echo "$record" >"$conda_record"
}

# Stands in for activating it, which takes another incantation with each tool.
use_conda_environment() {
  choose_conda_environment
  install_conda_packages
  record_conda_environment
  export PATH=$conda_prefix/bin:$PATH CC=$conda_prefix/bin/gcc CXX=$conda_prefix/bin/g++
}
