"""Label tables as people save them, and splits by fraction, fold and group."""

import collections

import pytest
from pictures import classes_by_file, contents, save

LABELS = {"001.png": "cat", "002.png": "żubr", "Été 3.png": "big, red", "004.png": "cat"}
CLEAN = 'file,label\n001.png,cat\n002.png,żubr\nÉté 3.png,"big, red"\n004.png,cat\n'
BODY = CLEAN.removeprefix("file,label\n")


def rows(pattern):
    return "".join(pattern.format(*row, number) + "\n" for number, row in enumerate(LABELS.items()))


@pytest.fixture
def table(source):
    for name in LABELS:
        save(source / name)
    return source / "labels.csv"


SAVED = {
    "clean": CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": ("file\tlabel\n" + rows("{0}\t{1}")).encode("utf-16"),
    "semicolons": "sep=;\nFILE;Label\n" + rows("{0};{1}"),
    "title and blank rows": "My pets 2024,\n,\n\n" + CLEAN.replace("\n", "\n,\n") + "\n\n",
    "no headings": BODY,
    "title without headings": "My pets\n" + BODY,
    "no last line end": CLEAN.strip(),
    "joined twice": CLEAN + CLEAN,
    "label first, padded": "Tier , Bild\n" + rows(' "{1}" , {0} '),
    "more columns": ",Notes,Class,Image\n" + rows('{2},"a ""b""\nc","{1}",{0}'),
    "other letter case": CLEAN.replace(".png", ".PNG"),
    "ids as numbers": CLEAN.replace(".png", "").replace("00", ""),
    "R's row names": '"file","label"\n' + rows('"{2}","{0}","{1}"'),
    "Windows paths": rows('C:\\pets\\{0},"{1}"'),
}


@pytest.mark.parametrize("form", SAVED)
def test_any_way_of_saving_gives_the_clean_result(convoy, source, out, table, form):
    text = SAVED[form]
    table.write_bytes(text if isinstance(text, bytes) else text.encode())
    assert "warning" not in convoy("convert", source, "-o", out).stderr
    assert classes_by_file(out) == LABELS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("004.png,cat", "004.png,Cat"), "csv:5: the labels 'cat' and 'Cat' differ"),
        (CLEAN + "001.png,dog\n", "labels.csv:2 and source/labels.csv:6 disagree"),
        (CLEAN.replace('"big, red"', "big, red"), "line 4 has 3 cells, but the table has 2 col"),
        (CLEAN.replace('red"', "red"), "a quote on line 4 is never closed"),
        (CLEAN.replace("żubr", ""), "labels.csv:3 gives it no label"),
        (CLEAN.replace("żubr", "NA"), "labels.csv:3 gives it no label"),
        (CLEAN.replace("żubr", "1").replace("cat", "01"), "'01' and '1' differ only in"),
        (
            "file,label,use\n" + rows('{0},"{1}",train').replace('żubr",train', 'żubr",tset'),
            "line 3 has 'tset' in column 3 (use), which holds splits",
        ),
        (CLEAN.replace("004.png,cat\n", ""), "004.png: no row of the label table names it"),
        ("000.png,dog\n" + BODY, "labels.csv:1: there is no image '000.png'"),
        ("file;age;kind\n" + rows("{0};{2};{1}"), "2 (age), 3 (kind); choose with --label-column"),
        ("a,b\nc,d\n", "none of its columns names the images"),
        ("PK\3\4", "save it as CSV"),
    ],
)
def test_a_doubtful_table_is_refused_by_line_or_column(convoy, out, table, text, cause):
    table.write_text(text)
    flags = ["--labels", "source/labels.csv"]
    assert cause in convoy("convert", "source", "-o", out, *flags, status=2).stderr


@pytest.mark.parametrize("column", ["KIND", "3"])
def test_a_column_can_be_chosen(convoy, source, out, table, column):
    table.write_text("file;age;kind\n" + rows("{0};{2};{1}"))
    convoy("convert", source, "-o", out, "--label-column", column)
    assert classes_by_file(out) == LABELS


def test_rows_and_images_without_each_other_can_be_skipped(convoy, source, out, table):
    table.write_text("001.png,10.0\n002.png,9.00\n004.png,\n005.png,1.0\n")
    skipped = convoy.json("convert", source, "-o", out, "--skip-bad")["skipped"]
    assert len(skipped) == 3
    assert all(name in "".join(skipped) for name in ["004.png", "005.png", "Été 3.png"])
    assert classes_by_file(out) == {"001.png": "10", "002.png": "09"}


def test_tables_among_images_are_used_only_where_that_is_clear(convoy, source, out, table):
    command = ["convert", source, "-o", out, "--force"]
    table.write_text(CLEAN)
    (source / "sample_submission.csv").write_text(rows("{0},0"))
    (source / "costs.csv").write_text("hay,3\n")
    assert "(2): costs.csv, sample_submission.csv" in convoy(*command).stderr
    assert classes_by_file(out) == LABELS
    (source / "old.tsv").write_text(rows("{0}\tdog"))
    assert "labels.csv, old.tsv; choose with --labels" in convoy(*command, status=2).stderr
    convoy(*command, "--labels", "old.tsv")
    assert contents(out)["classes"] == ["dog"]
    convoy(*command, "--labels", "none")
    assert set(contents(out)) == {"train/images", "train/names"}


