"""Mistakes in data and in jobs, and files as people save them."""

import os

import h5py
import numpy as np
import pytest
from pictures import idx_bytes, noise
from support import SMALL_JOB, sets, write_arrays

TRAIN = ["train", "small.toml", "--device", "cpu", "--threads", 1, "--run-dir", "run"]


def replace_array(path, name, change):
    with h5py.File(path, "a") as file:
        values = change(file[name][:])
        del file[name]
        file[name] = values


def with_row(row, value):
    def change(values):
        values = values.astype("f4")
        values[row] = value
        return values

    return change


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("label", [4, -1, 0.5, np.nan])
def test_a_label_out_of_range(convoy, job, tmp_path, split, label):
    replace_array(tmp_path / "small.h5", f"{split}/labels", with_row(7, label))
    message = convoy.refusal(*TRAIN, *sets("data.shuffle=false"))
    assert f"/{split}/labels in {tmp_path}/small.h5: row 7 has the label {label}" in message
    assert "from 0 to 3" in message


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("pixel", [np.nan, -np.inf])
def test_a_pixel_that_is_not_finite(convoy, job, tmp_path, split, pixel):
    for name in ("train", "test"):
        change = with_row(7, pixel if name == split else 0)
        replace_array(tmp_path / "small.h5", f"{name}/images", change)
    message = convoy.refusal(*TRAIN, *sets("data.shuffle=false"))
    assert f"/{split}/images in {tmp_path}/small.h5: row 7 has a pixel that is NaN" in message


@pytest.mark.parametrize("split", ["train", "test"])
def test_an_empty_split(convoy, job, tmp_path, split):
    for array in ("images", "labels"):
        replace_array(tmp_path / "small.h5", f"{split}/{array}", lambda values: values[:0])
    for words in (TRAIN, ["plan", job], ["convert", "small.h5", "-o", "out.h5"]):
        message = convoy.refusal(*words)
        assert f"/{split}/images in " in message
        assert "small.h5: it is empty" in message


@pytest.mark.parametrize("shape", [(0, 4, 4), (3, 0, 4)])
def test_an_empty_array(convoy, source, tmp_path, shape):
    np.save(tmp_path / "x.npy", noise(*shape))
    (source / "train-images-idx3-ubyte").write_bytes(idx_bytes(noise(*shape)))
    (source / "train-labels-idx1-ubyte").write_bytes(idx_bytes(noise(shape[0])))
    assert "-ubyte: it is empty" in convoy.refusal("convert", source, "-o", "out.h5")
    cause = "the image has no pixels" if shape[0] else "it has no rows"
    assert f"x.npy: {cause}" in convoy.refusal("convert", "x.npy", "-o", "out.h5")


@pytest.mark.parametrize("command", ["train", "plan"])
def test_a_batch_larger_than_the_dataset(convoy, job, command):
    message = convoy.refusal(command, job, *sets("train.batch=402"))
    assert "more than the 400 samples" in message
    assert "small.h5" in message


@pytest.mark.parametrize("size", [0, -3])
@pytest.mark.parametrize(
    "written",
    ["channels = 24", "kernel = 3", "kernel = 2", "units = 40", "steps = 20", "micro_batch = 6"],
)
def test_a_size_that_is_not_positive(convoy, job, written, size):
    key = written.split()[0]
    line = SMALL_JOB[: SMALL_JOB.index(written)].count("\n") + 1
    job.write_text(SMALL_JOB.replace(written, f"{key} = {size}", 1))
    message = convoy.refusal("plan", job)
    assert f"{job}:{line}: " in message
    assert f"'{key}'" in message
    assert f"the number {size}" in message


@pytest.mark.parametrize(
    ("layers", "blocks", "cause"),
    [
        ('{ type = "relu", name = "a", from = "a" }', "", "earlier layer"),
        ('{ type = "relu", from = "b" }, { type = "relu", name = "b" }', "", "earlier layer"),
        ('{ type = "a" }', 'a.layers = [{ type = "a" }]', "contains itself (a > a)"),
        (
            '{ type = "a" }',
            'a.layers = [{ type = "b" }]\nb.layers = [{ type = "a" }]',
            "contains itself (a > b > a)",
        ),
    ],
)
def test_a_cycle(convoy, job, layers, blocks, cause):
    job.write_text(SMALL_JOB.replace("layers = [", f"layers = [{layers},") + f"[blocks]\n{blocks}")
    message = convoy.refusal("plan", job)
    assert f"{job}:" in message
    assert cause in message


