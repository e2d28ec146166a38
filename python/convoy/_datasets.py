"""Datasets from arrays in memory."""

from __future__ import annotations

import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Union
from urllib.parse import quote

from ._arguments import Path
from ._arrays import Array, as_array, layout_of, save_array, scratch_folder, type_for_inputs
from ._commands import convert
from ._program import Result

Rows = Union[Array, Sequence[Any]]
RowsBySplit = Union[Rows, Mapping[str, Rows]]
Splits = dict[str, dict[str, Any]]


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
        targets: Numbers or fields to predict, with any channels where the inputs have theirs.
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
    with scratch_folder(beside=path) as scratch:
        folders = {split: scratch / _file_name(split) for split in splits}
        own: dict[str, object] = {"arrays": True, "layout": layout}
        if arrays is None:
            own = _save_samples(splits, folders, layout)
        else:
            _save_named_arrays(splits, folders)
        if classes is not None:
            own["classes"] = _save_names(scratch / "classes.txt", classes)
        return convert(None, path, split=folders, **{**own, **flags})


def _by_split(named: Mapping[str, RowsBySplit]) -> Splits:
    splits: Splits = {}
    for name, rows in named.items():
        for split, part in rows.items() if isinstance(rows, Mapping) else [("train", rows)]:
            splits.setdefault(split, {})[name] = as_array(part)
    return splits


def _save_named_arrays(splits: Splits, folders: Mapping[str, pathlib.Path]) -> None:
    for split, arrays in splits.items():
        folders[split].mkdir()
        for name, array in arrays.items():
            save_array(folders[split] / f"{_file_name(name)}.npy", array)


def _save_samples(
    splits: Splits, folders: Mapping[str, pathlib.Path], layout: str | None
) -> dict[str, object]:
    """Returns the flags that say what each array is. Masks and fields go by their files' names."""
    for split, arrays in splits.items():
        _require_a_row_each(split, arrays)
    examples = {name: array for arrays in splits.values() for name, array in arrays.items()}
    layout = layout or layout_of(examples["inputs"])
    moved = set()
    if any(_has_channels_first(arrays, layout) for arrays in splits.values()):
        # The program would turn only targets that line up with the inputs, and reads them in the
        # inputs' order. A forecast of another length must be turned too, so both are turned here.
        moved.add("targets")
        if layout != "nc" and layout.startswith("nc"):
            moved.add("inputs")
            layout = f"n{layout[2:]}c"
    for split, arrays in splits.items():
        folders[split].mkdir()
        for name, array in arrays.items():
            dtype = type_for_inputs(array) if name == "inputs" else None
            save_array(folders[split] / f"{name}.npy", array, dtype, moves_channels=name in moved)
    are_values = "targets" in examples and len(examples["targets"].shape) <= 2
    return {
        "inputs": "inputs",
        "layout": layout,
        "labels": "labels" if "labels" in examples else None,
        "target_column": "targets" if are_values else None,
    }


def _require_a_row_each(split: str, arrays: Mapping[str, Any]) -> None:
    if "inputs" not in arrays:
        raise ValueError(
            f"the split '{split}' has no inputs. Dicts give splits, as in inputs={{'train': x}} "
            "with labels={'train': y}"
        )
    for name, array in arrays.items():
        if len(array) != len(arrays["inputs"]):
            raise ValueError(
                f"the split '{split}' has {len(arrays['inputs'])} inputs, but {len(array)} {name}; "
                "give a row for each sample"
            )
    if "labels" in arrays and len(arrays["labels"].shape) > 2:
        raise ValueError("labels have one or two axes; give others as masks= or as targets=")


def _has_channels_first(arrays: Mapping[str, Any], layout: str) -> bool:
    """Whether the targets have channels as their second axis, as a module's output would."""
    shape = tuple(arrays["targets"].shape) if "targets" in arrays else ()
    if len(shape) <= 2 or (layout.endswith("c") and layout != "nc"):
        return False
    sides = tuple(size for axis, size in zip(layout, arrays["inputs"].shape) if axis not in "nc")
    if len(shape) - 1 == len(sides) and shape[1:] != sides:
        raise ValueError(
            f"targets of the shape {shape} are no map of the inputs' size. If they are a map, give "
            "them an axis for their channel, as targets[:, None] does. Otherwise flatten each row, "
            "and the module's output too"
        )
    return shape[1:] != sides


def _file_name(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _save_names(file: pathlib.Path, names: Iterable[str]) -> pathlib.Path:
    lines = [str(name) for name in names]
    if isinstance(names, str) or any("\n" in line for line in lines):
        raise ValueError("classes must be a list of names, without line breaks")
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return file
