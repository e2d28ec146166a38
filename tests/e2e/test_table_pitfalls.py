"""Tables whose rows or columns are easily taken for something else."""

import csv
import tomllib

import numpy as np
import pytest
from pictures import contents
from support import write_arrays

LABEL = ["--label-column", "y"]


def convert(convoy, heading, rows, *flags, **options):
    """Writes t.csv, and converts it to t.h5."""
    write_table(convoy.folder / "t.csv", heading, rows)
    return convoy("convert", "t.csv", "-o", "t.h5", "--force", *flags, **options)


def write_table(path, heading, rows):
    path.write_text("\n".join([heading, *(",".join(map(str, row)) for row in rows)]))


def shared_values(convoy, column=0):
    """The values of a feature that are in both `train` and `val`."""
    found = contents(convoy.folder / "t.h5")
    train, val = ({row[column] for row in found[f"{split}/images"]} for split in ("train", "val"))
    return train & val


def features(convoy):
    return convoy.json("inspect", "t.h5")["preprocessing"]["features"]


def test_copies_stay_together_even_if_they_are_most_rows(convoy):
    rows = [(n / 4, "ab"[n % 2]) for n in range(60)] * 3
    rows[0] = (0, "b")
    result = convert(convoy, "x,y", rows, *LABEL, "--val-fraction", 0.3)
    assert "120 duplicates among the rows" in result.stderr
    assert shared_values(convoy) == set()


def test_rows_that_repeat_by_nature_are_split_and_reported(convoy):
    rows = [(n / 4, label) for n in range(60) for label in "aab"]
    result = convert(convoy, "x,y", rows, *LABEL, "--val-fraction", 0.3)
    assert "rows in val are identical to one in train" in result.stderr
    assert shared_values(convoy) != set()


def test_patients_stay_together_when_they_name_the_rows(convoy):
    rows = [(f"p{n // 4}", n // 4, n / 8, "ab"[n % 2]) for n in range(80)]
    flags = ["--id-column", "patient_id", "--val-fraction", 0.3]
    convert(convoy, "patient_id,own,x,y", rows, *LABEL, *flags)
    assert shared_values(convoy) == set()


def test_a_flag_rescues_a_column_that_looks_like_splits(convoy, tmp_path):
    rows = [(n / 4, "train" if n % 3 else "bus", "ab"[n % 2]) for n in range(12)]
    assert "--drop-column" in convert(convoy, "x,travel,y", rows, *LABEL, status=2).stderr
    write_table(tmp_path / "test.csv", "travel,x", [("train", 0.1), ("train", 0.2)])
    flags = [*LABEL, "--split", "test=test.csv"]
    convert(convoy, "x,travel,y", rows, *flags, "--drop-column", "travel")
    assert [column["name"] for column in features(convoy)] == ["x"]
    convert(convoy, "x,travel,y", rows, *flags, "--feature-columns", "x,travel")
    assert features(convoy)[1]["categories"] == ["bus", "train"]


def test_a_few_mixed_codes_are_categories(convoy):
    codes, terms = ["0", "1", "2", "3+"], ["36 months", "60 months"]
    rows = [(codes[n % 4], terms[n % 2], n / 4, "ab"[n % 2]) for n in range(12)]
    convert(convoy, "children,term,x,y", rows, *LABEL)
    assert [column.get("categories") for column in features(convoy)] == [codes, terms, None]
    rows = [(f"{n} months", "ab"[n % 2]) for n in range(40)]
    assert "--drop-column" in convert(convoy, "term,y", rows, *LABEL, status=2).stderr


def test_whole_numbers_head_a_table_without_targets(convoy, tmp_path):
    rows = [(f"s{n}", n / 4, n / 8, n / 2, n + 0.5) for n in range(16)]
    write_table(tmp_path / "new.csv", "sample,400,402,404", [("a", 9, 8, 7.5), ("b", 6, 5, 4.5)])
    flags = ["--target-column", "fat", "--split", "test=new.csv"]
    convert(convoy, "sample,400,402,404,fat", rows, *flags)
    assert contents(tmp_path / "t.h5")["test/images"] == [[9, 8, 7.5], [6, 5, 4.5]]
    described = convoy("inspect", "t.h5").stdout
    assert "target names    1 (fat)" in described
    assert "classes" not in described

    convoy("new", "table", "--data", "t.h5", "-o", "job.toml", "--device", "cpu")
    convoy.train("job.toml", "run", "train.epochs=1")
    convoy("predict", "run", "new.csv", "-o", "p.csv", "--device", "cpu")
    with (tmp_path / "p.csv").open() as file:
        assert [row[0] for row in csv.reader(file)][1:] == ["a", "b"]


def test_weights_for_other_features_are_refused(convoy):
    rows = [(n / 4, n / 8, n + 0.5) for n in range(16)]
    convert(convoy, "age,mass,price", rows, "--target-column", "price")
    convoy("new", "table", "--data", "t.h5", "-o", "job.toml", "--device", "cpu")
    convoy.train("job.toml", "run", "train.epochs=1")
    again = ["new", "table", "--data", "t.h5", "--init", "run", "--device", "cpu"]
    convert(convoy, "age,mass,rent", rows, "--target-column", "rent")
    assert "init = false" in convoy(*again).stdout
    convert(convoy, "age,height,rent", rows, "--target-column", "rent")
    assert "feature 2 of the weights' data is mass" in convoy(*again, status=2).stderr


@pytest.mark.parametrize("standardize", ["true", "false"])
def test_a_head_is_kept_only_if_it_was_standardised(convoy, standardize):
    convert(convoy, "x,y", [(n / 4, n / 16) for n in range(16)], "--target-column", "y")
    convoy("new", "table", "--data", "t.h5", "-o", "job.toml", "--device", "cpu")
    convoy.train("job.toml", "run", "train.epochs=1", f"task.standardize={standardize}")
    job = convoy("new", "table", "--data", "t.h5", "--init", "run", "--device", "cpu").stdout
    assert ("init = false" in job) == (standardize == "false")


def test_a_rare_feature_is_normalised_under_folds(convoy, tmp_path):
    rows = 10_000
    x = np.zeros((rows, 9), np.float32)
    x[:, 8] = np.arange(rows)
    x[np.arange(8) * 1001, np.arange(8)] = 1e6
    folds = {"fold0": x[:8] * 0, "fold1": x}
    write_arrays(
        tmp_path / "t.h5",
        **{name: {"images": one, "targets": one[:, 8] + 0.5} for name, one in folds.items()},
    )
    job = tomllib.loads(convoy("new", "table", "--data", "t.h5", "--device", "cpu").stdout)
    assert job["data"]["std"] == pytest.approx(x.std(axis=0), rel=0.01)
