"""`convoy sample` for transformers: the cache, the window, and the choice of tokens."""

import json
import os
import pty
import shutil

import numpy as np
import pytest
from support import FIXTURES, ROOT

LETTERS = "abcdefgh"
TEXT = "".join(np.random.default_rng(1).choice(list(LETTERS), 1500))
CLOSE = {"atol": 2e-4, "rtol": 0}
MIXED = """networks.model.layers=[
  {type="embedding", units=32, name="embedding"}, {type="gru", units=32},
  {type="transformer", width=32, heads=2, kv_heads=1, hidden=32, out_std=0.3, name="blocks"},
  {type="dense", name="head"}]""".replace("\n", "")


def train(convoy, kind, length, *more, data="text.h5"):
    """The weights start large, so that every earlier token moves the scores."""
    if data == "text.h5":
        (convoy.folder / "text.txt").write_text(TEXT)
        convoy("convert", "text.txt", "-o", data)
    blocks = ["width=32", "hidden=48", "heads=2", "repeat=2", "out_std=0.3"]
    settings = [MIXED] if kind == "mixed" else [f"networks.model.blocks.{key}" for key in blocks]
    settings += ["networks.model.embedding.units=32", "networks.model.init_std=0.3"]
    settings += [f"data.train={data}", f"data.eval={data}", f"task.sequence_length={length}"]
    settings += ["train.steps=1", "train.batch=1", "train.micro_batch=1"]
    template = ROOT / f"jobs/{'gpt' if kind == 'gpt' else 'llama'}.toml"
    convoy.train(template, "run", *settings, "optimizer.warmup_steps=0", *more)


def draw(convoy, prompt, count, *flags, model="run", device="cpu", **options):
    """Returns the text, and the scores of each token that was drawn."""
    flags = ["--prompt", prompt, "--count", count, "--device", device, *flags]
    result = convoy.json("sample", model, "--scores", "scores.npy", *flags, **options)
    scores = np.load(convoy.folder / "scores.npy")
    assert (len(scores), scores.dtype) == (result["samples"], np.float32)
    return result["text"], scores


def loss_of(scores, text):
    chances = np.exp(scores.astype("f8"))
    chosen = chances[np.arange(len(text)), [LETTERS.index(letter) for letter in text]]
    return np.mean(-np.log(chosen / chances.sum(1)))


@pytest.mark.parametrize("kind", ["gpt", "llama", "mixed"])
def test_cached_scores_are_those_of_the_plain_forward_pass(convoy, kind):
    train(convoy, kind, 530)
    text, stepwise = draw(convoy, "a", 530, "--temperature", 20)
    (convoy.folder / "drawn.txt").write_text(text)
    convoy("convert", "drawn.txt", "-o", "drawn.h5")
    plain = convoy.json("eval", "run", "--data", "drawn.h5", "--device", "cpu")
    assert plain["loss"] == pytest.approx(loss_of(stepwise, text[1:]), rel=1e-5)
    # The longest prompt takes two chunks, of which the second ends in padding.
    for length in (3, 40, 520):
        np.testing.assert_allclose(
            draw(convoy, text[:length], 1)[1][0], stepwise[length - 1], **CLOSE
        )


@pytest.mark.parametrize("kind", ["gpt", "llama", "mixed"])
def test_a_full_context_starts_afresh_from_its_last_half(convoy, kind):
    train(convoy, kind, 16)
    text, scores = draw(convoy, TEXT[:20], 22, "--temperature", 20, "--threads", 1)
    for row, start in [(0, 4), (1, 13), (9, 13), (10, 22), (21, 31)]:
        [fresh] = draw(convoy, text[start : 20 + row], 1)[1]
        np.testing.assert_allclose(scores[row], fresh, **CLOSE)
    threaded = draw(convoy, TEXT[:20], 22, "--temperature", 20, "--threads", 3)
    assert (threaded[0], threaded[1].tobytes()) == (text, scores.tobytes())

    wider = ["--prompt", TEXT[:20], "--context", 17]
    if kind == "gpt":
        assert "the model's 16 positions" in convoy.refusal("sample", "run", *wider)
    else:
        assert not np.allclose(draw(convoy, TEXT[:20], 1, *wider[2:])[1][0], scores[0], **CLOSE)


@pytest.mark.parametrize(("kind", "precision"), [("gpt", "fp32"), ("llama", "bf16")])
def test_a_gpu_draws_what_the_cpu_does(convoy, gpu, kind, precision):
    lora = ["networks.model.frozen=true", "networks.model.blocks.lora=2", "optimizer.lr=0.05"]
    train(convoy, kind, 16, f"train.precision={precision}", *lora)
    text, scores = draw(convoy, TEXT[:7], 14)
    on_gpu = draw(convoy, TEXT[:7], 14, device="cuda", env=gpu())
    assert on_gpu[0] == text
    np.testing.assert_allclose(on_gpu[1], scores, **CLOSE)


