"""Sources other than plain folders: archives, arrays, HDF5, captions and text."""

import collections
import gzip
import json
import shutil
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
from pictures import contents, idx_bytes, noise, save, texts


def test_idx_files_in_every_spelling(convoy, source, out):
    images = {"train": noise(700, 5, 7), "test": noise(30, 5, 7, seed=1)}
    labels = {name: (np.arange(len(rows)) % 12).astype(np.uint8) for name, rows in images.items()}
    (source / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(images["train"])))
    (source / "train-images.idx3-ubyte").write_bytes(idx_bytes(images["train"]))
    (source / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx_bytes(labels["train"])))
    (source / "t10k-images.idx3-ubyte").write_bytes(idx_bytes(images["test"]))
    (source / "t10k-labels-idx1-ubyte").write_bytes(idx_bytes(labels["test"]))
    convoy("convert", source, "-o", out)

    with h5py.File(out) as file:
        assert set(file) == {"classes", "train", "test"}
        assert file.attrs["format_version"] == 1
        classes = texts(file["classes"])
        assert classes == sorted(classes)
        assert [int(name) for name in classes] == list(range(12))
        for name, rows in images.items():
            split = file[name]
            assert split["images"].dtype == np.uint8
            assert np.array_equal(split["images"], rows[..., None])
            assert np.array_equal(split["labels"], labels[name])
            assert split.attrs["mean"] == pytest.approx([(rows / 255).mean()], rel=1e-12)
            assert split.attrs["std"] == pytest.approx([(rows / 255).std()], rel=1e-12)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-4], "truncated"),
        (lambda data: data[:-8] + bytes(4) + data[-4:], "corrupt"),
    ],
)
def test_damaged_gzip_is_refused(convoy, source, out, damage, cause):
    packed = gzip.compress(idx_bytes(noise(600, 9, 9)))
    (source / "train-images-idx3-ubyte.gz").write_bytes(damage(packed))
    (source / "train-labels-idx1-ubyte").write_bytes(idx_bytes(noise(600)))
    message = convoy("convert", source, "-o", out, status=2).stderr
    assert "train-images-idx3-ubyte.gz" in message
    assert cause in message
    assert not list(out.parent.iterdir())


def pack(folder, path):
    """Last file first, which must not matter."""
    files = sorted((each for each in folder.rglob("*") if each.is_file()), reverse=True)
    is_zip = path.suffix == ".zip"
    mode = "w:gz" if path.suffix == ".gz" else "w"
    with zipfile.ZipFile(path, "w") if is_zip else tarfile.open(path, mode) as archive:
        for file in files:
            (archive.write if is_zip else archive.add)(file, file.relative_to(folder))
    return path


@pytest.mark.parametrize("name", ["x.tar", "x.tar.gz", "x.zip"])
def test_an_archive_converts_like_its_folder(convoy, source, out, tmp_path, name):
    for index in range(80):
        save(
            source
            / f"{'train' if index % 4 else 'test'}/{['żubr', '猫', 'a b'][index % 3]}/{index}.png"
        )
    for clutter in ["__MACOSX/train/猫/._1.png", "train/.DS_Store"]:
        (source / clutter).parent.mkdir(parents=True, exist_ok=True)
        (source / clutter).write_text("clutter")
    archive = pack(source, tmp_path / name)
    convoy("convert", source, "-o", "folder.h5", "--val-fraction", 0.2)
    result = convoy("convert", archive, "-o", out, "--val-fraction", 0.2, env={"LC_ALL": "C"})
    assert "warning" not in result.stderr
    assert contents(out) == contents(tmp_path / "folder.h5")

    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 3 + 77])
    assert name in convoy("convert", archive, "-o", "cut.h5", "--skip-bad", status=2).stderr
    assert not (tmp_path / "cut.h5").exists()


