"""TIFF files from satellites and microscopes: bands, bit depths, missing data and stacks."""

import itertools
import struct

import h5py
import numpy as np
import pytest
import tifffile
from pictures import noise

NO_DATA_TAG = 42113
LAYOUTS = [
    {"planarconfig": "contig", "rowsperstrip": 7},
    {"planarconfig": "separate", "byteorder": ">", "compression": "zlib"},
    {"planarconfig": "contig", "tile": (16, 16), "bigtiff": True},
    {"planarconfig": "separate", "tile": (16, 16)},
]


def write_bands(path, pixels, photometric="minisblack", planarconfig="contig", **options):
    """`pixels` are channels last. All that are not colours are plain bands."""
    extras = pixels.shape[-1] - (3 if photometric == "rgb" else 1)
    stored = np.moveaxis(pixels, -1, 0) if planarconfig == "separate" else pixels
    if pixels.shape[-1] > 1:
        options |= {"planarconfig": planarconfig, "extrasamples": [0] * extras}
    tifffile.imwrite(path, stored.squeeze(), photometric=photometric, metadata=None, **options)
    return path


def write_pages(path, pages, description):
    tifffile.imwrite(path, pages, photometric="minisblack", description=description, metadata=None)
    return path


def ome_xml(*images, uuid="urn:uuid:1"):
    return f'<?xml version="1.0"?><!-- A note --><OME UUID="{uuid}">{"".join(images)}</OME>'


def ome_image(order, z, c, t, content="<TiffData/>", more=""):
    sizes = f"SizeX='6' SizeY='5' SizeZ='{z}' SizeC='{c}' SizeT='{t}'"
    return f"<Image><Pixels DimensionOrder='{order}' {sizes} {more}>{content}</Pixels></Image>"


def as_sample(stack):
    """From the axes TZCYX."""
    times, slices, _, height, width = stack.shape
    sample = stack.transpose(1, 3, 4, 0, 2).reshape(slices, height, width, -1)
    if slices > 1:
        return sample
    return stack[:, 0].transpose(0, 2, 3, 1) if times > 1 else sample[0]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_every_band_is_kept(convert_one, tmp_path, dtype):
    kinds = [("rgb", 4), ("minisblack", 2), ("rgb", 6), ("minisblack", 13)]
    for (photometric, bands), layout in zip(kinds, np.roll(LAYOUTS, int(dtype[1])), strict=True):
        pixels = (noise(20, 35, bands) // 2).astype(dtype)
        found = convert_one(write_bands(tmp_path / "x.tif", pixels, photometric, **layout))
        assert found.dtype == (dtype if dtype in ("u1", "u2") else "f4")
        assert np.array_equal(found, pixels)


def packed_tiff(pixels, bits, order="<", kind=1, photometric=1):
    """One strip, with lines that start at whole bytes."""
    height, width, samples = pixels.shape
    digits = (pixels[..., None] >> np.arange(bits)[::-1]) & 1
    if bits == 24 and order == "<":  # Whole bytes follow the file's order.
        digits = digits.reshape(-1, 3, 8)[:, ::-1]
    data = np.packbits(digits.reshape(height, -1).astype(np.uint8), axis=1).tobytes()
    tags = {256: width, 257: height, 258: bits, 259: 1, 262: photometric, 273: 8, 277: samples}
    tags |= {278: height, 279: len(data), 339: kind}
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(data))
    return start + data + struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)


@pytest.mark.parametrize("bits", [3, 6, 10, 12, 14, 20, 24])
def test_odd_bit_depths(convert_one, tmp_path, bits):
    path = tmp_path / "x.tif"
    white = 2**bits - 1
    for order, samples, photometric in [("<", 1, 1), (">", 3, 2)]:
        pixels = np.random.default_rng(bits).integers(0, white + 1, (4, 5, samples))
        path.write_bytes(packed_tiff(pixels, bits, order, photometric=photometric))
        found = convert_one(path)
        assert found.dtype == ("u1" if bits < 8 else "u2" if bits < 16 else "f4")
        assert np.array_equal(found, np.rint(pixels * 255 / white) if bits < 8 else pixels)


