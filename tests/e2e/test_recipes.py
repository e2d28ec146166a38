"""The scripts under datasets/, on small copies of what they fetch."""

import gzip
import json
import shutil

import h5py
import pytest
from pictures import idx_bytes, noise, save, texts
from support import ROOT


@pytest.fixture
def recipe(convoy, source, tmp_path):
    """Runs one, which downloads from `source`."""

    def run(name, *arguments, status=0):
        env = {
            "CONVOY_BINARY": convoy.binary,
            "CONVOY_DATASETS": str(tmp_path / "made here"),
            "CONVOY_MIRROR": source.as_uri(),
            "CONVOY_NO_INSTALL": "1",
        }
        result = convoy.program(ROOT / f"datasets/{name}.sh", *arguments, env=env)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def made(tmp_path):
    return lambda name: h5py.File(tmp_path / "made here" / name)


def write_idx_files(folder):
    images = noise(30, 28, 28)
    for name, array in {"images-idx3": images, "labels-idx1": noise(30) % 10}.items():
        for split in ("train", "t10k"):
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(idx_bytes(array)))
    return images[..., None]


def test_a_download_is_resumed_and_kept(recipe, source, made, tmp_path):
    assert "copy train-images-idx3-ubyte.gz to" in recipe("mnist", status=1).stderr
    images = write_idx_files(source)
    first = source / "train-images-idx3-ubyte.gz"
    whole = first.read_bytes()
    (tmp_path / f"made here/downloads/mnist/.{first.name}").write_bytes(whole[:100])
    first.write_bytes(bytes(100) + whole[100:])
    recipe("mnist")
    assert (made("mnist.h5")["train/images"][:] == images).all()
    assert "--force" in recipe("mnist", status=2).stderr
    assert "Downloading" not in recipe("mnist", "-o", "other.h5", "--val-fraction", 0.2).stderr
    assert len(h5py.File(tmp_path / "other.h5")["val/images"]) == 6


def test_fashion_mnist_from_a_copy(recipe, source, made):
    images = write_idx_files(source)
    recipe("fashion-mnist", source)
    assert (made("fashion.h5")["test/images"][:] == images).all()


def test_cifar10(recipe, source, made, tmp_path):
    batches = tmp_path / "cifar-10-batches-bin"
    batches.mkdir()
    for name in ("data_batch_1.bin", "test_batch.bin"):
        (batches / name).write_bytes(bytes([1] * 3073 + [0] * 3073))
    shutil.make_archive(source / "cifar-10-binary", "gztar", tmp_path, batches.name)
    recipe("cifar10")
    assert made("cifar10.h5")["test/labels"][:].tolist() == [1, 0]


@pytest.mark.parametrize("layout", ["class folders", "tiny", "kaggle"])
def test_imagenet(recipe, source, made, layout):
    top = source / "ILSVRC/Data/CLS-LOC" if layout == "kaggle" else source
    for name, label in (("val_1", "n02"), ("val_2", "n01")):
        save(top / "train" / label / ("images" if layout == "tiny" else "") / f"{label}_7.JPEG")
        folder = {"class folders": label, "tiny": "images", "kaggle": ""}[layout]
        save(top / "val" / folder / f"{name}.JPEG")
    save(top / "test/test_1.JPEG")
    if layout == "tiny":
        rows = "val_1.JPEG\tn02\t0\t1\t5\t6\nval_2.JPEG\tn01\t2\t2\t7\t7\n"
        (top / "val/val_annotations.txt").write_text(rows)
    if layout == "kaggle":
        rows = "ImageId,PredictionString\nval_2,n01 1 2 3 4 n01 2 2 5 5 \nval_1,n02 0 0 7 7 \n"
        (source / "LOC_val_solution.csv").write_text(rows)
    recipe("imagenet", source, *(["--size=64"] if layout == "tiny" else []))
    file = made("imagenet.h5")
    assert set(file) == {"classes", "train", "val"}
    assert file["train/images"].shape[1] == (64 if layout == "tiny" else 256)
    names = [name[-10:] for name in texts(file["val/names"])]
    labels = [texts(file["classes"])[label] for label in file["val/labels"]]
    assert dict(zip(names, labels, strict=True)) == {"val_1.JPEG": "n02", "val_2.JPEG": "n01"}


@pytest.mark.parametrize("is_downloaded", [True, False])
def test_coco(recipe, source, made, tmp_path, is_downloaded):
    coco = tmp_path / "my coco"
    (coco / "annotations").mkdir(parents=True)
    for name, shape in (("train2014", (70, 90)), ("val2014", (90, 70, 3))):
        save(coco / name / f"COCO_{name}_1.jpg", noise(*shape))
        captions = {
            "images": [{"id": 1, "file_name": f"COCO_{name}_1.jpg"}],
            "annotations": [{"image_id": 1, "caption": f"of {name}"}],
        }
        (coco / f"annotations/captions_{name}.json").write_text(json.dumps(captions))
        shutil.make_archive(source / name, "zip", coco, name)
    shutil.make_archive(source / "annotations_trainval2014", "zip", coco, "annotations")
    recipe("coco-inpainting", *([] if is_downloaded else [coco]))
    for split in ("train", "val"):
        assert made("coco.h5")[split]["images"].shape == (1, 64, 64, 3)
        assert made("coco.h5")[split]["captions"].asstr()[:].tolist() == [[f"of {split}2014"]]


def test_a_wrong_source_is_explained(recipe, source):
    assert "give the folder of your copy" in recipe("imagenet", status=1).stderr
    assert "lacks the folder train or val" in recipe("imagenet", source, status=1).stderr
    assert "such as train2014" in recipe("coco-inpainting", source, status=1).stderr
    assert recipe("imagenet", "--help").stdout.startswith("usage: datasets/imagenet.sh SOURCE")