def test_an_archives_top_folder_does_not_change_the_split(convoy, source, out, tmp_path):
    for index in range(40):
        save(source / f"pets/{index % 2}/{index}.png")
    convoy("convert", source / "pets", "-o", "folder.h5", "--val-fraction", 0.5)
    convoy("convert", pack(source, tmp_path / "x.tar"), "-o", out, "--val-fraction", 0.5)
    assert contents(out)["val/images"] == contents(tmp_path / "folder.h5")["val/images"]


def test_links_in_a_tar_are_followed(convoy, source, out, tmp_path):
    save(source / "a/1.png")
    (source / "b").mkdir()
    (source / "b/soft.png").symlink_to("../a/1.png")
    (source / "b/hard.png").hardlink_to(source / "a/1.png")
    convoy("convert", source, "-o", "folder.h5")
    convoy("convert", pack(source, tmp_path / "x.tar"), "-o", out)
    assert contents(out) == contents(tmp_path / "folder.h5")
    assert contents(out)["train/labels"] == [0, 1, 1]


def test_cifars_batches(convoy, source, out, tmp_path):
    images, labels = noise(9, 3, 32, 32), np.arange(9, dtype=np.uint8) % 3
    rows = np.column_stack([labels, images.reshape(9, -1)])
    folder = source / "cifar-10-batches-bin"
    folder.mkdir()
    for name, part in zip(
        ["data_batch_1", "data_batch_2", "test_batch"], np.split(rows, 3), strict=True
    ):
        (folder / f"{name}.bin").write_bytes(part.tobytes())
    (folder / "batches.meta.txt").write_text("ship\nbird\ncat\n\n")
    log = convoy("convert", pack(source, tmp_path / "cifar.tar.gz"), "-o", out).stderr
    assert "data_batch_3.bin is missing" in log
    found = contents(out)
    assert found["classes"] == ["ship", "bird", "cat"]
    assert found["train/labels"] + found["test/labels"] == labels.tolist()
    assert np.array_equal(
        found["train/images"] + found["test/images"], images.transpose(0, 2, 3, 1)
    )

    (folder / "data_batch_2.bin").write_bytes(rows.tobytes()[:-1])
    message = convoy("convert", source, "-o", "cut.h5", status=2).stderr
    assert "data_batch_2.bin: it is truncated" in message


@pytest.mark.parametrize(
    ("stored", "read"),
    [("u1", "u1"), (">u2", "u2"), ("i8", "u1"), ("f2", "f4"), (">f8", "f4"), ("?", "f4")],
)
def test_npy_files_of_any_type(convoy, out, tmp_path, stored, read):
    images = noise(40, 3, 6, 5).astype(stored)
    np.save(tmp_path / "x.npy", images)
    np.save(tmp_path / "y.npy", np.eye(4)[np.arange(40) % 4])
    convoy("convert", "x.npy", "--labels", "y.npy", "-o", out)
    with h5py.File(out) as file:
        assert file["train/images"].dtype == read
        assert np.array_equal(file["train/images"], images.transpose(0, 2, 3, 1))
        assert np.array_equal(file["train/labels"], np.arange(40) % 4)


def test_a_late_negative_integer_keeps_all_values(convoy, out, tmp_path):
    images = noise(100, 5, 5).astype("i2")
    images[99, 0, 0] = -1000
    np.save(tmp_path / "x.npy", images)
    convoy("convert", "x.npy", "-o", out)
    assert np.array_equal(contents(out)["train/images"], images[..., None])


def test_an_npz_gives_splits_and_named_classes(convoy, out, tmp_path):
    train, test = noise(3, 5, 6), noise(2, 5, 6, seed=1)
    labels = {"y_train": ["żubr", "cat", "cat"], "y_test": ["cat", "żubr"]}
    np.savez_compressed(tmp_path / "x.npz", x_train=train, x_test=test, **labels)
    convoy("convert", "x.npz", "-o", out)
    assert contents(out) == {
        "classes": ["cat", "żubr"],
        "train/images": train[..., None].tolist(),
        "train/labels": [1, 0, 0],
        "test/images": test[..., None].tolist(),
        "test/labels": [0, 1],
    }


