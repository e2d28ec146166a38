"""Tables, texts, captions and names that are not plain UTF-8, and accents in two forms."""

import json
import os
import tarfile
import unicodedata
import zipfile

import pytest
from pictures import classes_by_file, contents, save

WORDS = {
    "gbk": ["猫", "狗"],
    "cp1251": ["кошка", "собака"],
    "cp1252": ["Möhre", "œuf"],
    "cp932": ["ソファ", "表"],
    "utf-16le": ["żubr", "猫"],
}


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def text_of(path):
    found = contents(path)
    return "".join(found["vocabulary"][token] for token in found["train/tokens"])


@pytest.mark.parametrize("encoding", WORDS)
def test_a_table_is_read_only_in_the_encoding_that_is_named(convoy, source, out, encoding):
    labels = dict(zip(["1.png", "2.png", "3.png"], ["plain", *WORDS[encoding][::-1]], strict=True))
    for name in labels:
        save(source / name)
    rows = "".join(f"{name},{label}\r\n" for name, label in labels.items())
    (source / "labels.csv").write_bytes(("file,label\r\n" + rows).encode(encoding))
    message = convoy.refusal("convert", source, "-o", out)
    assert f"labels.csv: line {1 if encoding == 'utf-16le' else 3} is not UTF-8" in message
    assert "--encoding" in message
    assert "warning" not in convoy("convert", source, "-o", out, "--encoding", encoding).stderr
    assert classes_by_file(out) == labels


def test_the_flag_outweighs_a_likeness_to_utf8_and_a_mark_outweighs_the_flag(convoy, source, out):
    save(source / "1.png")
    command = ["convert", source, "-o", out, "--force", "--encoding", "gbk"]
    (source / "labels.csv").write_bytes("1.png,猫\n".encode("gbk"))
    assert "is valid UTF-8 too" in convoy(*command).stderr
    assert contents(out)["classes"] == ["猫"]
    for marked in ["utf-8-sig", "utf-16", "utf-32"]:
        (source / "labels.csv").write_bytes("1.png,è\n".encode(marked))
        assert "warning" not in convoy(*command).stderr
        assert contents(out)["classes"] == ["è"]


def test_an_unknown_or_wrong_encoding_is_named(convoy, source, out):
    save(source / "1.png")
    (source / "labels.csv").write_bytes(b"file,label\r1.png,\xe9")
    command = ["convert", source, "-o", out, "--encoding"]
    assert "no encoding 'klingon'" in convoy.refusal(*command, "klingon")
    assert "line 2 is not gbk text" in convoy.refusal(*command, "gbk")


@pytest.mark.parametrize(
    ("saved", "flags"),
    [("gbk", ["--encoding", "GBK"]), ("utf-16", []), ("utf-16be", ["--encoding", "utf-16be"])],
)
def test_a_text_is_decoded_across_the_pieces_that_it_is_read_in(
    convoy, out, tmp_path, saved, flags
):
    text = "a" + "猫狗" * 300_000 + "\n"
    (tmp_path / "x.txt").write_bytes(text.encode(saved))
    if flags:
        assert "--encoding" in convoy.refusal("convert", "x.txt", "-o", out)
    convoy("convert", "x.txt", "-o", out, *flags)
    assert text_of(out) == text


def test_the_last_letter_of_an_encoding_with_combining_accents_is_kept(convoy, out, tmp_path):
    (tmp_path / "x.txt").write_bytes("שלום".encode("cp1255"))
    convoy("convert", "x.txt", "-o", out, "--encoding", "cp1255")
    assert text_of(out) == "שלום"


def test_captions_are_decoded_like_tables(convoy, source, out, tmp_path):
    save(source / decomposed("é.png"))
    coco = {
        "images": [{"id": 1, "file_name": "é.png"}],
        "annotations": [{"image_id": 1, "caption": "un café"}],
    }
    text = json.dumps(coco, ensure_ascii=False)
    command = ["convert", source, "-o", out, "--force", "--captions", "c.json"]
    (tmp_path / "c.json").write_text(text, encoding="cp1252")
    assert "c.json: line 1 is not UTF-8" in convoy.refusal(*command)
    convoy(*command, "--encoding", "cp1252")
    assert contents(out)["train/captions"] == [["un café"]]
    (tmp_path / "c.json").write_text(text, encoding="utf-16")
    convoy(*command)
    assert contents(out)["train/captions"] == [["un café"]]


def pack_named(path, names, image):
    """Packs the image under each name. Bytes are stored as they are, and text as flagged UTF-8."""
    if path.suffix == ".tar":
        with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
            for name in names:
                archive.add(image, os.fsdecode(name))
        return path
    raw = {chr(65 + i) * len(name): name for i, name in enumerate(names) if isinstance(name, bytes)}
    with zipfile.ZipFile(path, "w") as archive:
        for name in [*raw, *(name for name in names if isinstance(name, str))]:
            archive.write(image, name)
    packed = path.read_bytes()
    for stand_in, name in raw.items():
        packed = packed.replace(stand_in.encode(), name)
    path.write_bytes(packed)
    return path


@pytest.mark.parametrize("name", ["x.zip", "x.tar"])
def test_names_in_an_archive_need_their_encoding_unless_utf8(convoy, out, tmp_path, name):
    names = ["Möhre/1.png".encode("cp437"), "Äpfel\\2.png".encode("cp437"), "żubr/3.png".encode()]
    archive = pack_named(tmp_path / name, [*names, "猫/4.png"], save(tmp_path / "1.png"))
    message = convoy.refusal("convert", archive, "-o", out)
    assert "M\\x94hre" in message
    assert "--encoding" in message
    convoy("convert", archive, "-o", out, "--encoding", "cp437")
    paths = ["Möhre/1.png", "Äpfel/2.png", "żubr/3.png", "猫/4.png"]
    assert classes_by_file(out) == {path: path.split("/")[0] for path in paths}


def test_names_on_disk_take_the_encoding_too(convoy, source, out):
    save(source / os.fsdecode("кошка/1.png".encode("cp866")))
    assert "--encoding" in convoy("convert", source, "-o", out).stderr
    convoy("convert", source, "-o", out, "--force", "--encoding", "cp866")
    assert classes_by_file(out) == {"кошка/1.png": "кошка"}


def test_a_class_folder_is_the_same_in_either_normal_form(convoy, source, out):
    for folder in ["train/crème", "train/한글", decomposed("test/crème"), decomposed("test/한글")]:
        save(source / folder / "1.png")
    assert "warning" not in convoy("convert", source, "-o", out).stderr
    found = contents(out)
    assert found["classes"] == ["crème", "한글"]
    assert found["train/labels"] == found["test/labels"] == [0, 1]


def test_a_table_matches_files_labels_groups_and_headings_in_either_form(convoy, source, out):
    for name in [decomposed("café.png"), "thé.png", "Été.png"]:
        save(source / name)
    rows = decomposed("file,espèce,who\nthé.png,mûr,Zoé\n") + "café.png,mûr,Zoé\néTÉ.png,sec,Al\n"
    (source / "labels.csv").write_text(rows)
    convoy("convert", source, "-o", out, "--label-column", "ESPÈCE", "--group-column", "who")
    assert classes_by_file(out) == {"café.png": "mûr", "thé.png": "mûr", "Été.png": "sec"}
    assert contents(out)["train/groups"] == ["Zoé", "Zoé", "Al"]
