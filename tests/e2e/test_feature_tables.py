"""Tables and arrays of features, from `convert` to `predict`."""

import csv

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import contents, noise
from support import ROOT, read_safetensors, sets, write_arrays

NAN = np.nan
CLEAN = """id,age,mass,colour,price
a1,31,0.5,red,10.5
a2,45,,blue,20
a3,1000,2.25,red,NA
a4,20,-1,,40
"""
FEATURES = [[31, 0.5, 0, 1], [45, NAN, 1, 0], [1000, 2.25, 0, 1], [20, -1, 0, 0]]
PRICE = ["--target-column", "price"]


@pytest.fixture
def table(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return name

    return write


def features_of(convoy, path):
    return [column["name"] for column in convoy.json("inspect", path)["preprocessing"]["features"]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeffPrices\n\n" + CLEAN.replace("price\n", "price\n,years,kg,,EUR\n") + ",,,,\n",
        CLEAN.removeprefix("id,"),
    ],
    ids=["clean", "decimal commas", "tabs", "title and units", "R"],
)
def test_a_table_gives_features_and_targets(convoy, table, out, text):
    result = convoy("convert", table(text), "-o", out, *PRICE)
    assert "4 (age, mass, colour=blue, colour=red)" in result.stdout
    found = contents(out)
    assert_array_equal(found["train/images"], FEATURES)
    assert_array_equal(found["train/targets"], [[10.5], [20], [NAN], [40]])
    assert found["train/names"] == ["a1", "a2", "a3", "a4"]
    split = convoy.json("inspect", out)["splits"]["train"]
    assert_allclose(split["mean"], np.nanmean(FEATURES, axis=0))
    assert_allclose(split["std"], np.nanstd(FEATURES, axis=0))


def test_ids_groups_and_splits_are_no_features(convoy, table, out):
    rows = [
        f"{n},{n + 7},{n % 3},{n // 2},{'train' if n < 8 else 'val'},{n % 2},{n * n},{'ab'[n % 2]}"
        for n in range(10)
    ]
    name = table("\n".join([",count,store_id,patient,set,fold,x,label", *rows]))
    assert "3 (store_id), 6 (fold), which look like" in convoy("convert", name, "-o", out).stderr
    assert features_of(convoy, out) == ["x"]
    assert contents(out)["val/labels"] == [0, 1]
    flags = ["--force", "--feature-columns", "count..patient,x", "--drop-column", "patient"]
    convoy("convert", name, "-o", out, *flags)
    assert features_of(convoy, out) == ["count", "store_id", "x"]


def test_a_table_without_headings_keeps_its_first_row(convoy, table, out):
    name = table("5.1 3 setosa\n7.0 4 virginica\n", "iris.data")
    convoy("convert", name, "-o", out, "--label-column", 3)
    assert contents(out)["train/images"] == [[np.float32(5.1), 3], [7, 4]]
    assert convoy.json("convert", name, "-o", out, "--force")["splits"]["train"]["tokens"] == 29


def test_a_test_table_takes_the_training_tables_columns(convoy, table, out):
    test = table("colour,extra,mass,age\ngreen,x,1,2\nred,y,3,4\n", "test.csv")
    result = convoy("convert", table(CLEAN), "--split", f"test={test}", "-o", out, *PRICE)
    assert "the training rows lack, which count as missing: green" in result.stderr
    found = contents(out)
    assert found["test/images"] == [[2, 1, 0, 0], [4, 3, 0, 1]]
    assert found["test/names"] == ["test.csv:2", "test.csv:3"]
    assert "test/targets" not in found


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (CLEAN, [], "say which of its columns to predict"),
        (CLEAN.replace("0.5,red", "5 kg,red"), PRICE, "t.csv:2: column 3 (mass) has '5 kg'"),
        (CLEAN.replace("2.25,red", "2.25,Red"), PRICE, "line 4 has 'Red'"),
        (CLEAN.replace("2.25", "2,25"), PRICE, "line 4 has 6 cells"),
        (CLEAN + "Total,1096,1.75,,70.5\n", PRICE, "line 6 has 'Total'"),
        (CLEAN, [*PRICE, "--feature-columns", "age..price"], "which is to be predicted"),
        (CLEAN, [*PRICE, "--z-score"], "are for images"),
        ("note,price\n" + "".join(f"n{i},1.5\n" for i in range(9)), PRICE, "--drop-column 1"),
        ("label,pixel0,pixel1\n1,0,10\n", ["--label-column", "label"], "seems to hold pixels"),
    ],
)
def test_a_doubtful_table_is_refused(convoy, table, out, text, flags, cause):
    assert cause in convoy.refusal("convert", table(text), "-o", out, *flags)


