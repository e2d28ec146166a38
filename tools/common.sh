# shellcheck shell=bash
# What the scripts in this folder share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
called_from=$PWD
# shellcheck source=tools/conda.sh
source "$root/tools/conda.sh"

build_packages=(
  g++ cmake ninja-build ccache openmpi-bin libopenmpi-dev libhdf5-dev libdnnl-dev
  libboost-program-options-dev libspdlog-dev libtomlplusplus-dev nlohmann-json3-dev
  libxxhash-dev libjpeg-dev libpng-dev zlib1g-dev libstb-dev liblzf-dev libutf8proc-dev
  libzimg-dev libarchive-dev libtiff-dev libwebp-dev libnifti2-dev libniftiio-dev
  libgif-dev libpugixml-dev libfmt-dev libeigen3-dev libhwloc-dev libpcre2-dev
  libonnx-dev libprotobuf-dev
)
test_packages=(
  python3-pytest python3-pytest-xdist python3-h5py python3-numpy python3-pil python3-nibabel
  python3-tifffile python3-venv python3-hatchling git shellcheck curl unzip
)
# shellcheck disable=SC2034
lint_packages=(git clang-format clang-tidy libomp-dev shellcheck python3-venv)
# shellcheck disable=SC2034
sanitizer_packages=(clang lld libclang-rt-dev libomp-dev llvm)
conda_prefix=  # set if the libraries come from conda-forge

# How much to run at once. It is capped, since a login node's cores and memory are shared.
parallel_jobs() {
  local cores
  cores=$(nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < 8 ? cores : 8))}"
}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

uses_apt() { [[ -z ${CONVOY_NO_INSTALL:-}$conda_prefix ]] && command -v apt-get >/dev/null; }

# Asks for no password: on a cluster, sudo would take one and then refuse.
can_be_root() {
  ((EUID == 0)) && return
  command -v sudo >/dev/null || return
  sudo -n true 2>/dev/null || [[ -t 0 && " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]]
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || sudo -v; }; then
    die "apt-get needs root or sudo. Without them, put micromamba, mamba or conda on the PATH and set" \
      "CONVOY_CONDA_PREFIX to a new folder, or load the libraries as modules and set CONVOY_NO_INSTALL=1"
  else
    sudo "$@"
  fi
}

is_installed() { [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]; }

apt_can_provide() {
  uses_apt || return
  local package
  for package in "$@"; do
    is_installed "$package" || { can_be_root; return; }
  done
}

# Turns to conda-forge if the user asks for it, or if apt cannot provide the named Debian packages.
# A build that works with other libraries, such as a site's modules, is left to them.
choose_libraries() {
  [[ -z $conda_prefix ]] || return 0
  if ! conda_is_asked_for; then
    [[ -z ${CONVOY_NO_INSTALL:-} && ! -x $root/build/bin/convoy ]] || return 0
    if apt_can_provide "$@" || ! find_conda >/dev/null; then return 0; fi
    say "apt cannot be used here, so the libraries come from conda-forge"
  fi
  use_conda_environment
}

refresh_package_lists() {
  [[ -n ${package_lists_are_fresh:-} ]] || as_root apt-get update -qq
  package_lists_are_fresh=1
}

# Installs those of the named Debian packages that are missing, after saying so. Without apt the
# libraries must come from elsewhere, and CMake names any that it cannot find.
install_packages() {
  uses_apt || return 0
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing with apt-get: ${missing[*]}"
  refresh_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Like install_packages, for one package that only some releases have. Fails if it is not there.
install_if_offered() {
  uses_apt || return 1
  is_installed "$1" && return 0
  can_be_root || return 1
  say "Looking for the package $1, to install it"
  refresh_package_lists
  apt-cache show "$1" >/dev/null 2>&1 && install_packages "$1"
}

install_test_packages() {
  choose_libraries "${build_packages[@]}" "${test_packages[@]}"
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  install_if_offered dataset-fashion-mnist || true  # without it, one test reports a skip
  # Catch2 3 comes as libcatch2-dev, and Catch2 2 as catch2.
  if uses_apt && ! is_installed catch2; then
    install_if_offered libcatch2-dev || install_packages catch2
  fi
}

# build TARGET [CMAKE_OPTION...]
build() {
  local target=$1 defaults=()
  shift
  choose_libraries "${build_packages[@]}"
  install_packages "${build_packages[@]}"
  if [[ ! -f $root/build/CMakeCache.txt ]]; then
    if command -v ninja >/dev/null; then defaults+=(-G Ninja); fi
    if [[ -n $conda_prefix ]]; then defaults+=("-DCONVOY_CUDA=$(has_variant cuda && echo ON || echo OFF)"); fi
  fi
  say "Building in $root/build"
  cmake -S "$root" -B "$root/build" "${defaults[@]}" --log-level=WARNING "$@" >&2
  cmake --build "$root/build" --target "$target" --parallel "$(parallel_jobs)" >&2
}

# Lets Open MPI 4 and 5 start local ranks as root, as in a container, and more ranks than cores.
allow_local_ranks() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}

# run_benchmark_script NAME [ARGUMENT...], for a script in tools/python that needs no PyTorch.
run_benchmark_script() {
  build convoy
  install_packages python3-h5py python3-numpy python3-pil python3-nibabel dataset-fashion-mnist
  allow_local_ranks
  # Debian's packages serve only the system's own Python.
  local python=python3
  "$python" -c 'import h5py, nibabel, PIL' 2>/dev/null || python=/usr/bin/python3
  exec "$python" "$root/tools/python/$1" "${@:2}"
}
