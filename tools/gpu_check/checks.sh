# shellcheck shell=bash disable=SC2034,SC2154
# The stages that ask `convoy doctor` and `convoy bench` whether the GPU's results and memory are right.

architecture=0
narrow=bf16 # the 16-bit precision that the card has

batch_of() {
  local key value
  while read -r key _ value _; do
    if [[ $key == batch ]]; then echo "$value"; return; fi
  done <"$1"
}

# choose_job WORKLOAD PRECISION [SLOTS] sets `job`, the arguments that name it. One slot suits a GPU,
# and is what PyTorch computes. The simulated GPU gets tiny batches of small samples, and
# transformers of one block.
choose_job() {
  local file=$root/jobs/bench/$1.toml batch side=224 images
  [[ $1 != resnet50 ]] || file=$root/jobs/resnet50.toml
  batch=$(batch_of "$file")
  [[ $1 != resnet50 ]] || batch=256
  if is_simulated; then batch=2 side=32; fi
  job=("$file" --set train.precision="$2" --set train.batch="$batch" --set train.micro_batch=$((batch / ${3:-1})))
  images="{synthetic=[$side,$side,3],samples=$((8 * batch)),classes=1000}"
  case $1 in
    resnet50) job+=(--set data.train="$images" --set data.eval="$images" --set 'data.augment={}') ;;
    lstm | gpt) ! is_simulated || job+=(--set task.sequence_length=3 --set 'data.train={synthetic=[3],samples=16,classes=65}') ;;
    resnet18 | vit) ! is_simulated || job+=(--set data.train="$images") ;;
  esac
  if is_simulated && [[ $1 == gpt || $1 == vit ]]; then job+=(--set networks.model.blocks.repeat=1); fi
}

# Skips the stage, and succeeds, if the GPU has no such precision.
lacks() { [[ $1 == tf32 || $1 == bf16 ]] && ((architecture < 80)) && skip "$1 needs sm_80, and this is sm_$architecture"; }

# run_doctor ARGUMENT... runs it on one rank, and records its report.
run_doctor() {
  on_ranks 1
  run_recorded "${convoy[@]}" doctor --device cuda --json "$@"
}

# note_finding KEY... puts that field of doctor's report in the note, if it got so far.
note_finding() {
  local finding
  finding=$(field "$@")
  note=${finding:-$note}
}

# The self-test's verdict is left to its own stages. A machine's installed cuDNN is often older than
# that of its PyTorch, so pip's wheels are tried where the installed one is too old.
stage_device() {
  if ! run_doctor && [[ $note == "mismatched library versions"* ]]; then
    prefers_wheels=1 stage_libraries && run_doctor
  fi
  [[ -n $(field gpu architecture) ]] || return
  architecture=$(field gpu architecture)
  ((architecture >= 80)) || narrow=fp16
  note="$(field gpu name), sm_$architecture, $(($(field gpu total_bytes) >> 20)) MiB, CUDA $(field cuda loaded),"
  note+=" cuDNN $(field cudnn loaded), NCCL $(field nccl loaded)"
}

stage_self_test() {
  local status=0
  lacks "$1" && return
  run_doctor --precision "$1" || status=$?
  note_finding self_test summary
  return "$status"
}

stage_profile() {
  local file=$results/device-profile.json
  on_ranks 1
  run_logged "${convoy[@]}" doctor --device cuda --save-profile "$file"
  if [[ $note == *"cuDNN 9.8"* ]]; then skip "it needs cuDNN 9.8"; return; fi
  [[ -s $file ]] && note="cuDNN's description of the card is in ${file##*/}"
}

# With one card, two ranks exchange over MPI. NCCL is then tried from one rank to itself.
stage_nccl() {
  local links
  on_ranks 2
  run_recorded "${convoy[@]}" doctor --device cuda --json || return
  links="two cards over NCCL"
  if [[ $(field transport) != nccl ]]; then
    links="one card: two ranks over MPI, and one to itself over NCCL"
    run_doctor --transport nccl || return
  fi
  note="$links; $(($(field used_bytes_at_start) >> 20)) MiB of the card in use once connected"
}

# stage_convolutions WORKLOAD PRECISION
stage_convolutions() {
  if is_simulated && [[ $2 == fp32 ]]; then skip "a simulated GPU computes it as it does $narrow"; return; fi
  choose_job "$1" "$2"
  run_doctor "${job[@]}"
  note_finding convolutions summary
  [[ $(field convolutions passed) == true && $note != "0 cases"* ]]
}

# stage_attention WORKLOAD. Given a job, the self-test also tries the fused kernels that the job takes.
stage_attention() {
  if ((architecture < 80)); then skip "the fused kernels need sm_80, and this is sm_$architecture"; return; fi
  choose_job "$1" "$narrow"
  run_doctor "${job[@]}" || { note_finding self_test summary; return 1; }
  note="the job does not take the fused kernels"
  [[ $output == *"fused attention of "* || $output == *"fused causal attention of "* ]] || return
  note="the fused kernels agree with float64 sums"
}

# stage_memory WORKLOAD [RANKS]. The card's figure counts all processes, and so both of two ranks on it.
stage_memory() {
  local used planned ram planned_ram
  choose_job "$1" "$narrow" "${2:-1}"
  on_ranks "${2:-1}"
  run_logged "${convoy[@]}" bench "${job[@]}" --device cuda --warmup 1 --steps 1 --json || return
  keep_fields arena_bytes planned_gpu_bytes used_bytes_at_start used_gpu_bytes planned_host_bytes peak_rss_bytes transport
  used=$(field used_gpu_bytes) planned=$(($(field planned_gpu_bytes) * $(field gpu ranks)))
  ram=$(field peak_rss_bytes) planned_ram=$(field planned_host_bytes)
  note="GPU $((used >> 20)) of $((planned >> 20)) MiB planned (arena $(($(field arena_bytes) >> 20)),"
  note+=" at start $(($(field used_bytes_at_start) >> 20))), RAM $((ram >> 20)) of $((planned_ram >> 20))"
  ((used <= planned && ram <= planned_ram))
}

find_sanitizer() { type -P compute-sanitizer || type -P "${CUDA_HOME:-/usr/local/cuda}/bin/compute-sanitizer"; }

# In 16 bits the self-test has the fp32 cases too.
stage_sanitizer() {
  local sanitizer log=$results/sanitizer.log status=0 report
  if is_simulated; then skip "it needs a real GPU"; return; fi
  if ! sanitizer=$(find_sanitizer); then skip "compute-sanitizer is not installed"; return; fi
  : >"$log"
  # The libraries probe with calls that may fail, and convoy checks its own.
  run_logged "${in_bundle[@]}" "$sanitizer" --tool memcheck --report-api-errors no --error-exitcode 1 \
    --log-file "$log" "$prefix/bin/convoy" doctor --device cuda --precision "$narrow" || status=$?
  report=$(<"$log")
  if [[ $report == *"Device not supported"* ]]; then skip "compute-sanitizer does not support this device"; return; fi
  [[ ! $report =~ ERROR\ SUMMARY:\ [0-9]+\ errors? ]] || note="${BASH_REMATCH[0]}${note:+; $note}"
  [[ $status == 0 && $note == "ERROR SUMMARY: 0 errors"* ]]
}
