"""Hands NumPy arrays and PyTorch tensors to the program, as .npy files."""

from __future__ import annotations

import contextlib
import math
import os
import pathlib
import tempfile
from collections.abc import Iterator
from typing import Any, Protocol

from ._arguments import Path
from ._program import ConvoyError

_BLOCK_VALUES = 1 << 21


class Array(Protocol):
    """A NumPy array, a tensor on any device, an h5py dataset or a pandas table."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...


@contextlib.contextmanager
def scratch_folder(beside: Path | None = None) -> Iterator[pathlib.Path]:
    """A temporary folder, whose path is left out of the program's errors.

    It lies beside a large output, since /tmp is often small, or counts as a job's memory.
    """
    parent = None if beside is None else pathlib.Path(beside).absolute().parent
    if parent is not None:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".convoy-", dir=parent) as folder:
        try:
            yield pathlib.Path(folder)
        except ConvoyError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise


def as_array(values: Any) -> Any:
    """Something with a shape and a type, whose slices are rows. Large arrays are not copied."""
    import numpy as np

    is_tensor = hasattr(values, "detach")
    holds_numbers = getattr(getattr(values, "dtype", None), "kind", "O") in "biuf"
    if not is_tensor and (not holds_numbers or hasattr(values, "to_numpy")):
        values = np.asarray(values)
        if values.dtype.kind in "OT":  # The columns of a table, or strings of any length.
            values = np.array(values.tolist())
    if len(values.shape) == 0 or getattr(values.dtype, "kind", "") == "O":
        raise TypeError("expected an array of numbers or strings, with a row for each sample")
    return values


def layout_of(inputs: Any) -> str:
    """PyTorch's order of axes. Raises ValueError where the shape suggests another."""
    shape = tuple(inputs.shape)
    if len(shape) == 2:
        return "nc"
    if len(shape) == 3 and _to_numpy(inputs[:0]).dtype == "uint8":
        return "nhw"
    if len(shape) == 3 and shape[1] <= 16 and shape[1] < shape[2]:
        return "ncw"
    if len(shape) == 3:
        raise ValueError(
            f"inputs of the shape {shape} can be read in several ways. Give layout='nhw' for grey "
            "images, which get an axis for their channel, or layout='ncw' if a module is to get "
            "the array as it is. layout='nwc' swaps the last two axes, as Conv1d needs"
        )
    if len(shape) not in (4, 5):
        raise ValueError(
            f"inputs of the shape {shape} are no batch of features (N, F), signals (N, C, L), "
            "images (N, C, H, W) or volumes (N, C, D, H, W)"
        )
    positions = "dhw"[5 - len(shape) :]
    if shape[-1] <= 4 and shape[-1] < shape[1]:
        raise ValueError(
            f"inputs of the shape {shape} seem to have their channels last. If so, give "
            f"layout='n{positions}c', and if they come first, layout='nc{positions}'"
        )
    return f"nc{positions}"


def type_for_inputs(inputs: Any) -> str:
    """Only uint8 and uint16 stand for pixels, and so get scaled to 0..1.

    Other numbers become float32, since the program would take small integers for uint8.
    """
    own: str = _to_numpy(inputs[:0]).dtype.name
    return own if own in ("uint8", "uint16") else "float32"


def save_array(
    file: pathlib.Path, array: Any, dtype: str | None = None, *, moves_channels: bool = False
) -> None:
    """Writes a block of rows at a time, so that RAM never holds a second copy.

    `moves_channels` makes the second axis the last.
    """
    import numpy as np

    def block_of(rows: slice) -> Any:
        block = _to_numpy(array[rows])
        if block.dtype.kind == "c":
            raise TypeError("convoy has no complex numbers; give their parts as two channels")
        block = block.astype(dtype or block.dtype, copy=False)
        return np.moveaxis(block, 1, -1) if moves_channels else block

    empty = block_of(slice(0))
    shape = (len(array), *empty.shape[1:])
    rows = max(1, _BLOCK_VALUES // max(1, math.prod(shape[1:])))
    with file.open("wb") as output:
        header = {"descr": empty.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(output, header)
        for first in range(0, len(array), rows):
            output.write(block_of(slice(first, first + rows)).tobytes())


def _to_numpy(block: Any) -> Any:
    import numpy as np

    if not hasattr(block, "detach"):
        return np.asarray(block)
    block = block.detach().cpu()
    is_narrow_float = (
        block.is_floating_point() and block.element_size() < 4
    )  # NumPy lacks bfloat16.
    return (block.float() if is_narrow_float else block).numpy()