@pytest.mark.parametrize(
    ("arrays", "cause", "fix"),
    [
        ({"a": noise(4, 5, 5), "b": noise(4, 5, 5)}, "a (4x5x5), b (4x5x5)", "--inputs b"),
        ({"x": noise(4, 5, 5), "y": [0] * 4, "z": [1] * 4}, "y (4), z (4)", "--labels z"),
        ({"x": noise(4, 3, 8, 3)}, "which axis holds the channels", "--layout nchw"),
        ({"x": noise(2, 5, 5), "y": [0, -1]}, "row 1 of y.npy", "--labels none"),
        ({"x": np.array([0, np.nan]).repeat(25).reshape(2, 5, 5)}, "row 1 of x.npy", "--skip-bad"),
    ],
)
def test_doubtful_arrays_are_refused_with_a_fix(convoy, out, tmp_path, arrays, cause, fix):
    np.savez(tmp_path / "x.npz", **arrays)
    assert cause in convoy("convert", "x.npz", "-o", out, status=2).stderr
    convoy("convert", "x.npz", "-o", out, *fix.split())


@pytest.mark.parametrize("name", ["x.npz", "x.h5"])
def test_one_splits_labels_never_serve_another(convoy, out, tmp_path, name):
    arrays = {"x_train": noise(3, 5, 6), "x_test": noise(3, 5, 6, seed=1), "y_train": [2, 0, 1]}
    np.savez(tmp_path / "x.npz", **arrays)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.update(arrays)
    convoy("convert", name, "-o", out, "--labels", "y_train")
    assert contents(out)["train/labels"] == [2, 0, 1]
    assert "test/labels" not in contents(out)


def test_folders_give_arrays_their_splits(convoy, source, out):
    for split, labels in {"train": [0, 1], "test": [1, 1]}.items():
        (source / split).mkdir()
        np.save(source / split / "images.npy", noise(2, 5, 6, seed=len(split)))
        np.save(source / split / "labels.npy", labels)
    assert "warning" not in convoy("convert", source, "-o", out).stderr
    assert (contents(out)["train/labels"], contents(out)["test/labels"]) == ([0, 1], [1, 1])


def test_doubtful_label_arrays_are_named(convoy, out, tmp_path):
    np.savez(tmp_path / "x.npz", x=noise(3, 5, 6), age=[30, 40, 50], y=[0, 1])
    message = convoy("convert", "x.npz", "-o", out, "--labels", "y", status=2).stderr
    assert "has 2 rows, but" in message
    assert "taking age as the labels of x" in convoy("convert", "x.npz", "-o", out).stderr