def test_a_name_in_two_folders_needs_its_folder_or_its_split(convoy, source, out):
    for name in ["train/1.png", "test/1.png"]:
        save(source / name)
    (source / "labels.csv").write_text("1.png,cat\n")
    assert "'1.png' could be" in convoy("convert", source, "-o", out, status=2).stderr
    (source / "labels.csv").rename(source / "train.csv")
    convoy("convert", source, "-o", out)
    assert classes_by_file(out) == {"train/1.png": "cat"}
    assert "test/labels" not in contents(out)


@pytest.mark.parametrize(
    "tables",
    [
        {"all.csv": "file,use,kind\na.png,Train,x\nb.png,Test,y\nc.png,Train,y\n"},
        {"train.txt": "a.png x\nc.png   y\n", "test.txt": "b.png y\n"},
    ],
)
def test_tables_can_give_splits(convoy, source, out, tables):
    for name in "abc":
        save(source / f"{name}.png")
    for name, text in tables.items():
        (source / name).write_text(text)
    convoy("convert", source, "-o", out, *[f"--labels={name}" for name in tables])
    assert classes_by_file(out) == {"a.png": "x", "c.png": "y"}
    assert classes_by_file(out, "test") == {"b.png": "y"}


def test_headed_ids_outweigh_row_numbers(convoy, source, out):
    for number in range(4):
        save(source / f"{number}.png")
    (source / "labels.csv").write_text(",id,label\n0,3,d\n1,2,c\n2,1,b\n3,9,x\n")
    convoy("convert", source, "-o", out, "--skip-bad")
    assert classes_by_file(out) == {"1.png": "b", "2.png": "c", "3.png": "d"}


@pytest.mark.parametrize("test_table", ["file,age\nc.png,70\n", "file,age,label\nc.png,70,\n"])
def test_a_competitions_test_table_gives_no_labels(convoy, source, out, test_table):
    for name in "abc":
        save(source / f"{name}.png")
    (source / "train.csv").write_text("file,age,label\na.png,30,x\nb.png,40,y\n")
    (source / "test.csv").write_text(test_table)
    convoy("convert", source, "-o", out)
    found = contents(out)
    assert (found["classes"], found["test/names"]) == (["x", "y"], ["c.png"])
    assert "test/labels" not in found


def test_tiny_imagenets_table_is_read_in_its_archive(convoy, out, test_data):
    archive = test_data / "photos/tiny-imagenet-val-64x64.tar.gz"
    flags = ["--labels", "val_annotations.txt", "--label-column", 2]
    splits = convoy.json("convert", archive, "-o", out, *flags)["splits"]
    assert splits["val"]["class_counts"] == [50] * 200
    assert splits["val"]["shape"] == [64, 64, 3]


def test_fractions_hold_for_each_class_and_follow_the_seed(convoy, source, out):
    for label, count in enumerate([100, 50, 10]):
        for index in range(count):
            save(source / f"{label}/{index}.png")

    def split_with(*flags):
        convoy("convert", source, "-o", out, "--force", "--test-fraction", 0.1, *flags)
        return contents(out)

    found = split_with("--val-fraction", 0.2)
    for split, counts in {"train": [70, 35, 7], "val": [20, 10, 2], "test": [10, 5, 1]}.items():
        assert collections.Counter(found[f"{split}/labels"]) == dict(enumerate(counts))
    assert len({*found["train/names"], *found["val/names"], *found["test/names"]}) == 160
    assert split_with("--folds", 3)["test/names"] == found["test/names"]
    assert split_with("--seed", 1)["test/names"] != found["test/names"]


def test_folds_keep_patients_whole_and_classes_even(convoy, source, out):
    lines = ["scan,Patient ID,finding"]
    for patient in range(40):
        for scan in range(1 + patient % 3):
            save(source / f"p{patient}/{scan}.png")
            lines.append(f"p{patient}/{scan}.png,P{patient},{'ill' if patient % 4 else 'well'}")
    (source / "scans.csv").write_text("\n".join(lines))
    command = ["convert", source, "-o", out, "--force", "--labels", "scans.csv", "--folds", 4]
    assert "the groups in 2 (Patient ID)" in convoy(*command).stderr
    found = contents(out)
    assert found["classes"] == ["ill", "well"]
    patients = [set(found[f"fold{fold}/groups"]) for fold in range(4)]
    assert sum(map(len, patients)) == len(set.union(*patients)) == 40
    for fold in range(4):
        assert {name.split("/")[0].upper() for name in found[f"fold{fold}/names"]} == patients[fold]
        counts = collections.Counter(found[f"fold{fold}/labels"])
        assert abs(counts[0] - 60 / 4) <= 3
        assert abs(counts[1] - 19 / 4) <= 3
