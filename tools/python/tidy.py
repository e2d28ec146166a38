"""Runs clang-tidy over a build's C++, a target or a group of small ones at a time.

Nearly all of clang-tidy's time goes into library headers, so their sources are checked as one file.
Names in their unnamed namespaces must therefore differ.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = Path(__file__).resolve().parents[2] / ".clang-tidy"
# States explored per function. The default of 225,000 goes on paths through the standard library.
ANALYSER_BUDGET = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]
GROUPS = {
    # Alone: they replace operator new, as the data tests do, and that misleads the analyser.
    "train_tests": r"test_train",
    "simulator_tests": r"test_simulator_.*",
    # Alone: they see the model's own headers, whose names other tests use too.
    "import_tests": r"test_import",
    "tests": r"test_.*|convoy_test_support",
    "core": r"convoy_(base|device|graph|plan|eval_quality|run_dir)",
    "codecs": r"convoy_(archive|gif|nifti|tiff|webp)",
    "engines": r"convoy_(engine_cpu|comm_mpi|cudnn_plan|cuda|nccl)",
}


@dataclass
class Target:
    flags: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


def group_of(target: str) -> str:
    return next((name for name, rule in GROUPS.items() if re.fullmatch(rule, target)), target)


def read_flags(command: str) -> list[str]:
    """A word each, so that repeats can be told."""
    words = shlex.split(command.replace(" -isystem ", " -isystem"))
    return words[1 : words.index("-o")]


def read_targets(build: Path) -> dict[str, Target]:
    targets: dict[str, Target] = defaultdict(Target)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        name = re.search(r"CMakeFiles/([^/]+)\.dir/", entry["command"])
        if name is None or not entry["file"].endswith(".cpp"):
            continue
        target = targets[group_of(name[1])]
        target.flags = list(dict.fromkeys(target.flags + read_flags(entry["command"])))
        target.sources = list(dict.fromkeys([*target.sources, entry["file"]]))
    return targets


def check(name: str, target: Target, build: Path) -> bool:
    # The static analyser looks into included sources only under this file name.
    unified = build / "tidy" / f"UnifiedSource-{name}.cpp"
    unified.parent.mkdir(exist_ok=True)
    unified.write_text("".join(f'#include "{path}"  // NOLINT\n' for path in target.sources))
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", str(unified), "--"]
    # Warnings are the compiler's job, and merging files makes false ones.
    flags = [*target.flags, "-Wno-everything", *ANALYSER_BUDGET]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{name}:\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    targets = sorted(read_targets(build).items(), key=lambda entry: -len(entry[1].sources))
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        passed = list(pool.map(lambda entry: check(entry[0], entry[1], build), targets))
    print(f"clang-tidy found nothing in {sum(passed)} of {len(passed)} parts")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
