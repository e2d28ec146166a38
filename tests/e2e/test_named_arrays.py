"""convert --arrays: datasets whose arrays keep their names."""

import h5py
import numpy as np
import pytest


def arrays(rows=40):
    random = np.random.default_rng(0)
    return {
        "id": np.arange(rows),
        "field": np.asfortranarray(random.normal(size=(rows, 2, 3, 1, 2, 2))),
        "time": random.random(rows).astype(">f2"),
        "is_valid": random.random(rows) < 0.5,
        "pixels": random.integers(0, 256, (rows, 5), dtype=np.uint8),
    }


def stored(path, split):
    with h5py.File(path) as file:
        if "shards" not in file[split]:
            return {name: array[()] for name, array in file[split]["arrays"].items()}
        parts = [stored(path.parent / name.decode(), split) for name in file[split]["shards"]]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def test_rows_stay_together_with_their_values(convoy, tmp_path):
    source = arrays(3000)
    np.savez_compressed(tmp_path / "a.npz", **source, step=0.1)
    flags = ["convert", "a.npz", "--arrays", "--val-fraction", 0.25]
    plain = convoy.json(*flags, "-o", "a.h5")
    packed = convoy.json(*flags, "-o", "b.h5", "--compress", "--max-shard-size", "150KiB")
    assert packed["content_hash"] == plain["content_hash"]
    assert packed["splits"]["train"]["files"] > 1
    assert plain["splits"]["val"]["samples"] == 750
    assert plain["splits"]["val"]["arrays"] == {
        "field": {"shape": [2, 3, 1, 2, 2], "dtype": "float32"},
        "id": {"shape": [], "dtype": "int32"},
        "is_valid": {"shape": [], "dtype": "uint8"},
        "pixels": {"shape": [5], "dtype": "uint8"},
        "time": {"shape": [], "dtype": "float32"},
    }
    for file in ("a.h5", "b.h5"):
        splits = [stored(tmp_path / file, split) for split in ("train", "val")]
        assert sorted(np.concatenate([split["id"] for split in splits])) == list(range(3000))
        for split in splits:
            for name, values in split.items():
                assert np.array_equal(values, source[name][split["id"]].astype(values.dtype))
    assert "field (2x3x1x2x2 float32), id (one int32)" in convoy("inspect", "b.h5").stdout


def test_names_folders_and_flags_give_splits(convoy, tmp_path):
    np.savez(tmp_path / "named.npz", u=np.ones(4), u_test=np.zeros(2))
    for split, values in {"train": np.ones(4), "test": np.zeros(2)}.items():
        (tmp_path / "folder" / split).mkdir(parents=True)
        np.save(tmp_path / "folder" / split / "u.npy", values)
        np.savez(tmp_path / f"{len(values)}.npz", u=values)
    hashes = set()
    for source in (["named.npz"], ["folder"], ["4.npz", "--split", "test=2.npz"]):
        result = convoy.json("convert", *source, "--arrays", "-o", "a.h5", "--force")
        samples = {name: split["samples"] for name, split in result["splits"].items()}
        assert samples == {"train": 4, "test": 2}
        hashes.add(result["content_hash"])
    assert len(hashes) == 1


def test_folds_keep_groups_whole(convoy, tmp_path):
    np.savez(tmp_path / "a.npz", id=np.arange(40), patient=[f"p{row // 4}" for row in range(40)])
    convoy("convert", "a.npz", "--arrays", "-o", "a.h5", "--folds", 2)
    first, second = (set(stored(tmp_path / "a.h5", f"fold{k}")["id"] // 4) for k in range(2))
    assert len(first) == len(second) == 5
    assert not first & second


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        (np.ones(39), "odd.npy in a.npz has 39 rows"),
        (np.where(np.arange(40) == 7, np.nan, 0), "row 7 of odd.npy in a.npz has a value that is"),
        (np.full(40, 1e300), "infinite as float32"),
        (np.arange(40) + 2**24, "row 1 of odd.npy in a.npz has the integer 16777217"),
        (np.array([{}] * 40), "holds Python objects"),
        (np.ones(40, complex), "holds complex numbers"),
        (np.ones((40, 0)), "is empty"),
    ],
)
def test_bad_arrays_are_refused_until_they_are_dropped(convoy, tmp_path, bad, expected):
    np.savez(tmp_path / "a.npz", fine=np.ones(40), odd=bad)
    flags = ["convert", "a.npz", "--arrays", "-o", "a.h5"]
    assert expected in convoy.refusal(*flags)
    assert not (tmp_path / "a.h5").exists()
    result = convoy.json(*flags, "--drop-array", "odd")
    assert list(result["splits"]["train"]["arrays"]) == ["fine"]


def test_what_needs_images_says_so(convoy, job, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays())
    flags = ["convert", "a.npz", "--arrays", "-o", "a.h5"]
    assert "takes no --size" in convoy.refusal(*flags, "--size", 8)
    convoy(*flags)
    assert "--grid needs images" in convoy.refusal("inspect", "a.h5", "--grid", "a.png")
    assert 'only the task "module"' in convoy.refusal("plan", job, "--set", "data.train=a.h5")