def test_a_gpu_draws_from_an_export_in_16_bits(convoy, gpu):
    train(convoy, "gpt", 16)
    convoy("export", "run", "-o", "half.safetensors", "--precision", "fp16")
    text, scores = draw(convoy, TEXT[:7], 4, model="half.safetensors")
    on_gpu = draw(convoy, TEXT[:7], 4, model="half.safetensors", device="cuda", env=gpu())
    assert on_gpu[0] == text
    np.testing.assert_allclose(on_gpu[1], scores, **CLOSE)


def test_top_k_and_top_p_keep_the_likeliest_tokens(convoy):
    train(convoy, "llama", 16)

    def drawn_and_likelier(*flags):
        text, scores = draw(convoy, "a", 150, "--temperature", 5, *flags)
        own = scores[np.arange(150), [LETTERS.index(letter) for letter in text[1:]]]
        return text, scores > own[:, None], np.exp(scores / 5)

    text, likelier, _ = drawn_and_likelier("--top-k", 3)
    assert set(likelier.sum(1)) == {0, 1, 2}
    assert text == drawn_and_likelier("--top-k", 3)[0]
    assert text != drawn_and_likelier("--top-k", 3, "--seed", 2)[0]
    _, likelier, weights = drawn_and_likelier("--top-p", 0.6)
    assert 0.5 < ((likelier * weights).sum(1) / weights.sum(1)).max() < 0.6
    for flag, value in [("--top-p", 1.5), ("--top-k", -1), ("--scores", "scores.csv")]:
        assert flag in convoy.refusal("sample", "run", f"{flag}={value}")


def test_a_response_follows_its_laid_out_prompt_and_ends(convoy):
    records = [{"prompt": "ab", "response": "dé"}, {"prompt": "ba", "response": "c"}] * 8
    (convoy.folder / "pairs.json").write_text(json.dumps(records))
    flags = ["--tokenizer", FIXTURES / "tokenizer", "--prompt-template", "<{prompt}>"]
    convoy("convert", "pairs.json", "-o", "pairs.h5", *flags)
    settings = ["train.steps=60", "train.batch=4", "train.micro_batch=4", "optimizer.lr=0.01"]
    train(convoy, "llama", 12, *settings, "networks.model.init_std=0.05", data="pairs.h5")
    text, scores = draw(convoy, "ab", 50, "--temperature", 0)
    assert text == "<ab>dé"
    assert len(scores) <= 4
    assert draw(convoy, "ba", 50, "--temperature", 0)[0] == "<ba>c"

    terminal, program_side = pty.openpty()
    words = ["sample", "run", "--prompt", "ab", "--temperature", 0, "--device", "cpu"]
    assert convoy.start_program(convoy.binary, *words, output=program_side).wait(60) == 0
    assert os.read(terminal, 4096).endswith("<ab>dé\r\n".encode())
    os.close(terminal)
    os.close(program_side)


def test_a_tuned_model_draws_as_its_merged_export_does_and_needs_no_dataset(convoy):
    base = convoy.folder / "base"
    shutil.copytree(FIXTURES / "huggingface/llama", base)
    shutil.copy(FIXTURES / "tokenizer/tokenizer.json", base)
    (convoy.folder / "text.txt").write_text(TEXT)
    convoy("convert", "text.txt", "--tokenizer", base, "--val-fraction", 0.2, "-o", "text.h5")
    new = ["new", "pretrained", "--data", "text.h5", "--device", "cpu", "--init"]
    convoy(*new, base, "--lora", 2, "-o", "job.toml")
    settings = ["optimizer.lr=0.02", "train.steps=3", "task.sequence_length=4"]
    convoy.train("job.toml", "run", *settings)
    convoy("export", "run", "--format", "huggingface", "-o", "tuned")
    convoy(*new, "tuned", "-o", "tuned.toml")
    (convoy.folder / "text.h5").unlink()

    # The text is longer than the run's sequences, but within the context of its base.
    greedy = ("abc def", 12, "--temperature", 0)
    text, scores = draw(convoy, *greedy)
    merged = draw(convoy, *greedy, "--job", "tuned.toml", model="tuned")
    assert merged[0] == text
    np.testing.assert_allclose(merged[1], scores, **CLOSE)

    ends = {"eos_token_id": [int(scores[0].argmax())]}
    (base / "generation_config.json").write_text(json.dumps(ends))
    assert draw(convoy, *greedy)[0] == "abc def"
