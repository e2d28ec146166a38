"""NIfTI volumes and TIFF stacks, checked against nibabel and NumPy."""

import itertools
import json

import h5py
import nibabel
import numpy as np
import pytest
from optional import skip_if_unreadable
from pictures import noise, save
from PIL import Image


def by_nibabel(path):
    """Depth, height, width and channels, in RAS orientation."""
    values = nibabel.as_closest_canonical(nibabel.load(path)).get_fdata()
    return values.reshape(*values.shape[:3], -1).transpose(2, 1, 0, 3)


def save_nifti(path, values, spacing=(1, 1, 1)):
    """`values` and `spacing` are by depth, height and width."""
    skip_if_unreadable(path.name)
    nibabel.save(nibabel.Nifti1Image(values.T, np.diag([*spacing[::-1], 1])), path)
    return path


def test_real_scans_match_nibabel(convert_one, test_data):
    skip_if_unreadable("nii")
    paths = sorted(test_data.glob("volumes/*/*.nii*"))
    assert len(paths) == 6
    for path in paths:
        np.testing.assert_allclose(
            convert_one(path), by_nibabel(path), rtol=1e-6, err_msg=path.name
        )


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_every_orientation_comes_out_the_same(convoy, source, out, kind):
    skip_if_unreadable("nii")
    upright = kind(noise(4, 5, 6).astype(np.int16) - 100, np.diag([1, 2, 3, 1]))
    turns = itertools.product(
        itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)
    )
    for index, (axes, signs) in enumerate(turns):
        turned = upright.as_reoriented(np.column_stack([axes, signs]))
        nibabel.save(turned, source / f"{index}.nii.gz")
    assert "spacing" not in convoy("convert", source, "-o", out).stderr
    with h5py.File(out) as file:
        assert np.array_equal(file["train/images"][..., 0], [upright.get_fdata().T] * 48)


def test_spacing_resamples_in_millimetres(convert_one, tmp_path):
    def ramp(shape, spacing):
        centres = [(np.arange(n) + 0.5) * mm for n, mm in zip(shape, spacing, strict=True)]
        z, y, x = np.meshgrid(*centres, indexing="ij")
        return (z + 2 * y + 3 * x).astype(np.float32)

    path = save_nifti(tmp_path / "x.nii", ramp((8, 40, 30), (3, 0.5, 1)), (3, 0.5, 1))
    volume = convert_one(path, "--spacing", "1x2x1.5")[..., 0]
    inner = np.s_[2:-2, 2:-2, 2:-2]
    assert volume.shape == (24, 10, 20)
    np.testing.assert_allclose(volume[inner], ramp(volume.shape, (1, 2, 1.5))[inner], atol=0.2)


def test_size_pads_a_volume_in_its_true_proportions(convert_one, tmp_path):
    scan = np.full((10, 20, 40), 300, np.int16)  # 40 by 20 by 20 mm
    path = save_nifti(tmp_path / "x.nii", scan, (4, 1, 0.5))
    expected = np.zeros((16, 16, 16, 1))
    expected[:, 4:12, 4:12] = 300
    np.testing.assert_allclose(convert_one(path, "--size", "16x16x16"), expected, atol=1e-3)
    np.testing.assert_allclose(convert_one(path, "--size", 16, "--fit", "crop"), 300, atol=1e-3)


def test_spacing_with_size_cuts_only_when_asked(convoy, source, out):
    scan = noise(6, 8, 10).astype(np.int16) - 1000
    save_nifti(source / "ct.nii", scan)
    command = ["convert", source, "-o", out, "--spacing", 1, "--size", "8x8x6"]
    assert "it is 6x8x10, so --size would cut it" in convoy(*command, status=2).stderr
    convoy(*command, "--fit", "crop")
    with h5py.File(out) as file:
        expected = np.pad(scan[..., 2:8], [(1, 1), (0, 0), (0, 0)], constant_values=scan.min())
        assert np.array_equal(file["train/images"][0, ..., 0], expected)


def test_window_and_z_score_are_applied_and_recorded(convert_one, out, tmp_path):
    scan = noise(5, 6, 7).astype(np.int16) * 8 - 1200
    path = save_nifti(tmp_path / "x.nii", scan)
    windowed = np.clip((scan + 1000) / 1400, 0, 1)
    np.testing.assert_allclose(convert_one(path, "--window", "-1000:400")[..., 0], windowed, 1e-6)
    volume = convert_one(path, "--window", "-1000:400", "--z-score", "--spacing", 1)[..., 0]
    np.testing.assert_allclose(volume, (windowed - windowed.mean()) / windowed.std(), atol=1e-5)
    with h5py.File(out) as file:
        record = json.loads(file.attrs["preprocessing"])
    assert (record["window"], record["z_score"], record["spacing"]) == ([-1000, 400], True, [1])


def test_scans_that_differ_are_reported(convoy, source, out):
    save_nifti(source / "a.nii", noise(4, 4, 4))
    save_nifti(source / "b.nii", noise(4, 4, 4), (2, 1, 1))
    assert "differ in voxel spacing" in convoy("convert", source, "-o", out).stderr
    command = ["convert", source, "-o", out, "--force"]
    assert "give --size DxHxW" in convoy(*command, "--spacing", 1, status=2).stderr
    save(source / "c.png", noise(4, 4))
    assert "c.png is flat" in convoy(*command, status=2).stderr
    (source / "a.nii").write_bytes((source / "a.nii").read_bytes()[:-1])
    assert "a.nii: " in convoy(*command, status=2).stderr


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_tiff_pages_become_slices(convert_one, tmp_path, dtype):
    stack = noise(5, 6, 7).astype(dtype)
    first, *others = [Image.fromarray(page) for page in stack]
    volume = convert_one(save(tmp_path / "x.tif", first, save_all=True, append_images=others))
    assert volume.dtype == dtype
    assert np.array_equal(volume[..., 0], stack)
