# shellcheck shell=bash disable=SC2034,SC2154
# Unpacks the bundle, finds NVIDIA's libraries, and says how to start convoy from there.
#
# The bundle's variables are only ever given to `env`. Exported, they would hand its libraries to
# PyTorch and to the machine's own tools.

# Each run starts from the bundle as it was packed, so no rebuilt plug-in outlives its run.
stage_unpack() {
  prefix=$work/bundle scratch=$work/scratch
  rm -rf "$prefix" "$scratch"
  mkdir -p "$prefix" "$scratch" &&
    run_logged tar -C "$prefix" --no-same-owner -xJf "$bundle/$archive_name" || return
  note="the bundle has no simulator"
  ! is_simulated || [[ -f $prefix/lib/libconvoy_simulator.so ]] || return
  note="$(($(wc -c <"$bundle/$archive_name") >> 20)) MiB"
}

# Prints the Pythons that may have PyTorch or NVIDIA's wheels.
pythons() {
  local python
  for python in ${CONVOY_PYTORCH:+"$CONVOY_PYTORCH"} python3 python; do type -P "$python" || true; done
}

# Prints the folder of each of NVIDIA's wheels, from the first Python that has any. CUDA 12 has one for
# each library, as in nvidia/cublas. CUDA 13 has nvidia/cu13, and beside it cudnn and nccl.
wheel_folders() {
  local python packages package
  while read -r python; do
    packages=$(limited "$python" -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null) || continue
    while read -r package; do printf '%s\n' "$package"/*; done <<<"$packages"
    return
  done < <(pythons)
}

# Prints the folders to search for libraries, a line each. Its arguments are wheels' folders.
library_folders() {
  local folder inherited
  printf '%s\n' "$prefix/lib" "$prefix/lib/convoy"
  for folder in ${CUDNN_ROOT:+"$CUDNN_ROOT"} ${NCCL_ROOT:+"$NCCL_ROOT"}; do printf '%s\n' "$folder"/lib{,64}; done
  IFS=: read -ra inherited <<<"${LD_LIBRARY_PATH:-}"
  printf '%s\n' "${inherited[@]}" "${@/%//lib}" "${CUDA_HOME:-/usr/local/cuda}/lib64"
}

use_library_folders() {
  local folder
  library_path=
  while read -r folder; do
    [[ ! -d $folder ]] || library_path+=${library_path:+:}$folder
  done < <(library_folders "$@")
}

# Sets `loaded` to what the loader says of convoy and its GPU plug-ins, and `missing` to its complaints.
trace_libraries() {
  local line
  loaded=$(env LD_LIBRARY_PATH="$library_path" LD_PRELOAD=libconvoy_cuda.so:libconvoy_nccl.so \
    LD_TRACE_LOADED_OBJECTS=1 "$prefix/bin/convoy" 2>&1)
  missing=
  while read -r line; do
    [[ $line == *"not found"* ]] || continue
    line=${line% => not found}
    [[ $missing == *"$line "* ]] || missing+="$line "
  done <<<"$loaded"
}

# Prints the major version of a CUDA runtime on the library path, if there is one.
cuda_at_hand() {
  local folders folder file
  IFS=: read -ra folders <<<"$library_path"
  for folder in "${folders[@]}"; do
    for file in "$folder"/libcudart.so.*; do
      if [[ $file =~ \.so\.([0-9]+)$ ]]; then echo "${BASH_REMATCH[1]}"; return; fi
    done
  done
}

explain_missing() {
  local other
  other=$(cuda_at_hand)
  if [[ $missing =~ GLIBC_([0-9.]+) ]]; then
    echo "the bundle needs glibc ${BASH_REMATCH[1]} or later; pack it on a system no newer than this one"
  elif [[ -n $other && $missing =~ libcudart\.so\.([0-9]+) ]]; then
    echo "the bundle was built for CUDA ${BASH_REMATCH[1]}, and this machine has CUDA $other;" \
      "pack it with CUDA $other, or pass --rebuild"
  else
    echo "not found: ${missing% }. Put their folders on LD_LIBRARY_PATH, or name a Python that has NVIDIA's wheels in CONVOY_PYTORCH"
  fi
}

# Sets `in_bundle`, the words to put before a program. More variables may follow them.
set_environment() {
  local name
  in_bundle=(env)
  # Inside a batch job, the scheduler's variables would pass each process off as one of its ranks.
  for name in "${!PMI@}" "${!OMPI_@}" "${!SLURM_@}" "${!PBS_@}"; do in_bundle+=(-u "$name"); done
  in_bundle+=(LD_LIBRARY_PATH="$library_path" CONVOY_GPU_SHARING=1
    # The user's site profile, timings and MPI settings stay out of it.
    HOME="$scratch" XDG_CONFIG_HOME="$scratch" XDG_CACHE_HOME="$scratch" OPAL_SYSCONFDIR="$scratch"
    OPAL_PREFIX="$prefix" OPAL_PKGDATADIR="$prefix/share/openmpi" HWLOC_PLUGINS_PATH="$scratch/none"
    OMPI_MCA_mca_base_component_path="$prefix/lib/openmpi" PMIX_MCA_mca_base_component_path="$prefix/lib/pmix"
    PMIX_LIBDIR="$prefix/lib" # or PMIx also loads the components of the machine's own version
    # All ranks are on this machine. Containers often forbid one process to read another's memory.
    OMPI_MCA_pml=ob1 "OMPI_MCA_btl=self,vader" OMPI_MCA_btl_vader_single_copy_mechanism=none
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
  # Either version of Open MPI would otherwise insist on finding ssh.
  if [[ -f $prefix/bin/prterun ]]; then
    in_bundle+=(OMPI_PRTERUN="$prefix/bin/prterun" PRTE_PREFIX="$prefix" PRTE_MCA_plm_ssh_agent=)
  else
    in_bundle+=(OMPI_MCA_plm=isolated)
  fi
  ! is_simulated || in_bundle+=(LD_PRELOAD=libconvoy_simulator.so)
}

# Wheels come second, since they may be for another CUDA than the one that is installed. With
# `prefers_wheels` set, they come before the installed libraries even where none is missing.
stage_libraries() {
  local loaded missing wheels
  use_library_folders
  trace_libraries
  if [[ -n ${prefers_wheels:-} || $missing =~ lib(cu|nccl) ]]; then
    mapfile -t wheels < <(wheel_folders)
    use_library_folders "${wheels[@]}"
    trace_libraries
  fi
  # The machine's own serve where they can, since its cuDNN or a rebuilt plug-in may need later ones.
  if [[ $missing =~ libstdc\+\+|libgcc_s ]]; then
    library_path=$prefix/lib/compiler:$library_path
    trace_libraries
  fi
  printf '== %s\n%s\n' "$stage_name" "$loaded" >>"$results/stages.log"
  note=$(explain_missing)
  [[ -z $missing ]] || return
  note="the loader says: $loaded"
  [[ $loaded =~ libcudnn\.so[.0-9]*\ =\>\ ([^\(]*)/libcudnn ]] || return
  note="cuDNN is in ${BASH_REMATCH[1]}"
  set_environment
}

# on_ranks RANKS [VARIABLE=VALUE...] sets `convoy`, the words that start the program.
on_ranks() {
  convoy=("${in_bundle[@]}" "${@:2}")
  (($1 == 1)) || convoy+=("$prefix/bin/mpirun" -np "$1" --bind-to none --oversubscribe)
  convoy+=("$prefix/bin/convoy")
}