def test_12_bits_that_are_signed_or_inverted(convert_one, tmp_path):
    path = tmp_path / "x.tif"
    pixels = np.array([[[0], [1], [2048], [4095], [7]]])
    path.write_bytes(packed_tiff(pixels, 12, kind=2))
    assert convert_one(path).ravel().tolist() == [0, 1, -2048, -1, 7]
    path.write_bytes(packed_tiff(pixels, 12, photometric=0))
    assert np.array_equal(convert_one(path), 4095 - pixels)


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        ("f4", np.finfo("f4").min, "-3.4028234663852886e+38"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.finfo("f8").min, "-1.7976931348623157e+308"),
        ("f4", np.nan, "nan"),
        ("f4", -999.9, "-999.9"),
        ("i2", -32768, "-32768"),
        ("u2", 65535, "65535"),
    ],
)
def test_missing_data_becomes_zero(convoy, source, out, dtype, value, text):
    pixels = np.full((4, 4, 3), 5, dtype)
    pixels[1, 2] = pixels[3, 0, 1] = value
    write_bands(source / "x.tif", pixels, extratags=[(NO_DATA_TAG, "s", 0, text)])
    assert "no data to 0 (1)" in convoy("convert", source, "-o", out).stderr
    with h5py.File(out) as file:
        assert np.array_equal(file["train/images"][0], np.where(pixels == 5, 5, 0))


def test_a_bright_colour_is_not_missing_data(convert_one, tmp_path):
    pixels = np.array([[[255, 255, 255], [255, 9, 9]]] * 2, np.uint8)
    path = write_bands(tmp_path / "x.tif", pixels, "rgb", extratags=[(NO_DATA_TAG, "s", 0, "255")])
    assert convert_one(path)[0].tolist() == [[0, 0, 0], [255, 9, 9]]


def test_a_mask_page_marks_missing_data(convert_one, tmp_path):
    pixels, mask = noise(6, 9, 3), noise(6, 9) > 99
    with tifffile.TiffWriter(tmp_path / "x.tif") as file:
        file.write(pixels, metadata=None)
        file.write(mask, photometric="mask", subfiletype=4, metadata=None)
    assert np.array_equal(convert_one(tmp_path / "x.tif"), pixels * mask[..., None])


def test_a_preview_page_costs_no_slices(convert_one, tmp_path):
    stack = noise(5, 6, 7)
    write_pages(tmp_path / "x.tif", stack, "")
    tifffile.imwrite(tmp_path / "x.tif", noise(2, 2, 3), append=True, metadata=None)
    assert np.array_equal(convert_one(tmp_path / "x.tif")[..., 0], stack)


@pytest.mark.parametrize("axes", ["".join(axes) for axes in itertools.permutations("TZC")])
def test_stacks_in_every_order(convert_one, tmp_path, axes):
    for sizes in [(1, 3, 2), (4, 3, 2), (4, 1, 2), (1, 1, 5)]:
        stack = noise(*sizes, 5, 6, dtype=np.uint16)
        stored = stack.transpose(*["TZC".index(axis) for axis in axes], 3, 4)
        for kind in [{"ome": True}, {}] + [{"imagej": True}] * (axes == "TZC"):
            options = {"photometric": "minisblack", "metadata": {"axes": axes + "YX"}} | kind
            tifffile.imwrite(tmp_path / "x.tif", stored, **options)
            found = convert_one(tmp_path / "x.tif")
            assert found.dtype == np.uint16
            assert np.array_equal(found, as_sample(stack)), (sizes, kind)


