"""Tables and arrays that give `convert` numbers to predict, or several labels for a row."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import contents, noise, save, texts
from support import write_arrays

NAN = np.nan


def assert_targets(path, kind, names, values, split="train"):
    with h5py.File(path) as file:
        targets = file[f"{split}/targets"]
        assert (targets.attrs["kind"], targets.dtype) == (kind, np.float32)
        assert texts(file["classes"]) == names
        assert "labels" not in file[split]
        assert_array_equal(targets[:], np.array(values, np.float32))


def test_named_columns_become_targets(convoy, source, out, write_table):
    write_table("age,note,mass", ["31,a,0.5", "45,b,NA", ",c,-1e3", "20,d,\u22122"])
    flags = ["--target-column", "mass", "--target-column", "Age"]
    result = convoy("convert", source, "-o", out, *flags)
    assert_targets(out, "values", ["mass", "age"], [[0.5, 31], [NAN, 45], [-1000, NAN], [-2, 20]])
    assert "1 of mass, 1 of age" in result.stderr
    assert "age: mean 32, std 10.23, from 20 to 45, 1 missing" in result.stdout
    targets = convoy.json("inspect", out)["splits"]["train"]["targets"]
    assert targets["kind"] == "values"
    assert_allclose(targets["columns"][0]["std"], np.std([0.5, -1000, -2]))


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ","), ("\t", ",")])
def test_a_column_of_fractions_needs_no_flag(convoy, source, out, write_table, delimiter, mark):
    write_table("target", [f"0{mark}5", f"12{mark}750", "3"], delimiter)
    convoy("convert", source, "-o", out)
    assert_targets(out, "values", ["target"], [[0.5], [12.75], [3]])


@pytest.mark.parametrize(
    ("cell", "delimiter", "fix"),
    [
        ("12 kg", ",", "without a unit"),
        ("12%", ",", "percent sign"),
        ('"1,200"', ",", "separators for thousands"),
        ("1.200,5", ";", "separators for thousands"),
        ("1,200", ";", "separator for thousands"),
        ("inf", ",", "float32"),
        ("high", ",", "write a number"),
    ],
)
def test_a_target_that_is_no_plain_number_is_refused_by_its_line(
    convoy, source, out, write_table, cell, delimiter, fix
):
    write_table("price", ["950", cell], delimiter)
    message = convoy.refusal("convert", source, "-o", out, "--target-column", "price")
    assert "labels.csv:3" in message or "line 3" in message
    assert fix in message


def test_a_code_for_missing_values_can_be_named(convoy, source, out, write_table):
    write_table("depth", ["4", "-999.0", ""])
    flags = ["--target-column", "depth", "--relabel=-999=missing", "--blank-label", "0"]
    convoy("convert", source, "-o", out, *flags)
    assert_targets(out, "values", ["depth"], [[4], [NAN], [0]])


def test_whole_numbers_stay_classes_with_a_hint(convoy, source, out, write_table):
    write_table("label", range(30, 42))
    assert "--target-column" in convoy("convert", source, "-o", out).stderr
    assert len(contents(out)["classes"]) == 12
    write_table("label", range(12))
    assert "--target-column" not in convoy("convert", source, "-o", out, "--force").stderr


@pytest.mark.parametrize(
    "cells",
    [
        ["rust", "scab", "rust|scab"],
        ["rust", "scab", "scab; rust"],
        ["rust", "scab", '"rust,scab"'],
        ["rust", "scab", "rust scab"],
        ["['rust']", "['scab']", "\"['rust', 'scab']\""],
        ["['rust']", "['scab']", "['rust' 'scab']"],
    ],
)
def test_a_cell_may_list_several_labels(convoy, source, out, write_table, cells):
    write_table("labels", cells)
    assert "rust: 2, scab: 2" in convoy("convert", source, "-o", out).stdout
    assert_targets(out, "labels", ["rust", "scab"], [[1, 0], [0, 1], [1, 1]])


def test_lists_may_be_asked_for_and_be_empty(convoy, source, out, write_table):
    write_table("tags", ["haze road", "clear water", ""])
    command = ["convert", source, "-o", out, "--force", "--multi-label"]
    assert "labels.csv:4 lists no label. Give --blank-label none" in convoy.refusal(*command)
    convoy(*command, "--blank-label", "missing", "--relabel", "clear=none")
    assert_targets(out, "labels", ["haze", "road", "water"], [[1, 1, 0], [0, 0, 1], [NAN] * 3])
    convoy(*command, "--blank-label", "none", "--relabel", "clear=haze")
    assert_targets(out, "labels", ["haze", "road", "water"], [[1, 1, 0], [1, 0, 1], [0, 0, 0]])


def test_numbered_labels_are_sorted_by_value(convoy, source, out, write_table):
    write_table("Target", ["16 0", "2", "2 16"])
    convoy("convert", source, "-o", out)
    assert_targets(out, "labels", ["0", "2", "16"], [[1, 0, 1], [0, 1, 0], [0, 1, 1]])


def test_a_listed_label_has_one_spelling(convoy, source, out, write_table):
    write_table("labels", ["rust|scab", "Rust"])
    assert "differ only in letter case" in convoy.refusal("convert", source, "-o", out)


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        (["0,1", "1,1"], [[0, 1], [1, 1]]),
        (["0,1", "1,0", "0,0"], [[0, 1], [1, 0], [0, 0]]),
        ([",1", "1,1"], [[0, 1], [1, 1]]),
    ],
)
def test_columns_with_several_ones_or_none_are_labels(
    convoy, source, out, write_table, rows, values
):
    write_table("cow,ant", rows)
    convoy("convert", source, "-o", out)
    assert_targets(out, "labels", ["cow", "ant"], values)


def test_blank_and_uncertain_cells_need_a_choice(convoy, source, out, write_table):
    write_table("age,edema,fracture", ["50,1.0,", "51,0.0,1.0", "52,-1.0,0.0", "53,,1.0"])
    command = ["convert", source, "-o", out, "--force", "--label-column", "edema..fracture"]
    message = convoy.refusal(*command)
    assert "labels.csv:2 has a blank cell in column 4 (fracture)" in message
    assert "--blank-label 0, 1 or missing" in message
    assert "labels.csv:4 has '-1'" in convoy.refusal(*command, "--blank-label", 0)
    convoy(*command, "--blank-label", 0, "--relabel=-1=0")
    assert_targets(out, "labels", ["edema", "fracture"], [[1, 0], [0, 1], [0, 0], [0, 1]])
    convoy(*command, "--blank-label", "missing", "--relabel=-1=1")
    assert_targets(out, "labels", ["edema", "fracture"], [[1, NAN], [0, 1], [1, 0], [NAN, 1]])


def test_the_tables_of_all_splits_are_judged_together(convoy, source, out):
    tables = {"train": "a,b\n1.png,1,1", "val": "b,a\n2.png,1,0", "test": "\n3.png"}
    for number, (split, text) in enumerate(tables.items(), 1):
        save(source / f"{number}.png")
        (source / f"{split}.csv").write_text(f"file,{text}\n")
    convoy("convert", source, "-o", out, "--label-column", "a,b")
    assert_targets(out, "labels", ["a", "b"], [[0, 1]], "val")
    assert "test/targets" not in contents(out)


@pytest.mark.parametrize("container", ["npz", "h5", "npy", "second h5"])
@pytest.mark.parametrize(
    ("y", "kind", "names"),
    [
        ([0.5, 2.25, NAN], "values", ["y"]),
        ([[1, 1], [0, 1], [0, 0]], "labels", ["y0", "y1"]),
    ],
)
def test_arrays_in_place_of_labels_become_targets(convoy, tmp_path, out, container, y, kind, names):
    x, y = noise(3, 5, 5), np.array(y)
    np.savez(tmp_path / "all.npz", X_train=x, y_train=y)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    with h5py.File(tmp_path / "all.h5", "w") as both, h5py.File(tmp_path / "y.h5", "w") as alone:
        both["X_train"], both["y_train"], alone["y"] = x, y, y
    sources = {
        "npz": ["all.npz"],
        "h5": ["all.h5"],
        "npy": ["x.npy", "--labels", "y.npy"],
        "second h5": ["x.npy", "--labels", "y.h5"],
    }
    convoy("convert", *sources[container], "-o", out)
    assert_targets(out, kind, names, y.reshape(3, -1))
    assert convoy.json("inspect", "all.h5")["splits"]["train"]["targets"]["kind"] == kind


def test_an_array_of_whole_numbers_can_be_named_as_targets(convoy, tmp_path, out):
    np.savez(tmp_path / "data.npz", x=noise(3, 5, 5), age=[31, 45, 20])
    convoy("convert", "data.npz", "-o", out, "--target-column", "age")
    assert_targets(out, "values", ["age"], [[31], [45], [20]])


def test_splits_get_like_values_in_shards_too(convoy, tmp_path, out):
    y = np.random.default_rng(0).lognormal(size=400)
    write_arrays(tmp_path / "in.h5", train={"images": noise(400, 9, 9), "targets": y})
    convoy("convert", "in.h5", "-o", "folds.h5", "--folds", 5)
    np.savez(tmp_path / "in.npz", x=noise(400, 9, 9), y=y)
    convoy("convert", "in.npz", "-o", out, "--folds", 5, "--max-shard-size", "36KiB")
    found = contents(tmp_path / "folds.h5")
    described = convoy.json("inspect", out)["splits"]
    for fold in range(5):
        values = np.array(found[f"fold{fold}/targets"])
        below = [(values < bound).mean() for bound in np.quantile(y, [0.25, 0.5, 0.75])]
        assert_allclose(below, [0.25, 0.5, 0.75], atol=0.02)
        assert described[f"fold{fold}"]["files"] > 1
        [column] = described[f"fold{fold}"]["targets"]["columns"]
        assert_allclose(column["mean"], values.mean(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_rare_labels_reach_each_split_and_groups_stay_whole(convoy, tmp_path, out, seed):
    y = np.zeros((200, 4), int)
    y[::2, 0] = y[[11, 51, 91], 1] = y[[20, 60, 100], 2] = y[7, 3] = 1
    np.savez(tmp_path / "in.npz", x=noise(200, 5, 5), y=y, groups=np.arange(200) // 2)
    flags = ["--val-fraction", 0.1, "--test-fraction", 0.1, "--seed", seed]
    convoy("convert", "in.npz", "-o", out, *flags)
    found = contents(out)
    for split, rows in {"train": 160, "val": 20, "test": 20}.items():
        has_label = np.any(found[f"{split}/targets"], axis=0)
        assert has_label.tolist() == [True, True, True, split == "train"]
        assert (len(found[f"{split}/groups"]), len(set(found[f"{split}/groups"]))) == (
            rows,
            rows // 2,
        )
