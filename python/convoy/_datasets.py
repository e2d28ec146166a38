"""Datasets from arrays in memory."""

from __future__ import annotations

import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Union
from urllib.parse import quote

from ._arguments import Path
from ._arrays import Array, as_array, layout_of, save_array, save_inputs, scratch_folder
from ._commands import convert
from ._program import Result

Rows = Union[Array, Sequence[Any]]
RowsBySplit = Union[Rows, Mapping[str, Rows]]


def write_dataset(
    path: Path,
    inputs: RowsBySplit | None = None,
    labels: RowsBySplit | None = None,
    *,
    targets: RowsBySplit | None = None,
    masks: RowsBySplit | None = None,
    groups: RowsBySplit | None = None,
    arrays: Mapping[str, RowsBySplit] | None = None,
    classes: Iterable[str] | None = None,
    layout: str | None = None,
    **flags: object,
) -> Result:
    """Writes an HDF5 dataset through `convoy convert`, and returns its description.

    Each array has a row for each sample, and becomes the split `train`. A dict such as
    `{"train": x, "test": more_x}` gives several splits.

    Args:
        inputs: Features, signals, images or volumes, with their channels first. `uint8` and
            `uint16` images are scaled to 0..1 as they are read. Other numbers keep their values.
        labels: Class numbers or class names, or rows of 0 and 1 for several labels.
        targets: Numbers or fields to predict.
        masks: A class number for each position.
        groups: Each sample's group, such as its patient, which stays in one split.
        arrays: In place of all these, the arrays for a module that returns its own loss, by the
            names of forward()'s arguments.
        classes: The names of the classes, or of the targets, in order.
        layout: The order of the inputs' axes, such as "nhwc", where it is not PyTorch's.
        flags: Those of `convoy convert`, such as `val_fraction=0.1` and `force=True`.

    >>> convoy.write_dataset("data.h5", images, labels, val_fraction=0.1)
    """
    usual = {"inputs": inputs, "labels": labels, "targets": targets, "masks": masks}
    given = {name: rows for name, rows in usual.items() if rows is not None}
    if (arrays is None) == (inputs is None) or (arrays is not None and given) or len(given) > 2:
        raise TypeError(
            "give inputs, with at most one of labels, targets and masks; or else, for a module "
            "that returns its own loss, give arrays={'name': array, ...}"
        )
    named = dict(given if arrays is None else arrays)
    if groups is not None:
        named["groups"] = groups
        flags = {"group_column": "groups", **flags}
    splits = _by_split(named)
    own: dict[str, object] = {"arrays": True, "layout": layout}
    if arrays is None:
        own = _roles(splits, layout)
    with scratch_folder(beside=path) as scratch:
        if classes is not None:
            own["classes"] = _save_names(scratch / "classes.txt", classes)
        folders = {split: scratch / _file_name(split) for split in splits}
        for split, folder in folders.items():
            folder.mkdir()
            for name, array in splits[split].items():
                save = save_inputs if name == "inputs" and arrays is None else save_array
                save(folder / f"{_file_name(name)}.npy", array)
        return convert(None, path, split=folders, **{**own, **flags})


def _by_split(named: Mapping[str, RowsBySplit]) -> dict[str, dict[str, Any]]:
    splits: dict[str, dict[str, Any]] = {}
    for name, rows in named.items():
        for split, part in rows.items() if isinstance(rows, Mapping) else [("train", rows)]:
            splits.setdefault(split, {})[name] = as_array(part)
    return splits


def _roles(splits: Mapping[str, Mapping[str, Any]], layout: str | None) -> dict[str, object]:
    """The flags that say what each array is, so that the program guesses nothing."""
    for split, arrays in splits.items():
        if "inputs" not in arrays:
            raise ValueError(
                f"the split '{split}' has no inputs. Dicts give splits, as in inputs={{'train': x}}"
                " with labels={'train': y}"
            )
        for name, array in arrays.items():
            if len(array) != len(arrays["inputs"]):
                raise ValueError(
                    f"the split '{split}' has {len(arrays['inputs'])} inputs, but {len(array)} "
                    f"{name}; give a row for each sample"
                )
    examples = {name: array for arrays in splits.values() for name, array in arrays.items()}
    answers = [name for name in ("labels", "targets", "masks") if name in examples]
    are_values = "targets" in examples and len(examples["targets"].shape) <= 2
    return {
        "inputs": "inputs",
        "layout": layout or layout_of(examples["inputs"]),
        "target_column" if are_values else "labels": answers,
    }


def _file_name(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _save_names(file: pathlib.Path, names: Iterable[str]) -> pathlib.Path:
    lines = [str(name) for name in names]
    if isinstance(names, str) or any("\n" in line for line in lines):
        raise ValueError("classes must be a list of names, without line breaks")
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return file
