"""The frame of a script that holds parts of convoy to their targets."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from program import ROOT

Inputs = TypeVar("Inputs")


@dataclass(frozen=True)
class Finding:
    text: str
    is_met: bool | None  # None: there is no target.


Findings = Iterator[Finding]


def run_parts(
    parser: argparse.ArgumentParser,
    parts: Sequence[Callable[[Inputs], Findings]],
    make_inputs: Callable[[Path, Path], Inputs],
    needs_public_files: bool = True,
) -> int:
    """Inputs come from the public files' folder and a scratch one. Returns the exit status."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(by_name)} (default: all)")
    if needs_public_files:
        parser.add_argument(
            "--data",
            default=os.environ.get("CONVOY_TEST_DATA"),
            help="the folder of public test files (default: $CONVOY_TEST_DATA)",
        )
    parser.add_argument("--keep", metavar="DIR", help="a new folder to leave datasets and runs in")
    options = parser.parse_args()
    if not set(options.parts) <= set(by_name):
        parser.error(f"the parts are: {', '.join(by_name)}")
    public = (options.data if needs_public_files else None) or ""
    if needs_public_files and not (public and Path(public, "photos").is_dir()):
        parser.error("--data must name a folder with photos/; see docs/performance.md")
    if options.keep:
        if Path(options.keep).exists():
            parser.error(f"{options.keep} exists; give --keep a new folder")
        Path(options.keep).mkdir(parents=True)

    status = 0
    # On a disk, since /tmp may lie in RAM.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as temporary:
        scratch = options.keep or temporary
        os.environ["CONVOY_MEASUREMENTS"] = scratch
        inputs = make_inputs(Path(public), Path(scratch))
        for part in options.parts or by_name:
            for finding in by_name[part](inputs):
                verdict = {True: "met", False: "MISSED", None: ""}[finding.is_met]
                print(f"{verdict:>6}  {finding.text}", flush=True)
                status |= finding.is_met is False
    return status