def test_images_outside_an_hdf5_files_splits_are_reported(convoy, out, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.update({"train/images": noise(2, 5, 6), "train/y": [1, 0], "test/x": noise(2, 5, 6)})
    assert "in no split (1): /test/x" in convoy("convert", "x.h5", "-o", out).stderr
    assert contents(out)["train/labels"] == [1, 0]


def test_modelnet_matches_numpy(convoy, out, test_data):
    path = test_data / "volumes/modelnet10.npz"
    convoy("convert", path, "-o", out)
    with np.load(path) as arrays, h5py.File(out) as file:
        assert file["train/images"].shape == (3991, 30, 30, 30, 1)
        assert np.array_equal(file["test/images"][..., 0], arrays["X_test"])
        assert np.array_equal(file["train/labels"], arrays["y_train"])


def test_hdf5_is_rewritten_but_never_over_itself(convoy, out, tmp_path):
    images = noise(6, 3, 8, 9)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("pictures", data=images, compression="lzf")
        file["digits"] = [0, 1, 2, 0, 1, 2]
    convoy("convert", "x.h5", "-o", out)
    assert np.array_equal(contents(out)["train/images"], images.transpose(0, 2, 3, 1))
    assert contents(out)["train/labels"] == [0, 1, 2, 0, 1, 2]
    assert (
        "replace its source" in convoy("convert", "x.h5", "-o", "x.h5", "--force", status=2).stderr
    )


def test_cocos_captions_follow_their_images(convoy, out, test_data):
    photos = test_data / "photos"
    captions = photos / "coco-annotations/captions_train2017.json"
    command = ["convert", photos / "coco-train2017-50.tar", "-o", out, "--size", 64, "--captions"]
    instances = captions.with_name("instances_train2017.json")
    assert "captions_train2014.json" in convoy(*command, instances, status=2).stderr
    convoy(*command, captions)
    coco = json.loads(captions.read_text())
    expected = collections.defaultdict(list)
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    for note in coco["annotations"]:
        expected["train2017/" + names[note["image_id"]]].append(note["caption"].strip())
    found = contents(out)
    assert dict(zip(found["train2017/names"], found["train2017/captions"], strict=True)) == expected


def test_captions_and_images_without_each_other_are_named(convoy, source, out):
    for name in "abc":
        save(source / f"{name}.png")
    coco = {
        "annotations": [{"image_id": name[0], "caption": name} for name in ["b1", "a", "b2é", "d"]],
        "images": [{"id": name, "file_name": f"{name}.png"} for name in "abd"],
    }
    (source / "captions.json").write_text(json.dumps(coco), encoding="utf-8-sig")
    log = convoy("convert", source, "-o", out, "--captions", "captions.json").stderr
    assert contents(out)["train/captions"] == [["a", ""], ["b1", "b2é"], ["", ""]]
    assert "absent (1): d.png" in log
    assert f"no captions (1): {source}/c.png" in log


def read_tokens(path, *splits):
    with h5py.File(path) as file:
        vocabulary = np.array(texts(file["vocabulary"]))
        return [list(vocabulary[file[f"{split}/tokens"][:]]) for split in splits]


def test_characters_read_back_as_the_text(convoy, out, tmp_path):
    # More than 256 different ones, and one across the end of the first mebibyte.
    text = "".join(chr(0x4E00 + index % 300) for index in range(399_998)) + "\r\n"
    (tmp_path / "x.txt.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    convoy("convert", "x.txt.gz", "-o", out, "--val-fraction", 0.1, "--test-fraction", 0.05)
    parts = read_tokens(out, "train", "val", "test")
    assert [len(part) for part in parts] == [340_000, 40_000, 20_000]
    assert "".join("".join(part) for part in parts) == text


def test_words_share_one_limited_vocabulary(convoy, out, tmp_path):
    (tmp_path / "a.txt").write_text("the cat  sat\r\n\nthe\tcat")
    (tmp_path / "b.txt").write_text("the dog\n")
    splits = ["--split", "train=a.txt", "--split", "test=b.txt"]
    convoy("convert", *splits, "-o", out, "--tokens", "word", "--max-vocabulary", 4)
    assert [" ".join(part) for part in read_tokens(out, "train", "test")] == [
        "the cat <unk> <eos> <eos> the cat <eos>",
        "the <unk> <eos>",
    ]


def test_text_in_another_encoding_is_refused_by_line(convoy, out, tmp_path):
    (tmp_path / "x.txt").write_text("one\ncafé\n", encoding="latin1")
    assert "x.txt: line 2 is not UTF-8" in convoy("convert", "x.txt", "-o", out, status=2).stderr


def test_a_failed_download_is_not_taken_for_text(convoy, out, tmp_path):
    (tmp_path / "photos.zip").write_text("<html>Not found</html>")
    assert (
        "is not a folder, an archive" in convoy("convert", "photos.zip", "-o", out, status=2).stderr
    )


def test_a_build_without_a_library_names_it(convoy, source, out, tmp_path):
    save(source / "x.webp")
    (tmp_path / "bare/bin").mkdir(parents=True)
    convoy.binary = shutil.copy(convoy.binary, tmp_path / "bare/bin")
    message = convoy("convert", source, "-o", out, "--skip-bad", status=1).stderr
    assert "built without libwebp" in message