@pytest.mark.parametrize(
    "words",
    [["inspect"], ["convert", "-o", "out.h5"], ["export", "-o", "out.safetensors"]],
    ids=lambda words: words[0],
)
def test_a_pipe_is_not_waited_for(convoy, tmp_path, words):
    os.mkfifo(tmp_path / "pipe.h5")
    assert "pipe.h5" in convoy.refusal(*words, "pipe.h5")


@pytest.mark.parametrize("kept", [0, 0.001, 0.02, 0.5])
def test_a_dataset_that_is_cut_short(convoy, job, tmp_path, kept):
    whole = (tmp_path / "small.h5").read_bytes()
    (tmp_path / "small.h5").write_bytes(whole[: int(kept * len(whole))])
    for words in (TRAIN, ["inspect", "small.h5"]):
        message = convoy.refusal(*words)
        assert "small.h5" in message
        assert ("truncated" if kept else "not an HDF5 file") in message


def test_a_damaged_chunk(convoy, job, tmp_path):
    write_arrays(tmp_path / "packed.h5", train={"labels": np.zeros(48, "u1")})
    with h5py.File(tmp_path / "packed.h5", "a") as file:
        images = file.create_dataset("train/images", data=noise(48, 12, 12, 3), compression="gzip")
        images.id.write_direct_chunk((0, 0, 0, 0), b"no gzip")
    message = convoy.refusal(*TRAIN, *sets("data.train=packed.h5"))
    assert f"cannot read /train/images in {tmp_path}/packed.h5" in message


def as_windows_saves(text):
    return ("\ufeff" + text.strip().replace("\n", " \r\n")).encode()


def test_a_job_as_people_save_it_trains_like_the_clean_one(convoy, job, tmp_path):
    job.write_text(SMALL_JOB.replace("3e-3", "1.0").replace("steps = 20", "steps = 2"))
    typed = job.read_text().replace("lr = 1.0", "lr = 1")
    for word in ("adam", "cosine", "relu", "cpu"):
        typed = typed.replace(f'"{word}"', f'"{word.capitalize()}"')
    (tmp_path / "saved.toml").write_bytes(as_windows_saves(typed))
    clean = convoy.train(job, "clean")
    assert convoy.train("saved.toml", "saved")["weights_hash"] == clean["weights_hash"]


def test_a_profile_as_people_save_it_gives_the_clean_script(convoy, job, tmp_path):
    clean = '''scheduler = "slurm"
account = "1234"
setup = """
export A=1
export B=2"""
rates.cpu_gflops = 30.0
'''
    typed = clean.replace("slurm", "Slurm").replace('"1234"', "1234").replace("30.0", "30")
    scripts = []
    for text in (clean, "\ufeff" + typed.replace("\n", "\r\n")):
        (tmp_path / "site.toml").write_bytes(text.encode())
        # To a file, since reading a pipe as text would hide carriage returns.
        convoy("script", job, "--site", "./site.toml", "-o", tmp_path / "job.sh")
        scripts.append((tmp_path / "job.sh").read_bytes())
        (tmp_path / "job.sh").unlink()
    assert b"export A=1\nexport B=2\n" in scripts[0]
    assert scripts[1] == scripts[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('launcher = "srun\xa0--mpi=pmix"', "'launcher' holds a no-break space"),
        ('setup = "export\xa0A=1"', "'setup' holds a no-break space"),
        ('queue\xa0= "gpu"', "replace that no-break space"),
        ('queue = "gpu"\raccount = "a"', "LF or CRLF line ends"),
    ],
)
def test_a_profile_with_invisible_characters(convoy, job, tmp_path, line, cause):
    (tmp_path / "site.toml").write_bytes(f'scheduler = "slurm"\n{line}'.encode())
    message = convoy.refusal("script", job, "--site", "./site.toml")
    assert "site.toml:2: " in message
    assert cause in message
