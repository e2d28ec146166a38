# shellcheck shell=bash
# Packs the bundle, on a machine that builds convoy. Source it after common.sh.
#
#   bin/           convoy and mpirun
#   lib/           their libraries, but for glibc's and NVIDIA's; the simulator
#   lib/convoy/    the plug-ins
#   lib/compiler/  libstdc++ and libgcc_s, for a machine whose own are too old
#   lib/openmpi/, lib/pmix/, share/   Open MPI's components and messages
#   include/       the header-only libraries with which --rebuild compiles

archive_name=convoy.tar.xz
most_bundle_bytes=$((50 << 20))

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

pack_headers() {
  mkdir "$1"
  copy_headers "$1" nlohmann nlohmann-json3-dev
  copy_headers "$1" spdlog libspdlog-dev
  copy_headers "$1" xxhash.h libxxhash-dev
  copy_headers "$1" fmt libfmt-dev
}

# pack_program BUILD TREE. Each pack_ function adds to `packed` the originals of its binaries.
pack_program() {
  local plugin plugins=$1/lib/convoy simulator=$1/tests/libconvoy_simulator.so
  [[ -f $plugins/libconvoy_cuda.so ]] || die "$1 was built without CUDA. Build it with -DCONVOY_CUDA=ON"
  [[ -f $plugins/libconvoy_bmp.so ]] || die "$1 cannot read the check's BMP images. Install stb, and build again"
  mkdir -p "$2/bin" "$2/lib/convoy"
  cp "$1/bin/convoy" "$2/bin/"
  packed+=("$1/bin/convoy")
  for plugin in "$plugins"/*.so; do
    [[ $plugin != */libconvoy_libonnx.so ]] || continue  # The check has no use for protobuf.
    cp "$plugin" "$2/lib/convoy/"
    packed+=("$plugin")
  done
  if [[ -f $simulator ]]; then
    cp "$simulator" "$2/lib/"
    packed+=("$simulator")
  fi
}

# pack_components FROM TO leaves out those for GPUs, networks and schedulers, which bring large libraries
# and would make the ranks of one machine depend on their surroundings.
pack_components() {
  local component unwanted='_(cuda|smcuda|r?gpusm|ofi|openib|usnic|uct|ucx|psm2?|romio[0-9]*|slurm|tm|lsf|gridengine|flux|jsm|rsh)\.so$'
  mkdir -p "$2"
  for component in "$1"/*mca_*.so; do
    [[ -f $component && ! $component =~ $unwanted && ! $component =~ mca_(atomic|memheap|scoll|sshmem)_ ]] || continue
    cp "$component" "$2/"
    packed+=("$component")
  done
}

# libraries_of BINARY... prints a line for each library that they load: its name and its file.
libraries_of() { ldd "$@" | sed -n 's/^\t\([^ ]*\) => \(.*\)$/\1 \2/p' | sed 's/ (0x[0-9a-f]*)$//' | sort -u; }

# pack_messages FROM TO
pack_messages() {
  mkdir -p "$2"
  [[ ! -d $1 ]] || find -H "$1" -maxdepth 1 -name 'help-*.txt' -exec cp {} "$2/" \;
}

# Open MPI 5's mpirun only starts PRRTE's.
pack_prrte() {
  local prterun
  prterun=$(PATH=$1:$PATH type -P prterun) || die "Open MPI's prterun was not found. Put it on the PATH"
  cp "$prterun" "$2/bin/prterun"
  packed+=("$prterun")
  pack_messages "${prterun%/*}/../share/prte" "$2/share/prte"
}

# pack_open_mpi BUILD TREE
pack_open_mpi() {
  local mpirun paths pmix
  mpirun=$(sed -n 's/^MPIEXEC_EXECUTABLE:[A-Z]*=//p' "$1/CMakeCache.txt")
  paths=$("${mpirun%/*}/ompi_info" --parsable --path all 2>/dev/null) ||
    die "the bundle can carry only Open MPI, and there is no ompi_info beside '$mpirun'. Build convoy with Open MPI"
  cp "$mpirun" "$2/bin/mpirun"
  packed+=("$mpirun")
  [[ $("$mpirun" --version) =~ \ 4\.[0-9]+\.[0-9] ]] || pack_prrte "${mpirun%/*}" "$2"
  pack_components "$(sed -n 's/^path:pkglibdir://p;T;q' <<<"$paths")" "$2/lib/openmpi"
  pack_messages "$(sed -n 's/^path:pkgdatadir://p' <<<"$paths")" "$2/share/openmpi"
  pmix=$(libraries_of "${packed[@]}" | sed -n 's/^libpmix[^ ]* //p' | tail -n1)
  [[ -z $pmix ]] || pack_components "$(dirname "$(realpath "$pmix")")/pmix" "$2/lib/pmix"
}

pack_libraries() {
  local name file
  mkdir "$1/lib/compiler"
  while read -r name file; do
    case $name in
      ld-* | libc.so* | libm.so* | libmvec.so* | libdl.so* | librt.so* | libpthread.so* | libresolv.so* | libutil.so*) ;;
      libcudart.so* | libcublas*.so* | libcudnn*.so* | libnccl.so* | libcuda.so*) ;;
      libstdc++.so* | libgcc_s.so*) cp "$file" "$1/lib/compiler/$name" ;;
      *)
        [[ -f $file ]] || die "$name was not found. Load the modules that convoy was built with"
        cp "$file" "$1/lib/$name" ;;
    esac
  done < <(libraries_of "${packed[@]}")
}

# An RPATH outranks LD_LIBRARY_PATH, so one would pick up the other machine's MPI or HDF5.
remove_search_paths() {
  chmod -R u+w "$1"
  cmake -DTREE="$1" -P "${root:?}/tools/gpu_check/RemoveSearchPaths.cmake" >/dev/null
}

# compress_bundle TREE FOLDER. The folder appears only when it is complete and small enough.
compress_bundle() {
  local archive=$1.tar.xz bytes
  # A low level packs in seconds. Most of it is machine code, which the x86 filter helps with.
  tar -C "$1" --owner=0 --group=0 -c . | xz --x86 --lzma2=preset=0 --threads=0 >"$archive"
  bytes=$(wc -c <"$archive")
  ((bytes <= most_bundle_bytes)) ||
    die "the bundle has $bytes bytes, and may have $most_bundle_bytes. See what is large in $1"
  rm -rf "$1" "$2"
  mkdir "$2"
  mv "$archive" "$2/$archive_name"
  say "Take $2 ($((bytes >> 20)) of at most $((most_bundle_bytes >> 20)) MiB) along with the sources"
}

# make_bundle FOLDER packs the build that holds $CONVOY_BINARY as it is, or else brings build/ up to date.
make_bundle() {
  local built=$root/build tree=$1.partial packed=()
  if [[ -n ${CONVOY_BINARY:-} ]]; then
    built=$(dirname "$(dirname "$CONVOY_BINARY")")
  else
    build convoy -DCONVOY_CUDA=ON
    cmake --build "$built" --target convoy_simulator >&2 ||
      say "The simulator did not build, so this bundle will not serve --simulate"
  fi
  rm -rf "$tree"
  pack_program "$built" "$tree"
  pack_open_mpi "$built" "$tree"
  pack_libraries "$tree"
  remove_search_paths "$tree"
  pack_headers "$tree/include"
  compress_bundle "$tree" "$1"
}
