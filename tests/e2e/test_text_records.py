"""BPE tokenizers and JSON records, from `convert` through training."""

import gzip
import json
import shutil

import h5py
import numpy as np
import pytest
from support import FIXTURES, outcome, read_metrics, read_safetensors, sets

TOKENIZER = FIXTURES / "tokenizer"
# A token's scores depend on that token alone, so NumPy can compute the loss and its gradient.
BIGRAM = '{ type = "embedding", units = 6, name = "embedding" }, { type = "dense", name = "head" }'
RECURRENT = '{ type = "embedding", units = 6 }, { type = "lstm", units = 5 }, { type = "dense" }'
JOB = """
data = {{ train = "data.h5:train", eval = "data.h5:train" }}
task = {{ type = "language_model", sequence_length = 24 }}
networks.model.layers = [{}]
optimizer = {{ type = "sgd", lr = 1 }}
train = {{ steps = 1, batch = 12, micro_batch = 2, log_every = 1 }}
"""
PAIRS = [{"prompt": "q" + "ab" * (i % 5), "response": str(7**i)} for i in range(12)]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def convert(convoy, records, *flags, output="data.h5"):
    source = write_lines(convoy.folder / "records.jsonl", records)
    return convoy.json("convert", source, "-o", output, "--force", *flags)


def stored_records(path, split="train"):
    """Each record's tokens: those of its prompt, and of its response."""
    with h5py.File(path) as file:
        parts = np.split(file[f"{split}/tokens"][:], np.cumsum(file[f"{split}/lengths"])[:-1])
    return [(parts[i].tolist(), parts[i + 1].tolist()) for i in range(0, len(parts), 2)]


def stored_texts(path, split="train"):
    with h5py.File(path) as file:
        letters = file["vocabulary"].asstr()[:]
    return [tuple("".join(letters[part]) for part in pair) for pair in stored_records(path, split)]


def write_job(convoy, layers=BIGRAM):
    (convoy.folder / "job.toml").write_text(JOB.format(layers))
    return "job.toml"


def hugging_face_case(form):
    lines = (TOKENIZER / "expected.jsonl").read_text().split("\n")[:-1]
    return next(case for case in map(json.loads, lines) if case["form"] == form)


def write_tokenizer(folder, case):
    model = json.loads((TOKENIZER / "tokenizer.json").read_text())["model"]
    folder.mkdir()
    whole = case["parts"] | {"model": model | {"ignore_merges": case["ignore_merges"]}}
    (folder / "tokenizer.json").write_text(json.dumps(whole))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|endoftext|>"}')
    return folder


def test_a_plain_text_gets_no_added_tokens_on_any_threads(convoy, tmp_path):
    case = hugging_face_case("llama3")
    folder = write_tokenizer(tmp_path / "model", case)
    (tmp_path / "a.txt").write_bytes("<|endoftext|>".join([case["text"]] * 150).encode())
    for threads in (1, 3):
        flags = ["--tokenizer", folder, "--threads", threads]
        convoy("convert", "a.txt", "-o", f"{threads}.h5", *flags)
    assert (tmp_path / "1.h5").read_bytes() == (tmp_path / "3.h5").read_bytes()
    with h5py.File(tmp_path / "1.h5") as file:
        assert file["train/tokens"][:].tolist() == ([*case["tokens"], 0] * 150)[:-1]
        for name in ("tokenizer.json", "tokenizer_config.json"):
            assert file[f"tokenizer/{name}"][:].tobytes() == (folder / name).read_bytes()
    described = convoy.json("inspect", "1.h5")
    assert described["vocabulary"] == case["parts"]["added_tokens"][-1]["id"] + 1
    assert described["tokenizer"]["files"] == ["tokenizer.json", "tokenizer_config.json"]


def test_documents_lie_between_the_first_token_and_the_end_token(convoy, tmp_path):
    case = hugging_face_case("llama3")
    folder = write_tokenizer(tmp_path / "model", case)
    records = [{"text": case["text"], "id": 1}, {"text": ""}, {"text": case["text"]}]
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(records, indent=1).encode()))
    convoy("convert", "a.json.gz", "-o", "a.h5", "--tokenizer", folder, "--val-fraction", 0.5)
    with h5py.File(tmp_path / "a.h5") as file:
        for split in ("train", "val"):
            assert list(file[split]) == ["tokens"]
            assert file[split]["tokens"][:].tolist() == [*case["first_tokens"], *case["tokens"], 0]


