"""Images with masks: their files, and the datasets that `convert` makes of them."""

import itertools
import json
from collections import namedtuple

import h5py
import nibabel
import numpy as np
from optional import skip_if_unreadable
from pictures import texts

Case = namedtuple("Case", "image mask")


def blocks(values, shape=(12, 16), seed=0, dtype=np.uint8):
    """A mask of blocks four positions wide, with each of the values in it."""
    coarse = [-(-extent // 4) for extent in shape]
    numbers = np.random.default_rng(seed).permutation(np.prod(coarse)).reshape(coarse) % len(values)
    for axis, extent in enumerate(shape):
        numbers = numbers.repeat(4, axis).take(range(extent), axis)
    return np.array(values, dtype)[numbers]


def save_scan(path, values, affine=None):
    """`values` is depth, height and width."""
    skip_if_unreadable(path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4) if affine is None else affine), path)
    return path


def untiled(tiles, extents, side):
    """As docs/format-reference.md has it."""
    whole = np.empty((*extents, *tiles.shape[1:]), tiles.dtype)
    for corner in itertools.product(*(range(0, extent, side) for extent in extents)):
        tile = whole[tuple(slice(first, first + side) for first in corner)]
        count = int(np.prod(tile.shape[: len(extents)]))
        tile[...], tiles = tiles[:count].reshape(tile.shape), tiles[count:]
    return whole


def cases_in(path, split="train"):
    """By name. A mask is None in a split without masks."""
    with h5py.File(path) as file:
        group = file[split]

        def arrays(rows, tiles):
            if tiles not in group:
                return group[rows][:] if rows in group else itertools.repeat(None)
            values, side = group[tiles][:], group["image_tiles"].attrs["tile"]
            places = zip(group["offsets"], group["extents"], strict=True)
            return [untiled(values[first:], extents, int(side)) for first, extents in places]

        cases = map(Case, arrays("images", "image_tiles"), arrays("masks", "mask_tiles"))
        return dict(zip(texts(group["names"]), cases, strict=True))


def classes_in(path):
    with h5py.File(path) as file:
        return texts(file["classes"])


def record_of(path):
    with h5py.File(path) as file:
        return json.loads(file.attrs["preprocessing"])
