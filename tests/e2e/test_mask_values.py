"""What masks hold, in the forms in which people save them, and the classes that come of it."""

import numpy as np
import pytest
from pairs import blocks, cases_in, classes_in, record_of
from pictures import noise, save
from PIL import Image

NONE = 255  # How a dataset stores a position without a class.
SHAPE = (32, 48)
BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (200, 0, 0), (0, 200, 0)


def paletted(indices, colours):
    image = Image.fromarray(indices, "P")
    image.putpalette([part for colour in colours for part in colour])
    return image


def lookup(*values, dtype=np.uint8):
    return lambda classes: np.array(values, dtype)[classes]


def in_palette(indices, colours):
    return lambda classes: paletted(lookup(*indices)(classes), colours)


def save_pairs(source, masks, ending="png"):
    for number, mask in enumerate(masks):
        save(source / f"images/{number}.png", noise(*SHAPE, seed=number))
        save(source / f"masks/{number}.{ending}", mask)


PASCAL = [BLACK, RED, GREEN, *[WHITE] * 253]
PALETTE_RECORD = ([0, 1, 2], ["#000000", "#c80000", "#00c800"])
COLOUR_RECORD = (None, ["#000000", "#00c800", "#c80000"])
CLEAR = (9, 9, 9, 0)

# How each file draws the classes, and the values and colours that the dataset records.
FORMS = {
    "gaps": ([lookup(0, 1, 2, 4)], ([0, 1, 2, 4], None)),
    "no zero": ([lookup(1, 2, 3)], ([1, 2, 3], None)),
    "spread greys": ([lookup(0, 128, 255)], ([0, 128, 255], None)),
    "16 bits": ([lookup(0, 300, 65535, dtype=np.uint16)], ([0, 300, 65535], None)),
    "black and white": (
        [
            lookup(False, True, dtype=bool),
            lookup(BLACK, WHITE),
            in_palette([1, 0], [WHITE, BLACK]),
            lookup(CLEAR, (*WHITE, 255)),
        ],
        ([0, 255], None),
    ),
    "palette": ([in_palette([0, 1, 2], PASCAL), lookup(0, 1, 2)], PALETTE_RECORD),
    "a palette for each file": (
        [in_palette([0, 1, 2], [BLACK, GREEN, RED]), in_palette([2, 0, 1], [GREEN, RED, BLACK])],
        COLOUR_RECORD,
    ),
    "colours": (
        [lookup(BLACK, GREEN, RED), lookup(CLEAR, (*GREEN, 100), (*RED, 100))],
        COLOUR_RECORD,
    ),
    "colour on white": ([lookup(WHITE, RED)], (None, ["#ffffff", "#c80000"])),
    "black on nothing": ([lookup((*BLACK, 0), (*BLACK, 255))], (None, ["transparent", "#000000"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_classes(convoy, source, out, form):
    drawings, (values, colours) = FORMS[form]
    classes = [blocks(range(len(values or colours)), SHAPE, seed) for seed in range(len(drawings))]
    save_pairs(source, [draw(mask) for draw, mask in zip(drawings, classes, strict=True)])
    assert "warning" not in convoy("convert", source, "-o", out).stderr
    np.testing.assert_equal([case.mask for case in cases_in(out).values()], classes)
    assert (record_of(out).get("mask_values"), record_of(out).get("mask_colours")) == (
        values,
        colours,
    )


@pytest.mark.parametrize("ending", ["png", "gif", "tif"])
def test_255_beside_class_numbers_is_no_class(convoy, source, out, ending):
    mask = blocks([0, 1, 2, NONE], SHAPE)
    save_pairs(source, [paletted(mask, PASCAL)])
    if ending != "png":
        (source / "masks/0.png").unlink()
        save(source / f"masks/0.{ending}", paletted(mask, PASCAL), optimize=False)
    convoy("convert", source, "-o", out)
    assert classes_in(out) == ["0", "1", "2"]
    assert (cases_in(out)["images/0.png"].mask == mask).all()
    convoy("convert", source, "-o", out, "--force", "--as-classes")
    assert classes_in(out) == ["0", "1", "2", "255"]


def test_two_ways_to_mark_an_object_are_refused_until_merged(convoy, source, out):
    mask = blocks([0, 1], SHAPE)
    save_pairs(source, [mask, mask * 255])
    assert "--relabel 255=1" in convoy.refusal("convert", source, "-o", out)
    convoy("convert", source, "-o", out, "--relabel", "255=1", "--relabel", "1=cell")
    assert classes_in(out) == ["0", "cell"]
    np.testing.assert_equal([case.mask for case in cases_in(out).values()], [mask, mask])
    convoy("convert", source, "-o", out, "--force", "--relabel", "255=ignore")
    np.testing.assert_equal([case.mask for case in cases_in(out).values()], [mask, mask * NONE])
    assert "hold only 0, 1, 255" in convoy.refusal(
        "convert", source, "-o", out, "--force", "--as-classes", "--relabel", "7=x"
    )


@pytest.mark.parametrize(
    ("renamings", "classes", "values", "numbers"),
    [
        (["1=2"], ["0", "2"], [0, 2], [0, 1, 1]),
        (["1=2", "2=cell"], ["0", "cell"], [0, 2], [0, 1, 1]),
        (["0=ignore"], ["background", "1", "2"], [0, 1, 2], [NONE, 1, 2]),
        (["0=ignore", "2=background"], ["background", "1"], [2, 1], [NONE, 1, 0]),
    ],
)
def test_relabelled_classes(convoy, source, out, renamings, classes, values, numbers):
    save_pairs(source, [blocks([0, 1, 2], SHAPE)])
    convoy("convert", source, "-o", out, *(f"--relabel={each}" for each in renamings))
    assert classes_in(out) == classes
    assert record_of(out)["mask_values"] == values
    assert (cases_in(out)["images/0.png"].mask == blocks(numbers, SHAPE)).all()


def discs(*values, scale=1):
    """On the first value, one disc for each of the others."""
    y, x = np.indices(np.multiply(SHAPE, scale)) / scale
    classes = sum(i * (np.hypot(y - 16, x + 10 - 22 * i) < 9) for i in range(1, len(values)))
    return lookup(*values)(classes)


def antialiased(*values):
    return Image.fromarray(discs(*values, scale=4)).resize(SHAPE[::-1], Image.BILINEAR)


@pytest.mark.parametrize(
    ("mask", "ending"), [(discs(BLACK, WHITE), "jpg"), (antialiased(0, 255), "png")]
)
def test_blurred_black_and_white_is_restored(convoy, source, out, mask, ending):
    save_pairs(source, [mask], ending)
    assert "black and white" in convoy("convert", source, "-o", out).stderr
    assert classes_in(out) == ["0", "255"]
    assert (cases_in(out)["images/0.png"].mask != discs(0, 1)).mean() < 0.02


@pytest.mark.parametrize(
    ("mask", "ending", "message"),
    [
        (discs(0, 1, 2), "jpg", "is a JPEG"),
        (discs(0, 128, 255), "jpg", "is a JPEG"),
        (discs(BLACK, RED, WHITE), "jpg", "is a JPEG"),
        (antialiased(0, 128, 255), "png", "fill no area"),
        (antialiased(BLACK, RED, GREEN), "png", "fill no area"),
        (noise(*SHAPE), "png", "fill no area"),
    ],
)
def test_other_blurred_masks_are_refused(convoy, source, out, mask, ending, message):
    save_pairs(source, [mask], ending)
    assert message in convoy.refusal("convert", source, "-o", out)


def test_many_small_classes_are_no_blur(convoy, source, out):
    landmarks = np.zeros(SHAPE, np.uint8)
    landmarks[5, 0:40:2] = range(1, 21)
    save_pairs(source, [landmarks])
    convoy("convert", source, "-o", out)
    assert (cases_in(out)["images/0.png"].mask == landmarks).all()