def test_ome_channels_of_rgb_pages(convert_one, tmp_path):
    stack = noise(4, 2, 5, 6, 3)
    tifffile.imwrite(tmp_path / "x.tif", stack, ome=True, metadata={"axes": "ZCYXS"})
    expected = np.concatenate([stack[:, 0], stack[:, 1]], axis=-1)
    assert np.array_equal(convert_one(tmp_path / "x.tif"), expected)


def test_ome_planes_lie_where_the_xml_says(convert_one, tmp_path):
    stack = noise(1, 3, 2, 5, 6)
    places = [(2, 1), (0, 0), (1, 1), (2, 0), (0, 1), (1, 0)]
    entry = "<TiffData IFD='{}' FirstZ='{}' FirstC='{}'><UUID>urn:uuid:1</UUID></TiffData>"
    content = "".join(entry.format(page, z, c) for page, (z, c) in enumerate(places))
    xml = ome_xml(ome_image("XYZCT", 3, 2, 1, content))
    prefixed = xml.replace("</", "</ome:")
    for name in ["OME", "Image", "Pixels", "TiffData", "UUID"]:
        prefixed = prefixed.replace(f"<{name}", f"<ome:{name}")
    for text in [xml, prefixed]:
        path = write_pages(tmp_path / "x.tif", np.array([stack[0, z, c] for z, c in places]), text)
        assert np.array_equal(convert_one(path), as_sample(stack))


def test_an_ome_image_with_a_file_for_each_time_point(convoy, source, out):
    stack = noise(2, 3, 2, 5, 6)
    entry = "<TiffData FirstT='{0}' PlaneCount='6'><UUID>urn:uuid:{0}</UUID></TiffData>"
    image = ome_image("XYCZT", 3, 2, 2, entry.format(0) + entry.format(1))
    for time in range(2):
        write_pages(source / f"{time}.tif", stack[time], ome_xml(image, uuid=f"urn:uuid:{time}"))
    assert "only a part of an OME image" in convoy("convert", source, "-o", out).stderr
    with h5py.File(out) as file:
        assert np.array_equal(file["train/images"], stack.transpose(0, 1, 3, 4, 2))


def test_ome_gives_the_voxel_spacing(convert_one, tmp_path):
    sizes = "PhysicalSizeX='1' PhysicalSizeY='0.5' PhysicalSizeZ='2000' PhysicalSizeZUnit='nm'"
    xml = ome_xml(ome_image("XYCZT", 3, 2, 1, more=sizes))
    path = write_pages(tmp_path / "x.tif", noise(6, 5, 6), xml)
    assert convert_one(path, "--spacing", 0.5).shape == (12, 5, 12, 2)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        (ome_xml(ome_image("XYCZT", 4, 2, 1)), "describes 8 planes, but it holds 6"),
        (ome_xml(ome_image("XYCZT", 4, 2, 1, "<TiffData PlaneCount='8'/>")), "lacks pages"),
        (ome_xml(ome_image("XYCZT", 3, 0, 1)), "SizeC is 0"),
        (ome_xml(ome_image("XYCCT", 3, 2, 1)), "axes as 'CCT'"),
        (ome_xml(ome_image("XYCZT", 3, 2, 1))[:-20], "bad OME-XML"),
        (ome_xml(*[ome_image("XYCZT", 3, 1, 1)] * 2), "2 separate images"),
        (ome_xml("<BinaryOnly MetadataFile='x.companion.ome'/>"), "bfconvert"),
        ("ImageJ=1.54\nimages=6\nchannels=2\nslices=2\n", "6 pages, but ImageJ describes 2 slices"),
        ('{"shape": [3, 2, 5, 6]}', "'axes': 'ZCYX'"),
    ],
    ids=range(9),
)
def test_pages_that_cannot_be_placed_are_refused(convoy, source, out, description, cause):
    write_pages(source / "x.tif", noise(6, 5, 6), description)
    message = convoy.refusal("convert", source, "-o", out)
    assert "x.tif" in message
    assert cause in message