def test_rows_of_discrete_features_are_split_like_any(convoy, table, out):
    name = table("x,label\n" + "0,a\n1,b\n" * 20)
    result = convoy.json("convert", name, "-o", out, "--val-fraction", 0.25)
    assert result["splits"]["val"]["class_counts"] == [5, 5]


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_integer_features_keep_their_numbers(convoy, tmp_path, out, dtype):
    train, test = noise(8, 5).astype(dtype) % 2, noise(4, 5).astype(dtype)
    arrays = {"X_train": train, "y_train": np.arange(8) % 2, "X_test": test, "y_test": [0, 1, 0, 1]}
    np.savez(tmp_path / "in.npz", **arrays)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update(arrays)
    for source in ("in.npz", "in.h5"):
        result = convoy.json("convert", source, "-o", out, "--force")
        assert result["splits"]["train"]["dtype"] == "float32"
        found = contents(out)
        assert (found["train/images"], found["test/images"]) == (train.tolist(), test.tolist())
        assert found["test/labels"] == [0, 1, 0, 1]


def predictions_in(path):
    with path.open() as file:
        return {row[0]: float(row[1]) for row in list(csv.reader(file))[1:]}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_predictions_are_the_networks_on_normalised_features(
    convoy, request, table, tmp_path, device
):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    convoy("convert", table(CLEAN.replace("NA", "30")), "-o", "t.h5", *PRICE)
    mean, std = [270, 0.5, 0.25, 0.5], [400, 1.5, 0.5, 0.5]
    (tmp_path / "job.toml").write_text(f"""
        data = {{ train = "t.h5", mean = {mean}, std = {std}, augment.noise.std = 0.1 }}
        task.type = "regress"
        networks.model.layers = [{{ type = "dense", units = 1, name = "head" }}]
        optimizer = {{ type = "sgd", lr = 0.1 }}
        train = {{ steps = 3, batch = 4 }}
    """)
    convoy.train("job.toml", "run", device=device, env=env)
    convoy("export", "run", "-o", "model.safetensors")
    weights = read_safetensors(tmp_path / "model.safetensors")
    assert sorted(weights) == ["head.bias", "head.weight"]
    normalised = np.nan_to_num((np.array(FEATURES) - mean) / std)
    expected = normalised @ weights["head.weight"][0] + weights["head.bias"]

    (tmp_path / "t.h5").unlink()
    reordered = "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines())
    np.save(tmp_path / "x.npy", np.array(FEATURES))
    for name, first in ((table(reordered, "new.csv"), "a1"), ("x.npy", "row 0 of x.npy")):
        convoy("predict", "run", name, "-o", "p.csv", "--force", "--device", device, env=env)
        found = predictions_in(tmp_path / "p.csv")
        assert next(iter(found)) == first
        assert_allclose(list(found.values()), expected, rtol=1e-5)
    lacking = table("age,price\n1,2\n", "lacking.csv")
    assert "the training table has: mass, colour" in convoy.refusal("predict", "run", lacking)
    np.save(tmp_path / "x.npy", np.zeros((2, 3)))
    assert "rows of 4 features" in convoy.refusal("predict", "run", "x.npy")


def test_features_in_another_order_are_not_evaluated(convoy, table):
    for name, order in {"a.h5": "age,mass", "b.h5": "mass,age"}.items():
        convoy("convert", table(CLEAN), "-o", name, *PRICE, "--feature-columns", order)
    flags = sets("data.train=a.h5", "data.eval=b.h5", "train.batch=2")
    assert "feature 1 of b.h5" in convoy.refusal("plan", ROOT / "jobs/table.toml", *flags)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["data.augment.flip=true"], "'flip' needs images, but the data holds rows of 5 features"),
        (["data.mean=[1,2]"], "the data has 5 features"),
        (["task={type='autoencoder'}"], "as the template table does"),
    ],
)
def test_what_needs_images_is_refused(convoy, tmp_path, settings, cause):
    write_arrays(tmp_path / "t.h5", train={"features": noise(8, 5), "targets": np.arange(8.0)})
    flags = sets("data.train=t.h5", "data.eval=t.h5", "train.batch=2", *settings)
    assert cause in convoy.refusal("plan", ROOT / "jobs/table.toml", *flags)


def test_the_template_learns_features_of_unlike_scales(convoy, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3))
    y = 100_000 + 100 * (x[:, 0] - x[:, 1] * x[:, 2])
    x = x * [1e-3, 1, 500] + [0, 2000, 0]
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update(X_train=x[:320], y_train=y[:320], X_val=x[320:], y_val=y[320:])
    convoy("new", "table", "--data", "t.h5", "-o", "job.toml", "--device", "cpu")
    assert convoy.train("job.toml", "run")["eval"]["r2"] > 0.9
    for template in ("fashion", "signal", "unet"):
        message = convoy.refusal("new", template, "--data", "t.h5")
        assert "it holds rows of 3 features; use the template table" in message
