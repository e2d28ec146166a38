"""Labels that are one-hot, blank, packed or in file names, and labels that are no classes."""

import gzip
import json
import zipfile

import pytest
from pictures import classes_by_file, contents, noise, save


def labels_in(path):
    return list(classes_by_file(path).values())


@pytest.mark.parametrize(
    ("on", "off"), [("1.0", "0.0"), ("1", ""), ("True", "False"), ("1E0", "0E0")]
)
def test_one_hot_columns_are_the_classes(convoy, source, out, write_table, on, off):
    rows = [",".join(on if at == hot else off for at in range(3)) for hot in [1, 0, 2]]
    write_table("cow,ant,bee", rows)
    assert "one-hot labels in 2 (cow), 3 (ant)" in convoy("convert", source, "-o", out).stderr
    assert contents(out)["classes"] == ["ant", "bee", "cow"]
    assert labels_in(out) == ["ant", "cow", "bee"]


def test_one_hot_columns_among_others_can_be_chosen(convoy, source, out, write_table):
    write_table("age,ant,bee", ["30,0,1", "40,1,0", "50,0,0"])
    assert "one-hot columns as A,B,C" in convoy.refusal("convert", source, "-o", out)
    command = ["convert", source, "-o", out, "--label-column"]
    assert "line 2 has '30', not 0 or 1, in column 2" in convoy.refusal(*command, "age,ant")
    convoy(*command, "ant,bee", "--blank-label", "neither")
    assert labels_in(out) == ["bee", "ant", "neither"]


def test_a_row_of_units_does_not_name_the_classes(convoy, source, out, write_table):
    write_table("ant,bee\n-,-,-", ["0,1", "1,0"])
    convoy("convert", source, "-o", out)
    assert labels_in(out) == ["bee", "ant"]


def test_unseen_characters_and_formula_errors_make_no_classes(convoy, source, out, write_table):
    write_table("label", ["cat", "cat\xa0", "\u200bcat", "#REF!"])
    assert "labels.csv:5 gives it no label" in convoy.refusal("convert", source, "-o", out)
    convoy("convert", source, "-o", out, "--skip-bad")
    assert contents(out)["classes"] == ["cat"]


def test_patients_stay_on_one_side_unasked(convoy, source, out, write_table):
    rows = [f"P{number // 4},{'ab'[number % 2]}" for number in range(24)]
    command = ["convert", source, "-o", out, "--force", "--val-fraction", 0.5]

    def sides(*flags):
        convoy(*command, *flags)
        names = [contents(out)[f"{split}/names"] for split in ["train", "val"]]
        return [{int(name[1:3]) // 4 for name in each} for each in names]

    write_table("patient_id,label", rows)
    assert not set.intersection(*sides())
    assert set.intersection(*sides("--group-column", "none"))
    write_table("group,label", rows)
    assert "give --group-column 2, and if not" in convoy.refusal(*command)
    assert not set.intersection(*sides("--group-column", 2))


def test_uncertain_and_blank_labels_can_all_be_kept(convoy, source, out, write_table):
    write_table("edema,fracture", ["1.0,", "0.0,1.0", "-1.0,0.0", ",1.0"])
    command = ["convert", source, "-o", out, "--force", "--label-column", "edema"]
    assert "--blank-label" in convoy.refusal(*command)
    [skipped] = convoy.json(*command, "--skip-bad")["skipped"]
    assert "i03.png" in skipped
    assert labels_in(out) == ["1", "0", "-1"]
    convoy(*command, "--blank-label", 0, "--relabel", "-1=0")
    assert contents(out)["classes"] == ["0", "1"]
    assert labels_in(out) == ["1", "0", "0", "0"]
    assert "'-2', which no image has" in convoy.refusal(*command, "--skip-bad", "--relabel=-2=0")


def test_whole_numbers_are_classes_however_they_are_written(convoy, source, out, write_table):
    write_table("label", ["1.000000000000000000e+00", "2,0", "-0.0", "2"], ";")
    convoy("convert", source, "-o", out)
    assert labels_in(out) == ["1", "2", "0", "2"]


@pytest.mark.parametrize(
    "labels",
    [
        ["12.5%", "30.5%", "unknown"],
        ["12.5 kg", "3 kg"],
        ["$1,200.50", "$30"],
        ["1,200,000", "30"],
        ["1", "2", "1,2"],
        ["[0, 1, 0]", "[1, 1, 0]"],
    ],
)
def test_unclear_measurements_and_lists_are_no_classes(convoy, source, out, write_table, labels):
    write_table("target", labels, "\t")
    message = convoy.refusal("convert", source, "-o", out)
    assert "labels.csv:" in message
    assert "--as-classes" in message
    convoy("convert", source, "-o", out, "--as-classes")
    assert labels_in(out) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["baseball", "bat", "baseball bat", "hot dog", "dog", "teddy bear"],
        ["tench, Tinca tinca", "maillot", "maillot, tank suit", "goldfish, Carassius auratus"],
        ["apple", "pear", "plum", "rotten apple", "rotten pear", "rotten plum", "not apple"],
        [f"{rank} of {suit}" for rank in ["ace", "two", "king"] for suit in ["hearts", "clubs"]],
        ["1.1 stop", "1.2 give way", "2.1 no entry"],
        ["T-shirt/top", "salt & pepper", "C++", "3+4", "4+3", "v1.5", "|", ";"],
    ],
)
def test_ordinary_names_are_classes(convoy, source, out, write_table, labels):
    write_table("label", labels, "\t")
    convoy("convert", source, "-o", out)
    assert labels_in(out) == labels


