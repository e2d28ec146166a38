"""Input past each documented limit is refused, under the caps of Convoy.refusal."""

import bz2
import gzip
import io
import json
import re
import struct
import tarfile
import zipfile

import h5py
import nibabel
import numpy as np
import pytest
from optional import skip_if_unreadable
from pictures import noise, png_bytes, save
from PIL import Image
from support import ROOT, SMALL_JOB

GIB = 1 << 30


def test_the_page_has_each_limit():
    header = (ROOT / "include/convoy/base/input_limits.h").read_text()
    page = (ROOT / "docs/format-reference.md").read_text().split("## Limits on input")[1]
    units = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": GIB}
    stated = {
        name: int(number.replace(",", "")) * units[unit]
        for number, unit, name in re.findall(r"\| ([\d,]+) ?(\w*) \| `(\w+)` \|", page)
    }
    defined = {
        name: int(number.replace("'", "")) << int(shift or 0)
        for name, number, shift in re.findall(
            r"(\w+) =\s+(?:int64_t\{)?([\d']+)\}?[ <]*(\d*);", header
        )
    }
    assert len(defined) == header.count("constexpr")
    assert stated == defined


def with_layers(layers, blocks=""):
    return SMALL_JOB.replace("layers = [", f"layers = [{layers},") + f"[blocks]\n{blocks}"


def nested_blocks(depth, uses, last='{ type = "relu" }'):
    """Each block holds `uses`, in which NEXT stands for the next one."""
    lines = [f"b{i}.layers = [{uses}]\n".replace("NEXT", f"b{i + 1}") for i in range(depth)]
    return "".join(lines) + f"b{depth}.layers = [{last}]\n"


def with_sweep(keys, values):
    return SMALL_JOB + "[sweep]\n" + "".join(f'"train.{key}" = {values}\n' for key in keys)


TOML = {
    "16.0 MiB": lambda: "# a remark\n" * 2_000_000,
    "1000000 values": lambda: f"a = [{'1,' * 5_000_000}]",
    "1000 keys": lambda: "".join(f"k{i} = 1\n" for i in range(200_000)),
    "64.0 KiB": lambda: f'name = "{"a" * 70_000}"',
    ":1: keys or brackets nest more than 32": lambda: "a = " + "[" * 100_000,
    ":2: keys or brackets nest more than 32": lambda: "\n" + "a." * 1_000_000 + "a = 1",
}
JOBS = {
    "blocks nest more than 32": lambda: with_layers(
        '{ type = "b0" }', nested_blocks(500, '{ type = "NEXT" }')
    ),
    "more than 10000 layers": lambda: with_layers(
        '{ type = "b0" }', nested_blocks(20, '{ type = "NEXT", repeat = 10000 }')
    ),
    "1000 layers; join": lambda: with_layers(f'{{ type = "add", from = {["input"] * 1001} }}'),
    "1000 bytes": lambda: with_layers(f'{{ type = "relu", name = "{"a" * 1001}" }}'),
    "128.0 MiB": lambda: with_layers(
        '{ type = "b0", p = 1 }',
        nested_blocks(
            20, f'{{ type = "NEXT", p = {["$p"] * 10} }}', '{ type = "dropout", p = "$p" }'
        ),
    ),
    "more than 1000 points": lambda: with_sweep(["seed", "steps", "batch"], list(range(1, 999))),
    "100 keys": lambda: with_sweep(range(101), [1]),
    "1000000000 values": lambda: SMALL_JOB.replace(
        '"small.h5:train"', "{ synthetic = [99999, 99999, 3] }"
    ),
    "100 years": lambda: SMALL_JOB + 'walltime = "999999999999999999h"',
}


@pytest.mark.parametrize("limit", TOML | JOBS)
def test_job_files(convoy, job, limit):
    job.write_text((TOML | JOBS)[limit]())
    message = convoy.refusal("plan", job)
    assert str(job) in message
    assert limit in message


@pytest.mark.parametrize("limit", TOML)
def test_site_profiles(convoy, job, tmp_path, limit):
    (tmp_path / "site.toml").write_text(TOML[limit]())
    message = convoy.refusal("script", job, "--site", "./site.toml")
    assert "site.toml" in message
    assert limit in message


def test_an_endless_job_file(convoy):
    assert "/dev/zero: it is over the limit of 16.0 MiB" in convoy.refusal("plan", "/dev/zero")


@pytest.mark.parametrize(
    ("length", "limit"), [(1, "100000 operations"), (100_000, "1000000 time steps")]
)
def test_recurrent_layers(convoy, job, length, limit):
    job.write_text(f"""
        data.train.synthetic = [{length}]
        task = {{ type = "language_model", sequence_length = {length} }}
        networks.model.layers = [
          {{ type = "embedding", units = 4 }},
          {{ type = "lstm", units = 4, num_layers = 1000, repeat = 9000 }},
          {{ type = "dense" }},
        ]
        optimizer.type = "adam"
        train = {{ steps = 1, batch = 1 }}
    """)
    message = convoy.refusal("plan", job)
    assert f"{job}:6: " in message
    assert limit in message


