"""Holds plan's measured estimate against a run of two minutes. Exits with 1 if it is 20% off."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
RUN_SECONDS = 120
BENCH_SECONDS = 20
MOST_ERROR = 0.2


def convoy(*words: object) -> dict[str, Any]:
    command = [str(word) for word in (ROOT / "build/bin/convoy", *words, "--json")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/benchmark-plan", description=__doc__)
    parser.add_argument("job", nargs="?", default=ROOT / "jobs/fashion.toml")
    job = parser.parse_args().job
    with tempfile.TemporaryDirectory() as scratch:
        # Nothing measured before, and no site of the user's.
        os.environ |= {"CONVOY_MEASUREMENTS": scratch, "XDG_CONFIG_HOME": scratch}
        bench = convoy("bench", job, "--steps", 1000000, "--seconds", BENCH_SECONDS)
        length = ["--set", f"train.steps={round(RUN_SECONDS / bench['mean_step_seconds'])}"]
        plan = convoy("plan", job, *length)
        start = time.perf_counter()
        convoy("train", job, *length, "--run-dir", f"{scratch}/run")
        seconds = time.perf_counter() - start
    error = plan["seconds"] / seconds - 1
    is_met = plan["time_source"] == "measured" and abs(error) <= MOST_ERROR
    print(
        f"{'met' if is_met else 'MISSED'}: planned {plan['seconds']:.1f} s ({plan['time_source']}),"
        f" took {seconds:.1f} s: {error:+.1%} (target within {MOST_ERROR:.0%})"
    )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
