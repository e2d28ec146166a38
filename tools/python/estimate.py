"""Holds plan's measured estimate against a run of two minutes. Exits with 1 if it is 20% off."""

import argparse
import os
import sys
import tempfile
import time

from program import ROOT, convoy

RUN_SECONDS = 120
BENCH_SECONDS = 20
MOST_ERROR = 0.2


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