def test_whole_numbers_are_measurements_by_their_heading(convoy, source, out, write_table):
    command = ["convert", source, "-o", out, "--force"]
    write_table("Age (years)", ["31", "45.0"])
    assert "column 2 (Age (years)) looks like a measurement" in convoy.refusal(*command)
    convoy(*command, "--as-classes")
    write_table("age_group", ["1", "2"])
    convoy(*command)
    assert labels_in(out) == ["1", "2"]


def test_labels_come_from_file_names_as_the_message_says(convoy, source, out):
    names = ["cat.0.png", "cat (1).png", "great_dane_12.png", "great_dane3.png"]
    for name in [*(f"train/{name}" for name in names), "test/1.png"]:
        save(source / name)
    command = ["convert", source, "-o", out, "--force"]
    assert "--label-from-name" in convoy(*command).stderr
    convoy(*command, "--label-from-name")
    assert labels_in(out) == ["cat", "cat", "great_dane", "great_dane"]
    assert "test/labels" not in contents(out)
    save(source / "train/7.png")
    assert "7.png: its name has no label" in convoy.refusal(*command, "--label-from-name")


def test_a_pattern_finds_the_label_anywhere_in_a_name(convoy, source, out):
    for name in ["25_10_a.png", "31_2_b.png"]:
        save(source / name)
    command = ["convert", source, "-o", out, "--label-pattern"]
    assert "not a regular expression" in convoy.refusal(*command, "(")
    assert "which part is the label" in convoy.refusal(*command, r"\d+")
    assert "no image has a label in its name" in convoy.refusal(*command, "(x)")
    convoy(*command, r"_(\d+)_")
    assert labels_in(out) == ["10", "02"]


def write_packed(path, text):
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(text.encode()))
        return
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(path.stem, text)
        archive.writestr("__MACOSX/._" + path.stem, "clutter")


@pytest.mark.parametrize("ending", [".gz", ".zip"])
def test_tables_and_captions_may_be_packed(convoy, source, out, tmp_path, ending):
    save(source / "1.png")
    coco = {
        "images": [{"id": 1, "file_name": "1.png"}],
        "annotations": [{"image_id": 1, "caption": "a cat"}],
    }
    write_packed(tmp_path / f"c.json{ending}", json.dumps(coco))
    write_packed(tmp_path / f"t.csv{ending}", "1.png,cat\n")
    command = ["convert", source, "-o", out, "--force"]
    convoy(*command, "--labels", f"t.csv{ending}", "--captions", f"c.json{ending}")
    assert (labels_in(out), contents(out)["train/captions"]) == (["cat"], [["a cat"]])
    write_packed(source / f"labels.csv{ending}", "1.png,dog\n")
    convoy(*command)
    assert labels_in(out) == ["dog"]
    (source / "labels.csv").write_text("1.png,cow\n")
    convoy(*command)
    assert labels_in(out) == ["cow"]


