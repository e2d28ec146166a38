#!/usr/bin/env python3
"""Saves the modules of tools/python/modules as the tests' fixtures. It needs PyTorch.

    tools/python/module_fixtures.py [NAME...]

A NAME is a file there without its extension, or a key of one of its tables. Each table maps a key
to a function that returns a module and its example arguments:

| Table | Saved by | In tests/fixtures/modules |
|---|---|---|
| MODULES | convoy.save_module | KEY.pt2, which a test checks by its stored batch |
| SPECIAL | convoy.save_module | special/KEY.pt2, for a test of its own |
| PLAIN | torch.export.save, with a dynamic batch where it can be | special/KEY.pt2 |
| STATIC | torch.export.save, with the example's batch alone | special/KEY.pt2 |
"""

import importlib
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures/modules"
sys.path.insert(0, str(ROOT / "python"))

import convoy  # noqa: E402


def export_plainly(model: torch.nn.Module, arguments: tuple[Any, ...], path: Path) -> None:
    shapes = torch.export.ShapesCollection()
    for argument in torch.utils._pytree.tree_leaves(arguments):
        if isinstance(argument, torch.Tensor) and argument.dim() > 0:
            shapes[argument] = {0: torch.export.Dim.AUTO}
    torch.export.save(torch.export.export(model, arguments, dynamic_shapes=shapes), path)


def export_statically(model: torch.nn.Module, arguments: tuple[Any, ...], path: Path) -> None:
    torch.export.save(torch.export.export(model, arguments), path)


TABLES: dict[str, tuple[Callable[[Any, Any, Path], None], Path]] = {
    "MODULES": (convoy.save_module, FIXTURES),
    "SPECIAL": (convoy.save_module, FIXTURES / "special"),
    "PLAIN": (export_plainly, FIXTURES / "special"),
    "STATIC": (export_statically, FIXTURES / "special"),
}


def deflate(source: Path, target: Path) -> None:
    """Leaves out the pickled example and this machine's paths, so that its bytes repeat."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            if "/sample_inputs/" in name or "/.data/" in name:
                continue
            content = old.read(name)
            if name.endswith(".json"):
                content = re.sub(rb'File \\"/[^"]*/site-packages/', rb'File \\"', content)
                content = re.sub(rb'File \\"/[^"]*/', rb'File \\"', content)
            new.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=9)


def main(names: list[str]) -> None:
    torch.set_num_threads(1)
    unknown = set(names)
    files = sorted(Path(__file__).with_name("modules").glob("[!_]*.py"))
    for file in files:
        tables = importlib.import_module(f"modules.{file.stem}")
        for table, (save, folder) in TABLES.items():
            for key, make in getattr(tables, table, {}).items():
                if names and key not in names and file.stem not in names:
                    continue
                unknown -= {key, file.stem}
                torch.manual_seed(0)
                target = folder / f"{key}.pt2"
                model, arguments = make()
                with tempfile.TemporaryDirectory() as scratch:
                    save(model, arguments, Path(scratch) / "model.pt2")
                    deflate(Path(scratch) / "model.pt2", target)
                print(f"{target.relative_to(ROOT)}: {target.stat().st_size} bytes")
    if unknown:
        sys.exit(f"no module is named {', '.join(sorted(unknown))}")


if __name__ == "__main__":
    main(sys.argv[1:])
