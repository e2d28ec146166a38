# shellcheck shell=bash
# Runs stages under time limits, and keeps their table. Source it after common.sh.
#
# A stage is a function that sets `note` and returns 0, or else fails. It may call `skip` instead.

rows=()
failures=0
note=

# begin_stages FOLDER SECONDS LABEL [WORD...]. With words, only stages that start with one are run.
begin_stages() {
  results=$1 time_limit=$2 label=$3 wanted=("${@:4}")
  mkdir -p "$results"
  rm -f "$results"/{summary.txt,results.jsonl,device-profile.json,{build,stages,sanitizer}.log}
}

is_wanted() {
  local word
  [[ ${#wanted[@]} == 0 || $1 == build || $1 == device ]] && return 0
  for word in "${wanted[@]}"; do
    [[ $1 == "$word"* ]] && return 0
  done
  return 1
}

skip() { verdict=skipped note=$1; }

# Runs a program for what is left of the stage's time.
limited() {
  local left=$((stage_end - SECONDS)) status=0
  ((left > 0)) || return 124
  timeout --kill-after=3 "$left" "$@" </dev/null || status=$?
  return "$status"
}

# Runs a program that prints a line of JSON and then a summary. Sets `record` and `note`.
run_recorded() {
  local output status=0
  output=$(limited "$@" 2>&1) || status=$?
  printf '== %s\n%s\n' "$stage_name" "$output" >>"$results/stages.log"
  record=$(grep -m1 '^{' <<<"$output" || true)
  note=$(sed -n '/^{/{n;p;q}' <<<"$output")
  [[ -n $note ]] || note=$(tail -n1 <<<"$output")
  if [[ -n $record ]]; then
    printf '{"stage":"%s","on":"%s",%s\n' "$stage_name" "$label" "${record#\{}" \
      >>"$results/results.jsonl"
  fi
  ((status <= 1)) || note="exit status $status${note:+: $note}"
  return "$status"
}

# stage NAME SECONDS FUNCTION [ARGUMENT...]. With `blocker` set it is skipped, for that reason.
stage() {
  local stage_name=$1 start=$SECONDS verdict=passed
  local stage_end=$((start + $2 < time_limit ? start + $2 : time_limit))
  note=
  if ! is_wanted "$stage_name"; then
    skip "left out by --only"
  elif [[ -n ${blocker:-} ]]; then
    skip "$blocker"
  elif ((start >= stage_end)); then
    verdict=FAILED note="not run: the whole check's $time_limit s were used up"
  else
    say "$stage_name"
    "${@:3}" || verdict=FAILED
    if [[ $verdict == FAILED ]] && ((SECONDS >= stage_end)); then
      note="timed out after $((stage_end - start)) s"
    fi
  fi
  [[ $verdict != FAILED ]] || failures=$((failures + 1))
  rows+=("$(printf '%-24s %-8s %4d s  %s' "$stage_name" "$verdict" $((SECONDS - start)) "$note")")
  # Rewritten each time, so that a run that is cut off still leaves its table.
  printf '%s\n' "gpu-check on a $label" "${rows[@]}" >"$results/summary.txt"
}

# Prints the table. Fails if a stage did.
end_stages() {
  echo "$failures of ${#rows[@]} stages failed in $SECONDS s on a $label; see $results" \
    >>"$results/summary.txt"
  cat "$results/summary.txt"
  ((failures == 0))
}
