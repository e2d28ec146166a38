"""Image files for conversions, and ways to compare what comes out."""

import os
import struct
import zlib

import h5py
import numpy as np
from PIL import Image, ImageOps


def noise(*shape, seed=0, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def save(path, image=None, **options):
    """Saves an array or a Pillow image; by default, colour noise that depends on the name."""
    if image is None:
        image = noise(8, 8, 3, seed=zlib.crc32(os.fsencode(path)))
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def pillow(path, mode="RGB"):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(path)).convert(mode))


def over_white(pixels, white=255):
    """Blends an array whose last channel is alpha."""
    opacity = pixels[..., -1:] / white
    blend = pixels[..., :-1] * opacity + white * (1 - opacity)
    return (blend if pixels.dtype.kind == "f" else np.rint(blend)).astype(pixels.dtype)


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b.astype(int))


def texts(array):
    return list(array.asstr()[:])


def png_bytes(width, height, depth, colour_type, lines, transparent=b""):
    """For the PNG files that Pillow cannot write."""

    def chunk(kind, data):
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + line for line in lines))
    chunks = chunk(b"IHDR", header) + (chunk(b"tRNS", transparent) if transparent else b"")
    chunks += chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def contents(path):
    """Every array of a dataset file, as lists by path."""
    arrays = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            arrays[name] = (item.asstr() if item.dtype == object else item)[:].tolist()

    with h5py.File(path) as file:
        file.visititems(note)
    return arrays


def classes_by_file(path, split="train"):
    found = contents(path)
    labels = [found["classes"][label] for label in found[f"{split}/labels"]]
    return dict(zip(found[f"{split}/names"], labels, strict=True))
