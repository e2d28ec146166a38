"""The grids that runs draw, and `convoy sample`."""

import numpy as np
import pytest
from PIL import Image
from support import ROOT, error_lines, sets
from task_cases import EXPECTED, prepare


def tiles(path, side=8):
    """[line, column, y, x, channel]"""
    grid = np.asarray(Image.open(path))[2:, 2:]
    step = side + 2
    return grid.reshape(len(grid) // step, step, -1, step, 3).swapaxes(1, 2)[:, :, :side, :side]


def train(convoy, tmp_path, name, *more):
    job, settings = prepare(tmp_path, name)
    return convoy.train(job, "run", *settings, *more)


def test_grids_come_from_fixed_noise_at_each_evaluation(convoy, tmp_path):
    frozen = ["optimizer.lr=0", "networks.generator.1.momentum=0", "train.eval_every=2"]
    train(convoy, tmp_path, "gan", *frozen)
    first, last = (tiles(tmp_path / f"run/samples/step-{step}.png") for step in (2, 3))
    assert first.shape[:2] == (8, 8)
    assert np.array_equal(first, last)
    assert len({tile.tobytes() for tile in first.reshape(64, -1)}) == 64


def test_sample_draws_more_from_a_run_or_its_export(convoy, tmp_path, gpu):
    train(convoy, tmp_path, "gan_conditional_averaged")
    own = tiles(tmp_path / "run/samples/step-3.png")
    assert own.shape[:2] == (3, 8)  # a line for each class
    convoy("export", "run", "-o", "gan.safetensors")

    def draw(source, *flags, **options):
        convoy("sample", source, "-o", "grid.png", *flags, **options)
        return tiles(tmp_path / "grid.png")

    assert np.array_equal(draw("gan.safetensors", "--seed", 0), own)
    assert not np.array_equal(draw("run"), own)
    one_class = draw("run", "--seed", 0, "--class", 1, "--checkpoint", 3)
    assert [np.array_equal(one_class[c], own[c]) for c in range(3)] == [False, True, False]
    on_gpu = draw("run", "--seed", 0, "--device", "cuda", env=gpu())
    assert np.abs(on_gpu.astype(int) - own).max() <= 1

    assert convoy.json("sample", "run", "-o", "each", "--count", 11, "--seed", 0)["samples"] == 11
    assert np.array_equal(np.asarray(Image.open(tmp_path / "each/10.png")), own[1, 2])
    for flags, message in [
        (["-o", "each"], "is not an empty folder"),
        (["--class", 3], "from 0 to 2"),
        (["--prompt", "a"], "is for language models"),
        (sets("networks.generator.0.channels=7"), "must not change the network"),
    ]:
        [line] = error_lines(convoy("sample", "run", *flags, status=2))
        assert message in line


def test_inpainting_shows_the_hole_its_filling_and_the_original(convoy, tmp_path):
    train(convoy, tmp_path, "inpaint")
    panels = tiles(tmp_path / "run/samples/step-3.png").reshape(-1, 3, 8, 8, 3)[:27]
    hole = np.zeros((8, 8), bool)
    hole[1:5, 3:8] = True
    assert np.array_equal(panels[:, 2], EXPECTED["images"])
    for shown in (panels[:, 0], panels[:, 1]):
        assert np.array_equal(shown[:, ~hole], EXPECTED["images"][:, ~hole])
    assert panels[:, 0, hole].max() == 0
    assert panels[:, 1, hole].min() > 0


@pytest.mark.parametrize(
    ("tokens", "prompt", "rest"), [("char", "é b", " cd\né"), ("word", "é b", " cd\né b cd")]
)
def test_a_language_model_continues_its_text(convoy, tmp_path, tokens, prompt, rest):
    (tmp_path / "text.txt").write_text("é b cd\n" * 300)
    convoy("convert", "text.txt", "-o", "text.h5", "--tokens", tokens)
    settings = ["data.train=text.h5", "data.eval=text.h5", "train.steps=60", "train.batch=4"]
    settings += ["train.micro_batch=4", "task.sequence_length=8", "networks.model.gru.units=16"]
    summary = convoy.train(ROOT / "jobs/words.toml", "run", *settings, "optimizer.lr=0.02")
    assert summary["eval"]["samples"] == {"char": 2099, "word": 1199}[tokens]
    assert summary["eval"]["perplexity"] < 1.1

    def draw(*flags):
        return convoy.json("sample", "run", "--prompt", prompt, *flags)["text"]

    assert draw("--count", 5, "--temperature", 0) == prompt + rest
    assert (
        draw("--temperature", 9)
        == draw("--temperature", 9)
        != draw("--temperature", 9, "--seed", 2)
    )
    assert "'z' is not in the vocab" in convoy("sample", "run", "--prompt", "z", status=2).stderr


def test_a_classifier_has_nothing_to_draw(convoy, tmp_path):
    train(convoy, tmp_path, "regress")
    assert "has nothing to draw" in convoy("sample", "run", status=2).stderr
    assert not (tmp_path / "run/samples").exists()