def encoded(kind, **options):
    file = io.BytesIO()
    Image.fromarray(noise(16, 16)).save(file, kind, **options)
    return file.getvalue()


def patched(content, offset, new):
    return content[:offset] + new + content[offset + len(new) :]


def huge_jpeg():
    file = encoded("JPEG")
    return patched(file, file.index(b"\xff\xc0") + 5, struct.pack(">HH", 60_000, 60_000))


def jpeg_of_many_scans():
    """Its first scan may be repeated without a complaint from libjpeg."""
    file = encoded("JPEG", progressive=True)
    first = file.index(b"\xff\xda")
    end = file.index(b"\xff\xc4", first)
    scan = patched(file[first:end], 9, b"\0")  # It gives all bits at once.
    return file[:first] + scan * 600 + b"\xff\xd9"


def huge_tiff():
    file = encoded("TIFF")
    for tag in (256, 257):
        entry = re.search(re.escape(struct.pack("<H", tag)) + b"[\3\4]\0\1\0\0\0", file)
        file = patched(file, entry.end(), struct.pack("<H", 60_000))
    return file


def huge_webp():
    file = encoded("WEBP", lossless=True)
    return patched(file, file.index(b"VP8L") + 9, struct.pack("<I", 15_999 | 15_999 << 14))


