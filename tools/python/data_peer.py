"""What users would write with Pillow and h5py in place of convoy's converter and loader."""

import time
from pathlib import Path

import h5py
import numpy as np
from PIL import Image, ImageOps

ROWS_PER_WRITE = 256
ROWS_TO_READ = 20_000


def pixels_of(path: Path, size: int, reduces: bool) -> object:
    with Image.open(path) as image:
        if reduces:
            image.draft("RGB", (2 * size, 2 * size))
        colour = image if image.mode == "RGB" else image.convert("RGB")
        if colour.size != (size, size):
            colour = ImageOps.fit(colour, (size, size), Image.Resampling.BILINEAR)
        return np.asarray(colour)


def convert(folder: Path, output: Path, size: int, reduces: bool = False) -> float:
    """Returns the seconds taken. With `reduces`, JPEGs are decoded at a smaller scale."""
    start = time.perf_counter()
    paths = sorted(folder.rglob("*.*"))
    classes = {name: index for index, name in enumerate({path.parent.name for path in paths})}
    with h5py.File(output, "w") as file:
        file["labels"] = [classes[path.parent.name] for path in paths]
        images = file.create_dataset("images", (len(paths), size, size, 3), "u1")
        for first in range(0, len(paths), ROWS_PER_WRITE):
            rows = [pixels_of(path, size, reduces) for path in paths[first:][:ROWS_PER_WRITE]]
            images[first : first + len(rows)] = np.stack(rows)
    return time.perf_counter() - start


def shuffled_rows_per_second(dataset: Path, names: list[str]) -> float:
    """Reads each row from all the named arrays."""
    with h5py.File(dataset) as file:
        arrays = [file["train"][name] for name in names]
        order = np.random.default_rng(0).permutation(len(arrays[0]))[:ROWS_TO_READ].tolist()
        start = time.perf_counter()
        for row in order:
            for array in arrays:
                array[row]
        return len(order) / (time.perf_counter() - start)
