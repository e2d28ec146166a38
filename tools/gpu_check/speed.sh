# shellcheck shell=bash disable=SC2034,SC2154
# Times convoy and PyTorch, and keeps the table of their ratios.

timed=()                          # each "WORKLOAD PRECISION" that has a figure, in order
declare -A rates=() dimensions=() # by "WORKLOAD PRECISION SIDE", and by "WORKLOAD"

# Sets `timing`, the options that both sides take, for steps as long as this workload's.
choose_timing() {
  timing=(--warmup 20 --steps 200)
  [[ $1 != resnet50 ]] || timing=(--warmup 5 --steps 30)
}

# goal_for WORKLOAD PRECISION SIDE prints the ratio aimed for on an H100, in hundredths, if there is one.
goal_for() {
  case "$*" in
    "resnet50 bf16 eager") echo 150 ;;
    "resnet50 bf16 compiled") echo 100 ;;
    resnet50* | gpt* | vit*) ;;
    *eager) echo 300 ;;
  esac
}

format_ratio() { printf '%d.%02dx' $(($1 / 100)) $(($1 % 100)); }

# format_comparison WORKLOAD PRECISION SIDE prints that side's rate, convoy's ratio to it, and the goal.
format_comparison() {
  local own=${rates[$1 $2 convoy]:-} other=${rates[$*]:-} ratio goal verdict=missed
  printf '%s ' "${other:--}"
  [[ -n $own && -n $other ]] || return 0
  ratio=$((100 * own / other)) goal=$(goal_for "$@")
  format_ratio "$ratio"
  [[ -n $goal ]] || return 0
  ((ratio < goal)) || verdict=met
  printf ' (goal %s: %s)' "$(format_ratio "$goal")" "$verdict"
}

format_speeds() {
  local row name precision format='%-15s %9s  %-36s %s\n'
  printf '\nSamples a second, and how many times as fast convoy is. The goals are for an H100.\n'
  # shellcheck disable=SC2059
  {
    printf "$format" "" convoy "eager PyTorch" "compiled PyTorch"
    for row in "${timed[@]}"; do
      read -r name precision <<<"$row"
      printf "$format" "$row" "${rates[$row convoy]:--}" "$(format_comparison "$name" "$precision" eager)" \
        "$(format_comparison "$name" "$precision" compiled)"
    done
  }
}

# note_rate WORKLOAD PRECISION SIDE KEY takes it from `output`, where KEY has the mean step's seconds.
# It fails if the sides did not train the same thing.
note_rate() {
  local nanoseconds size
  size="batch $(field batch) and $(field parameters) parameters"
  if [[ ${dimensions[$1]:=$size} != "$size" ]]; then
    note="$1 has $size here, but ${dimensions[$1]} on the other side"
    return 1
  fi
  nanoseconds=$(LC_ALL=C printf '%.9f' "$(field "$4")")
  rates[$1 $2 $3]=$(($(field batch) * 1000000000 / 10#${nanoseconds/./}))
  [[ " ${timed[*]} " == *" $1 $2 "* ]] || timed+=("$1 $2")
  appendix=$(format_speeds) note="see the table below"
}

# Skips the stage, and succeeds, if nothing can be timed in that precision.
cannot_time() {
  if is_simulated; then skip "a simulated GPU has no speed"; else lacks "$1"; fi
}

# for_each_workload FUNCTION WORKLOAD... goes on after a failure, and then fails with the first one's note.
for_each_workload() {
  local name failure=
  for name in "${@:2}"; do "$1" "$name" || failure=${failure:-"$name: $note"}; done
  note=${failure:-$note}
  [[ -z $failure ]]
}

time_convoy() {
  choose_job "$1" "$precision"
  choose_timing "$1"
  on_ranks 1
  run_recorded "${convoy[@]}" bench "${job[@]}" --device cuda "${timing[@]}" --json &&
    note_rate "$1" "$precision" convoy mean_step_seconds
}

# stage_speed PRECISION WORKLOAD...
stage_speed() {
  local precision=$1
  cannot_time "$1" || for_each_workload time_convoy "${@:2}"
}

find_pytorch() {
  local python
  while read -r python; do
    if limited "$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
      echo "$python"
      return
    fi
  done < <(pythons)
}

# stage_pytorch eager|compiled PRECISION WORKLOAD... One process times them all, since importing PyTorch
# takes longer than timing a small one. It prints a line for each, and those count even if it then fails.
stage_pytorch() {
  local status=0 lines failure
  cannot_time "$2" && return
  [[ -n ${pytorch:-} ]] || pytorch=$(find_pytorch)
  if [[ -z $pytorch ]]; then
    skip "no python here has PyTorch with CUDA; set CONVOY_PYTORCH"
    ((SECONDS < stage_end))
    return
  fi
  choose_timing "$3"
  run_logged "$pytorch" "$root/tools/python/peer.py" "${@:3}" --device cuda --precision "$2" --mode "$1" \
    --threads 1 "${timing[@]}" || status=$?
  lines=$output failure=$note
  while read -r output; do
    [[ $output == \{*\} ]] || continue
    keep_record "$output"
    note_rate "$(field workload)" "$2" "$1" step_seconds || status=1 failure=$note
  done <<<"$lines"
  note=${failure:-$note}
  return "$status"
}

profile_layers() {
  choose_job "$1" "$narrow"
  on_ranks 1 CONVOY_SIM_SCHEDULE=dry # A simulated GPU need not compute for this.
  run_logged "${convoy[@]}" bench "${job[@]}" --device cuda --warmup 2 --steps 2 --profile || return
  is_simulated || printf '== %s in %s\n%s\n' "$1" "$narrow" "$output" >>"$results/layers.txt"
}

# stage_layers WORKLOAD...
stage_layers() {
  if is_simulated && (($# > 1)); then skip "a simulated GPU has no speed"; return; fi
  for_each_workload profile_layers "$@" || return
  note="bench --profile is in layers.txt"
  ! is_simulated || note="bench --profile ran; a simulated GPU's times are not kept"
}
