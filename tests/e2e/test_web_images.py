"""What collections from the web and from cameras hold: JPEGs with spare bytes, and GIFs."""

import io
import re
import struct

import h5py
import numpy as np
import pytest
from pictures import difference, noise, over_white, pillow, save, texts
from PIL import Image

END = b"\xff\xd9"


def jpeg_bytes(mode="RGB", seed=0, **options):
    image = Image.fromarray(noise(8, 10, 3, seed=seed)).resize((77, 61), Image.BICUBIC)
    file = io.BytesIO()
    image.convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def with_restarts():
    """Eight copies of one block, with a restart marker between each two."""
    file = io.BytesIO()
    Image.fromarray(noise(8, 8)).save(file, "JPEG")
    data = file.getvalue()
    frame, scan = data.index(b"\xff\xc0"), data.index(b"\xff\xda")
    header = data[: frame + 7] + struct.pack(">H", 64) + data[frame + 9 : scan]
    header += b"\xff\xdd\0\4\0\1" + data[scan : scan + 10]
    block = data[scan + 10 : -2]
    return header + b"".join(block + bytes([0xFF, 0xD0 + i]) for i in range(7)) + block + END


def convert_all(convoy, source, out, files):
    """The images of those `files` that are accepted, by name."""
    for name, data in files.items():
        (source / f"{name}.jpg").write_bytes(data)
    convoy("convert", source, "-o", out, "--skip-bad")
    with h5py.File(out) as file:
        names = [name.removesuffix(".jpg") for name in texts(file["train/names"])]
        return dict(zip(names, file["train/images"][:], strict=True))


@pytest.mark.parametrize(
    "data",
    [
        jpeg_bytes(),
        jpeg_bytes("L", optimize=True),
        jpeg_bytes("CMYK", quality=95),
        jpeg_bytes(progressive=True),
        with_restarts(),
    ],
    ids=["colour", "grey", "cmyk", "progressive", "restarts"],
)
def test_spare_bytes_in_a_jpeg_do_no_harm(convoy, source, out, data):
    files = {"clean": data, "after the end": data + b"anything"}
    for name, spare in [("zeros", bytes(25)), ("block", bytes(4000)), ("text", b"Camera 7 " * 5)]:
        files[name] = data[:-2] + spare + END
    files["before restarts"] = re.sub(b"(?=\xff[\xd0-\xd7])", bytes(12), data)
    if b"\xff\xc2" not in data:
        files["no end marker"] = data[:-2]
    images = convert_all(convoy, source, out, files)
    assert images.keys() == files.keys()
    assert all(np.array_equal(image, images["clean"]) for image in images.values())


@pytest.mark.parametrize("progressive", [False, True])
def test_damage_does_not_pass_for_spare_bytes(convoy, source, out, progressive):
    data = jpeg_bytes(progressive=progressive, quality=90)
    scan = data.index(b"\xff\xda") + 14
    files = {"padded": data[:-2] + bytes(30) + END}
    for at in range(scan + 20, len(data) - 60, 53):
        files[f"cut {at}"] = data[:at]
        files[f"closed {at}"] = data[:at] + END
        files[f"unwritten {at}"] = data[:at] + bytes(9000)
        files[f"unwritten and closed {at}"] = data[:at] + bytes(9000) + END
        if not progressive:
            files[f"repeated {at}"] = data[:at] + data[scan:]
    assert list(convert_all(convoy, source, out, files)) == ["padded"]


@pytest.mark.parametrize("interlace", [False, True])
def test_a_gif_goes_by_its_content(convoy, source, out, interlace):
    image = Image.fromarray(noise(19, 23, 3)).convert("P")
    names = ["a.gif", "b.jpg", "c"]
    for name in names:
        save(source / name, image, format="GIF", interlace=interlace)
    (source / "c").write_bytes((source / "c").read_bytes().removesuffix(b";"))
    assert "warning" not in convoy("convert", source, "-o", out).stderr
    with h5py.File(out) as file:
        assert texts(file["train/names"]) == names
        assert np.array_equal(file["train/images"], [pillow(source / "a.gif")] * 3)


def test_a_small_grey_frame_lies_on_a_white_canvas(convert_one, tmp_path):
    path = save(tmp_path / "x.gif", noise(4, 5))
    data = bytearray(path.read_bytes())
    frame = data.index(b"," + struct.pack("<4H", 0, 0, 5, 4))
    data[6:10], data[frame + 1 : frame + 5] = struct.pack("<2H", 9, 7), struct.pack("<2H", 3, 1)
    path.write_bytes(data)
    expected = np.pad(noise(4, 5), [(1, 2), (3, 1)], constant_values=255)
    assert np.array_equal(convert_one(path), expected[..., None])


@pytest.mark.parametrize("name", ["x.gif", "x.png"])
def test_of_an_animation_the_first_frame_with_a_warning(convoy, source, out, name):
    frames = [Image.fromarray(noise(8, 8, 3, seed=seed)) for seed in range(2)]
    path = save(source / name, frames[0], save_all=True, append_images=frames[1:])
    assert "only the first frame of animations (1)" in convoy("convert", source, "-o", out).stderr
    with h5py.File(out) as file:
        assert difference(file["train/images"][0], over_white(pillow(path, "RGBA"))).max() == 0