def test_only_a_workbook_is_called_one(convoy, source, out, tmp_path):
    save(source / "1.png")
    for name in ["t.xlsx", "t.zip"]:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("a.csv", "1.png,cat\n")
            archive.writestr("b.csv", "1.png,dog\n")
    command = ["convert", source, "-o", out, "--labels"]
    assert "t.xlsx: it is a workbook; save it as CSV" in convoy.refusal(*command, "t.xlsx")
    assert "t.zip holds 2 files; unpack it" in convoy.refusal(*command, "t.zip")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "label,pixel0,pixel1\n1,0,10\n", ".npz"),
        ("t.csv", "emotion,pixels,Usage\n1,0 10 20 30,Training\n", ".npz"),
        ("t.csv.gz", "7" + ",0" * 784 + "\n", ".npz"),
        ("t.csv.zip", "7" + ",0" * 784 + "\n", ".npz"),
        ("t.csv", "file,pixel size\n1.png,3\n", "convoy convert FOLDER --labels t.csv"),
    ],
    ids=["columns", "one cell", "gzip", "zip", "labels"],
)
def test_a_table_in_place_of_images_gets_the_advice_that_fits(convoy, out, name, text, cause):
    path = convoy.folder / name
    path.write_text(text) if name.endswith(".csv") else write_packed(path, text)
    assert cause in convoy.refusal("convert", name, "-o", out)


@pytest.mark.parametrize("fields", [{}, {"caption": None}, {"caption": " "}, {"caption": 5}])
def test_an_annotation_without_a_caption_is_refused_by_its_id(convoy, source, out, fields):
    save(source / "1.png")
    notes = [{"id": 40, "image_id": "1", "caption": "a cat"}, {"id": 41, "image_id": 1, **fields}]
    coco = {"images": [{"id": 1, "file_name": "1.png"}], "annotations": notes}
    (source / "c.json").write_text(json.dumps(coco))
    command = ["convert", source, "-o", out, "--captions", "c.json"]
    assert "c.json: the annotation with the id 41 has no text" in convoy.refusal(*command)
    assert len(convoy.json(*command, "--skip-bad")["skipped"]) == 1
    assert contents(out)["train/captions"] == [["a cat"]]


def test_two_images_with_one_id_are_refused(convoy, source, out):
    images = [{"id": 1, "file_name": save(source / name).name} for name in ["a.png", "b.png"]]
    coco = {"images": images, "annotations": [{"image_id": 1, "caption": "a cat"}]}
    (source / "c.json").write_text(json.dumps(coco))
    message = convoy.refusal("convert", source, "-o", out, "--captions", "c.json")
    assert "a.png and b.png both have the id 1" in message


@pytest.mark.parametrize("other", ["hot dog", "hotdog", "Hot-Dogs"])
def test_a_class_that_another_split_spells_nearly_alike_is_refused(convoy, source, out, other):
    for folder in ("train/hot_dog", "train/pie", f"val/{other}", "val/pie"):
        save(source / folder / "1.png", noise(4, 4))
    assert "no split has both" in convoy.refusal("convert", source, "-o", out)
    save(source / "train" / other / "1.png", noise(4, 4))
    assert len(convoy.json("convert", source, "-o", out)["classes"]) == 3


def test_the_common_prefix_of_a_test_split_is_no_label(convoy, source, out):
    for name in ("train/cat.1", "train/dog.1", "val/cat.2", "test/img_1", "test/img_2"):
        save(source / f"{name}.png", noise(4, 4))
    result = convoy.json("convert", source, "-o", out, "--label-from-name")
    assert result["classes"] == ["cat", "dog"]
    assert result["splits"]["val"]["class_counts"] == [1, 0]
    assert result["splits"]["test"]["class_counts"] is None
