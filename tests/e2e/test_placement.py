"""Weights on the host and softmax in tiles, on the simulated device."""

import json

import h5py
import numpy as np
import pytest
from support import error_lines, outcome, read_metrics, read_safetensors, sets, write_arrays
from task_cases import prepare

WORDS, WIDTH, PLACES = 1000, 32, 4 * 6
ON_HOST = ["networks.model.embedding.placement=host", "networks.model.head.placement=host"]
TILED = "networks.model.head.tile=128"


@pytest.fixture
def words(tmp_path):
    tokens = np.random.default_rng(0).zipf(1.3, 1000) % WORDS
    write_arrays(tmp_path / "words.h5", train={"tokens": tokens}, val={"tokens": tokens[:200]})
    with h5py.File(tmp_path / "words.h5", "a") as file:
        file["vocabulary"] = [chr(0x4E00 + i) for i in range(WORDS)]
    (tmp_path / "words.toml").write_text(f"""
        data = {{ train = "words.h5:train", eval = "words.h5:val" }}
        task = {{ type = "language_model", sequence_length = 6 }}
        networks.model.layers = [{{ type = "embedding", units = {WIDTH}, name = "embedding" }},
          {{ type = "gru", units = {WIDTH} }}, {{ type = "dense", name = "head" }}]
        optimizer = {{ type = "adam", lr = 1e-2, clip_norm = 0.1, schedule_steps = 4 }}
        train = {{ steps = 4, batch = 12, micro_batch = 4, log_every = 1 }}
    """)
    return tmp_path / "words.toml"


@pytest.mark.parametrize(
    ("device", "more"),
    [("cpu", []), ("cuda", []), ("cpu", ["task.label_smoothing=0.1"])],
)
def test_tiles_give_the_untiled_loss_and_gradients(convoy, words, tmp_path, request, device, more):
    """After one step, SGD's momentum is the gradient."""
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    settings = [*more, "optimizer={type='sgd',momentum=0.9}", "train.steps=1"]
    found = []
    for run, own in (("whole", []), ("tiled", [TILED, *ON_HOST])):
        summary = convoy.train(words, run, *settings, *own, device=device, env=env)
        with h5py.File(tmp_path / run / "checkpoints/step-1.h5") as file:
            gradients = {key: array[:] for key, array in file["optimizer/momentum_buffer"].items()}
        found.append((read_metrics(tmp_path / run, "train")[0], summary["eval"], gradients))
    (step, scores, gradients), (tiled_step, tiled_scores, tiled_gradients) = found
    assert tiled_step == pytest.approx(step, rel=1e-6)
    assert tiled_scores == pytest.approx(scores, rel=1e-5)
    assert len(gradients) == 7
    for key, gradient in gradients.items():
        assert np.abs(tiled_gradients[key] - gradient).max() < 1e-5 * np.abs(gradient).max(), key


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_placement_changes_no_bit_on_any_ranks(convoy, words, gpu, tmp_path, precision):
    def train(run, *settings, schedule="lazy", **options):
        settings = (TILED, f"train.precision={precision}", *settings)
        env = gpu(schedule=schedule)
        summary = convoy.train(words, run, *settings, device="cuda", env=env, **options)
        return outcome(summary, tmp_path / run)

    plain = train("plain")
    assert train("host", *ON_HOST, ranks=2, schedule="eager:0") == plain
    # A run may change its placement when it resumes. The fourth rank has no slot.
    train("moved", *ON_HOST, "train.steps=2", "resources.transport=mpi", ranks=4)
    assert train("moved", ON_HOST[1], schedule="eager:1")[:2] == plain[:2]


def test_only_tiles_and_the_rows_in_use_reach_the_device(convoy, words, gpu, tmp_path):
    def report(steps, *settings):
        name = f"{steps}-{len(settings)}"
        flags = ["--device", "cuda", "--warmup", 1, "--steps", steps, *sets(*settings)]
        convoy("bench", words, *flags, env=gpu(report=tmp_path / name))
        return json.loads(next((tmp_path / name).glob("*.json")).read_text())

    def bytes_per_slot(*settings):
        few, more = report(1, *settings), report(2, *settings)
        return [
            (more[key] - few[key]) / 3 for key in ("host_to_device_bytes", "device_to_host_bytes")
        ]

    rows = PLACES * WIDTH * 4
    assert all(rows <= moved < 1.3 * rows for moved in bytes_per_slot(ON_HOST[0]))

    def planned(vocabulary):
        data = f"{{synthetic=[64],samples=64,classes={vocabulary}}}"
        settings = [f"data.train={data}", f"data.eval={data}", "task.sequence_length=64"]
        return convoy.json("plan", words, "--device", "cuda", *sets(*settings, *ON_HOST))

    # Whole, the larger one's weights would take 244 MiB more, and its logits 1.9 GiB.
    assert planned(4_000_000)["device_bytes"] < planned(2_000_000)["device_bytes"] + 2 * 2**20


def test_a_tiled_model_samples_and_exports_like_any(convoy, words, gpu):
    convoy.train(words, "run", TILED, *ON_HOST, device="cuda", env=gpu())
    on_cpu = convoy("sample", "run", "--device", "cpu", "--count", 20).stdout
    assert len(on_cpu.strip()) >= 20
    assert convoy("sample", "run", "--device", "cuda", "--count", 20, env=gpu()).stdout == on_cpu
    convoy("export", "run", "-o", "out.safetensors")
    assert read_safetensors(words.parent / "out.safetensors")["head.weight"].shape == (WORDS, WIDTH)


def test_filters_of_both_phases_and_their_average_can_lie_on_the_host(convoy, tmp_path, gpu):
    job, settings = prepare(tmp_path, "gan_conditional_averaged")
    settings += ["networks.generator.0.channels=40", "networks.discriminator.0.channels=90"]
    settings += ["optimizer.clip_norm=0.5", "train.precision=bf16"]
    on_host = [f"networks.{name}.0.placement=host" for name in ("generator", "discriminator")]
    plain = convoy.train(job, "plain", *settings, device="cuda", env=gpu())
    moved = convoy.train(job, "moved", *settings, *on_host, device="cuda", env=gpu(), ranks=2)
    [step] = [step for step in moved["savings"] if step["kind"] == "placement"]
    assert step["text"].count(".0.weight") == 3
    assert outcome(moved, tmp_path / "moved") == outcome(plain, tmp_path / "plain")


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("networks.model.head.placement=ram", "auto, device, host"),
        ("networks.model.head.tile=100", "multiple of 64, and at least 64; try 128"),
        ("networks.model.embedding.tile=64", "unknown key 'tile'"),
    ],
)
def test_bad_keys_are_refused(convoy, words, setting, problem):
    [line] = error_lines(convoy("plan", words, *sets(setting), status=2))
    assert problem in line


def test_only_a_softmax_has_tiles(convoy, job):
    refused = convoy("plan", job, *sets("networks.model.7.tile=64"), status=2)
    assert "only the last layer of a classifier or a language model" in refused.stderr
