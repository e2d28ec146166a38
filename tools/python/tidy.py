"""Runs clang-tidy over a build's C++, one target at a time.

Nearly all of clang-tidy's time goes into library headers, so each target's sources are checked as
one file. Names in their unnamed namespaces must therefore differ within a target.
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


@dataclass
class Target:
    flags: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


def read_targets(build: Path) -> dict[str, Target]:
    targets: dict[str, Target] = defaultdict(Target)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        name = re.search(r"CMakeFiles/([^/]+)\.dir/", entry["command"])
        if name is None or not entry["file"].endswith(".cpp"):
            continue
        words = shlex.split(entry["command"])
        targets[name[1]].flags = words[1 : words.index("-o")]
        targets[name[1]].sources.append(entry["file"])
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
    print(f"clang-tidy found nothing in {sum(passed)} of {len(passed)} targets")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