@pytest.mark.parametrize(
    ("record", "flags", "prompt"),
    [
        ({"prompt": "a", "completion": "z"}, [], "a\n"),
        ({"Question": "a", "Answer": "z", "text": "both"}, [], "a\n"),
        ({"instruction": "a", "input": "b", "output": "z"}, [], "a\n\nb\n"),
        ({"instruction": "a", "input": None, "output": "z"}, [], "a\n"),
        ({"input": "a", "output": "z"}, ["--prompt-template", r"Q: {prompt}\nA:"], "Q: a\nA:"),
        ({"de": "a", "en": "z"}, ["--prompt-field", "de", "--response-field", "en"], "a\n"),
        ({"prompt": "a", "x": "b", "response": "z"}, ["--input-field", "x"], "a\n\nb\n"),
    ],
)
def test_fields_are_found_and_laid_out(convoy, tmp_path, record, flags, prompt):
    described = convert(convoy, [record], *flags)
    assert stored_texts(tmp_path / "data.h5") == [(prompt, "z<end>")]
    records = {"count": 1, "response_tokens": 2, "longest": len(prompt) + 2}
    assert described["splits"]["train"]["records"] == records


@pytest.mark.parametrize(
    ("records", "flags", "words"),
    [
        ([{"de": "a", "en": "b"}], [], "the fields de, en; name the fields with --text-field"),
        ([{"messages": [{"role": "user"}]}], [], "'messages' lists the turns of a chat"),
        ([{"images": [], "annotations": []}], [], "--captions"),
        ([{"prompt": "a", "question": "b", "answer": "c"}], [], "both 'prompt' and 'question'"),
        ([*PAIRS[:2], {"prompt": "a", "response": None}], [], "line 3: its 'response' must be"),
        ([*PAIRS[:1], {"text": "a"}], [], "line 2: it lacks the response"),
        ([*PAIRS[:1], {"input": "a", "output": "b"}], [], "line 2: it lacks the prompt"),
        ([{"input": "a", "output": "b"}, *PAIRS], ["--skip-bad"], "those before it lack one"),
        (PAIRS, ["--response-field", "respons"], "did you mean 'response'?"),
        (PAIRS, ["--prompt-template", "Q:"], "with {prompt} in it"),
        (PAIRS, ["--tokenizer", TOKENIZER, "--tokens", "word"], "leave out --tokens"),
        (PAIRS, ["--val-fraction", 0.01], "none of the 12 records"),
        ([{"text": ""}], [], "it holds no text"),
    ],
)
def test_bad_records_are_refused(convoy, tmp_path, records, flags, words):
    source = write_lines(tmp_path / "a.jsonl", records)
    assert words in convoy.refusal("convert", source, "-o", "a.h5", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_bad_records_can_be_skipped(convoy):
    described = convert(convoy, [{"prompt": "a"}, *PAIRS], "--skip-bad", "--tokens", "word")
    assert described["splits"]["train"]["records"]["count"] == len(PAIRS)
    [skipped] = described["skipped"]
    assert "line 1" in skipped


def test_splits_draw_whole_records(convoy, tmp_path):
    def splits(*flags):
        names = convert(convoy, PAIRS, "--test-fraction", 0.25, *flags)["splits"]
        return {name: stored_texts(tmp_path / "data.h5", name) for name in names}

    drawn = splits("--val-fraction", 0.17)
    assert {name: len(pairs) for name, pairs in drawn.items()} == {"train": 7, "val": 2, "test": 3}
    expected = [(pair["prompt"] + "\n", pair["response"] + "<end>") for pair in PAIRS]
    assert sorted(drawn["train"] + drawn["val"] + drawn["test"]) == sorted(expected)
    assert splits()["test"] == drawn["test"] != splits("--seed", 1)["test"]


def bigram_scores(weights, records, length):
    """The loss, the accuracy, the count and the gradient of the head's bias, over the responses."""
    pairs = [
        (prompt + response)[place - 1 : place + 1]
        for prompt, response in records
        for place in range(len(prompt), min(len(prompt + response), length + 1))
    ]
    inputs, targets = np.array(pairs).T
    logits = weights["embedding.weight"][inputs] @ weights["head.weight"].T + weights["head.bias"]
    shares = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    chosen = np.eye(shares.shape[1])[targets]
    loss = -np.log((shares * chosen).sum(1)).mean()
    return loss, (logits.argmax(1) == targets).mean(), len(pairs), (shares - chosen).mean(0)


def trained_weights(convoy, run, *settings, **options):
    summary = convoy.train("job.toml", run, *settings, **options)
    convoy("export", run, "-o", f"{run}.safetensors")
    return summary, read_safetensors(convoy.folder / f"{run}.safetensors")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_loss_is_the_mean_over_the_responses(convoy, tmp_path, device, on_device):
    convert(convoy, PAIRS)
    write_job(convoy)
    records = stored_records(tmp_path / "data.h5")
    summary, first = trained_weights(convoy, "one", **on_device)
    _, second = trained_weights(convoy, "two", "train.steps=2", **on_device)
    loss, accuracy, count, gradient = bigram_scores(first, records, 24)
    assert summary["eval"]["samples"] == count
    assert summary["eval"]["accuracy"] == pytest.approx(accuracy)
    assert summary["eval"]["perplexity"] == pytest.approx(np.exp(loss), rel=1e-5)
    assert read_metrics(tmp_path / "two", "train")[1]["loss"] == pytest.approx(loss, rel=1e-5)
    assert first["head.bias"] - second["head.bias"] == pytest.approx(gradient, abs=1e-6)


def test_long_records_are_cut_off_with_a_warning(convoy, tmp_path):
    convert(convoy, PAIRS)
    job = write_job(convoy)
    settings = ["task.sequence_length=8", "train.batch=4"]
    summary, weights = trained_weights(convoy, "run", *settings)
    loss, _, count, _ = bigram_scores(weights, stored_records(tmp_path / "data.h5"), 8)
    assert (summary["eval"]["loss"], summary["eval"]["samples"]) == pytest.approx((loss, count))
    warning = "in 6 of the 12 records in data.h5:train, and leaves out 2 whose prompt is too long"
    assert (tmp_path / "run/train.log").read_text().count(f"{warning}; 18 would hold") == 1
    assert "raise that to 18" in convoy.refusal("plan", job, *sets("task.sequence_length=1"))


def test_no_record_sees_another_and_ranks_change_nothing(convoy, tmp_path):
    convert(convoy, PAIRS, "--tokenizer", TOKENIZER)
    job = write_job(convoy, RECURRENT)
    settings = ["train.steps=4", "train.batch=6"]
    alone = convoy.train(job, "alone", *settings)
    shared = convoy.train(job, "shared", *settings, ranks=2, threads=2)
    assert outcome(alone, tmp_path / "alone") == outcome(shared, tmp_path / "shared")
    convert(convoy, PAIRS[::-1], "--tokenizer", TOKENIZER, output="reversed.h5")
    scores = convoy.json("eval", "alone", "--data", "reversed.h5")
    assert scores["loss"] == pytest.approx(alone["eval"]["loss"], rel=1e-6)
    assert convoy.json("sample", "alone", "--prompt", "Żółw", "--count", 20)["text"][:4] == "Żółw"
    assert "remove carry_state" in convoy.refusal(
        "plan", job, *sets("task.carry_state=true", "data.shuffle=false")
    )


def test_data_of_another_tokenizer_or_kind_is_refused(convoy, tmp_path):
    convert(convoy, PAIRS, "--tokenizer", TOKENIZER)
    command = ["plan", write_job(convoy), *sets("data.eval=other.h5")]
    folder = write_tokenizer(tmp_path / "model", hugging_face_case("gpt2"))
    convert(convoy, PAIRS, "--tokenizer", folder, output="other.h5")
    assert "another vocabulary" in convoy.refusal(*command)
    convert(convoy, [{"text": "a b c"}], "--tokenizer", TOKENIZER, output="other.h5")
    assert "only one holds prompts" in convoy.refusal(*command)


def test_lengths_must_match_the_tokens(convoy, tmp_path):
    convert(convoy, PAIRS, "--tokenizer", TOKENIZER)
    tokenizer = convoy.json("inspect", "data.h5")["tokenizer"]
    with h5py.File(tmp_path / "data.h5", "r+") as file:
        file["train/lengths"][0] += np.array([1, -1])
    assert convoy.json("inspect", "data.h5")["tokenizer"] == tokenizer
    for lengths, words in [([9, 9], "it adds up to"), ([0, 3], "record 0 needs a token")]:
        with h5py.File(tmp_path / "data.h5", "r+") as file:
            file["train/lengths"][0] = lengths
        assert words in convoy.refusal("plan", write_job(convoy))


def test_a_stored_dataset_of_prompts_still_opens(convoy, tmp_path):
    """`convert` made the file of PAIRS, with the small tokenizer. It never changes."""
    shutil.copy(FIXTURES / "formats/prompts-v3/data.h5", tmp_path)
    responses = sum(len(response) for _, response in stored_records(tmp_path / "data.h5"))
    assert convoy.train(write_job(convoy), "run")["eval"]["samples"] == responses
    assert convoy.json("sample", "run", "--prompt", "qab", "--count", 3)["text"].startswith("qab")
    described = convoy.json("inspect", "data.h5")
    assert described["format_version"] == 3
    assert described["preprocessing"]["prompt_template"] == "{prompt}\n"