def npy_header(shape, kind="|u1"):
    text = repr({"descr": kind, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(text)) + text


def nifti_with(offset, new):
    return patched(nibabel.Nifti1Image(noise(4, 4, 4), np.eye(4)).to_bytes(), offset, new)


PIXELS = "over the limit of 100000000 pixels"
FILES = {
    "huge.png": (lambda: png_bytes(50_000, 50_000, 8, 0, []), PIXELS),
    "huge.jpg": (huge_jpeg, PIXELS),
    "huge.bmp": (lambda: patched(encoded("BMP"), 18, struct.pack("<ii", 20_000, 20_000)), PIXELS),
    "huge.tif": (huge_tiff, PIXELS),
    "huge.webp": (huge_webp, PIXELS),
    "huge.nii": (lambda: nifti_with(42, struct.pack("<3h", *[9000] * 3)), "1000000000 values"),
    "scans.jpg": (jpeg_of_many_scans, "500 scans"),
    "header.nii": (lambda: nifti_with(108, struct.pack("<f", 4e9)), "32.0 MiB"),
    "header.npy": (lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff", "1.0 MiB"),
    "axes.npy": (lambda: npy_header((1,) * 100), "64 axes"),
    "rows.npy": (lambda: npy_header((1 << 40, 8, 8)), "rows, over the limit of 100000000"),
    "word.txt": (lambda: b"a" * (2 << 20), "a word is over the limit of 1.0 MiB"),
}


@pytest.mark.parametrize("name", FILES)
def test_images_and_headers(convoy, tmp_path, out, name):
    skip_if_unreadable(name)
    content, limit = FILES[name]
    (tmp_path / name).write_bytes(content())
    flags = ["--tokens", "word"] if name.endswith(".txt") else []
    message = convoy.refusal("convert", name, "-o", out, "--threads", 1, *flags)
    assert name in message
    assert limit in message


def write_sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


@pytest.mark.parametrize(("kind", "limit"), [("PNG", "1.0 GiB"), ("TIFF", "8.0 GiB")])
def test_a_long_image_file(convoy, source, out, kind, limit):
    write_sparse(source / "long", encoded(kind), 9 * GIB)
    message = convoy.refusal("convert", source, "-o", out, "--threads", 1)
    assert f"long: it is over the limit of {limit}" in message


def test_a_gzipped_volume_that_goes_on_and_on(convoy, source, out):
    skip_if_unreadable("nii")
    zeros = gzip.compress(bytes(16 << 20)) * 256
    (source / "long.nii.gz").write_bytes(gzip.compress(nifti_with(0, b"")) + zeros)
    message = convoy.refusal("convert", source, "-o", out, "--threads", 1)
    assert "long.nii.gz: it is over the limit of" in message


def tar_header(name, size):
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf(tarfile.GNU_FORMAT)


def test_an_archive_that_unpacks_to_a_terabyte(convoy, tmp_path, out):
    zeros = bz2.compress(bytes(16 << 20)) * 65536
    (tmp_path / "x.tar.bz2").write_bytes(bz2.compress(tar_header("a/1.png", 1 << 40)) + zeros)
    message = convoy.refusal("convert", "x.tar.bz2", "-o", out)
    assert "x.tar.bz2: it unpacks to more than" in message
    assert "5000 times its size" in message


def test_a_zip_member_that_understates_its_size(convoy, tmp_path, out):
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1.png", encoded("PNG") + bytes(20 << 20))
        true_size = struct.pack("<I", archive.infolist()[0].file_size)
    packed = (tmp_path / "x.zip").read_bytes()
    (tmp_path / "x.zip").write_bytes(packed.replace(true_size, struct.pack("<I", 1000)))
    message = convoy.refusal("convert", "x.zip", "-o", out, "--threads", 1)
    assert "a/1.png in x.zip" in message


@pytest.mark.parametrize(
    ("name", "limit"), [("a" * 5000, "4096 bytes"), ("a/" * 40, "32 deep")], ids=["long", "deep"]
)
def test_names_in_an_archive(convoy, tmp_path, out, name, limit):
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.add(save(tmp_path / "1.png"), f"{name}1.png")
    message = convoy.refusal("convert", "x.tar", "-o", out)
    assert "x.tar" in message
    assert limit in message


def test_a_link_that_leads_in_a_circle(convoy, source, out):
    (source / "again").symlink_to(".")
    message = convoy.refusal("convert", source, "-o", out)
    assert f"{source}/again/again/" in message
    assert "nested too deeply" in message


def test_links_that_double_at_each_level(convoy, source, out):
    for level in range(31):
        (source / f"{level}").mkdir()
        for name in "ab" if level < 30 else "":
            (source / f"{level}/{name}").symlink_to(f"../{level + 1}")
    message = convoy.refusal("convert", source / "0", "-o", out)
    assert f"links lead to {source}/30 in more than 100 ways" in message


def captions(count):
    notes = [{"image_id": 1, "caption": "a cat"}] * count
    return json.dumps({"images": [{"id": 1, "file_name": "1.png"}], "annotations": notes})


SIDE_FILES = {
    "65536 columns": ("--labels", lambda: "1.png,cat\n" + "," * 10_000_000),
    "1000 captions": ("--captions", lambda: captions(1001)),
    "nested more than 64": ("--captions", lambda: "[" * 1_000_000),
    "2000000 values": ("--captions", lambda: f'{{"images": [[{"1," * 9_000_000}1]]}}'),
}


@pytest.mark.parametrize("limit", SIDE_FILES)
def test_labels_and_captions(convoy, tmp_path, source, out, limit):
    flag, text = SIDE_FILES[limit]
    save(source / "1.png")
    (tmp_path / "side.txt").write_text(text())
    message = convoy.refusal("convert", source, "-o", out, flag, "side.txt")
    assert "side.txt" in message
    assert limit in message


def test_long_tables_and_lists(convoy, job, tmp_path, source, out):
    save(source / "1.png")
    write_sparse(tmp_path / "long.txt", b"1.png,cat\n", 2 * GIB)
    message = convoy.refusal("convert", source, "-o", out, "--labels", "long.txt")
    assert "long.txt: it is over the limit of 1.0 GiB" in message
    message = convoy.refusal("plan", job, "--set", "data.train=long.txt")
    assert "long.txt: it is over the limit of 16.0 MiB" in message


def test_a_long_safetensors_header(convoy, tmp_path):
    write_sparse(tmp_path / "x.safetensors", struct.pack("<Q", GIB), 2 * GIB)
    message = convoy.refusal("export", "x.safetensors", "-o", "out.safetensors")
    assert "x.safetensors: its header is over the limit of 100000000 bytes" in message


TEXT = h5py.string_dtype()
SMALL_IMAGES = {"train/images": ((4, 8, 8, 1), "u1")}
UNWRITTEN = {
    "1000000000 samples": {"train/images": ((1 << 40, 8, 8, 1), "u1")},
    "1000000000 values": {"train/images": ((1, 1 << 20, 1 << 20, 1), "u1")},
    "1000000 channels": {"train/images": ((4, 1, 1, 1 << 29), "u1")},
    "is impossible": {"train/images": ((1 << 40, 1 << 40, 8), "u1")},
    "4194304 for a list": SMALL_IMAGES | {"classes": ((1 << 30,), TEXT)},
    "256.0 MiB": SMALL_IMAGES | {"classes": ((1 << 20,), "S100000")},
}


@pytest.mark.parametrize("limit", UNWRITTEN)
def test_hdf5_arrays_that_were_never_written(convoy, tmp_path, limit):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for name, (shape, kind) in UNWRITTEN[limit].items():
            file.create_dataset(name, shape, kind, chunks=(1,) * len(shape))
    message = convoy.refusal("inspect", "x.h5", "--layout", "nhwc")
    assert "x.h5" in message
    assert limit in message


def test_a_vocabulary_that_was_never_written(convoy, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["train/tokens"] = np.zeros(999, "u1")
        file.create_dataset("vocabulary", (1 << 40,), TEXT, chunks=(1,))
    message = convoy.refusal("plan", ROOT / "tests/fuzz/jobs/text.toml", "--set", "data.train=x.h5")
    assert "x.h5: it is over the limit of 100000000 tokens" in message


def test_hdf5_groups_that_contain_themselves(convoy, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for index in range(1000):
            file[f"g{index}"] = file
    assert "x.h5 is over the limit of 100000 objects" in convoy.refusal("inspect", "x.h5")


def test_hdf5_groups_that_nest_deeply(convoy, job, tmp_path):
    convoy.train(job, "run", "train.steps=1")
    [checkpoint] = tmp_path.glob("run/checkpoints/step-*.h5")
    with h5py.File(checkpoint, "a") as file:
        file.create_group("g/" * 1000)
    message = convoy.refusal("export", checkpoint, "-o", "out.safetensors")
    assert f"{checkpoint.name}: its groups nest more than 64 deep" in message
