"""Custom layers, in outside projects that are built against an installed convoy."""

import re
import shlex

import numpy as np
import pytest
from conftest import BINARY
from installing import cmake, install_and_move
from support import ROOT, SMALL_JOB, outcome, read_metrics, read_safetensors, sets, write_arrays

MIB = 2**20

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("extending")]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extending")
    build = folder / "build"
    prefix = install_and_move(folder)
    # A project's own flags must not reach the arithmetic.
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wshadow -Werror -fno-signed-zeros -freciprocal-math"
    cmake("-S", ROOT / "tests/api/layers", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    cmake("--build", build, "--parallel", 2)
    cmake("--install", build, "--prefix", folder / "mine")
    return {"snake": folder / "mine/bin/snake-convoy", "lab": build / "lab-convoy"}


@pytest.fixture
def snake(convoy, programs):
    convoy.binary = programs["snake"]
    return convoy


@pytest.fixture
def lab(convoy, programs):
    convoy.binary = programs["lab"]
    return convoy


@pytest.fixture
def snake_job(job):
    """29 channels take vectors of each width, and single floats."""
    text = SMALL_JOB.replace('"relu"', '"snake", gain = 1.5').replace("= 24", "= 29")
    job.write_text(text)
    return job


def losses_of(run):
    return [record["loss"] for record in read_metrics(run, "train")]


def exported(convoy, run):
    convoy("export", run, "-o", f"{run}.safetensors")
    return read_safetensors(convoy.folder / f"{run}.safetensors")


# For gradients: 1x1 convolutions around the layers, and one step of plain SGD with lr = 1.
PROBE_JOB = """
data = {{ train = "probe.h5", shuffle = false }}
task.type = "regress"
optimizer = {{ type = "sgd", lr = 1 }}
train = {{ steps = 1, batch = 4, micro_batch = 2 }}
networks.model.layers = [
  {{ type = "conv", channels = 21, kernel = 1, name = "a" }},
  {layers},
  {{ type = "conv", channels = 2, kernel = 1, name = "z" }},
]
"""
SNAKE = '{ type = "snake", name = "s", alpha = 1.7, gain = 0.8 }'
GATE = """{ type = "mish", name = "m" },
  { type = "conv", channels = 21, kernel = 1, name = "b", from = "input" },
  { type = "lab.gate", name = "g", from = ["m", "b"], bias = 0.3, scale = 2, power = 2, \
    residual = true }"""


def conv(weights, name, x):
    return x @ weights[f"{name}.weight"][:, :, 0, 0].T + weights[f"{name}.bias"]


def snake_formula(weights, images):
    x, alpha = conv(weights, "a", images), weights["s.alpha"]
    return x + 0.8 * np.sin(alpha * x) ** 2 / alpha


def gate_formula(weights, images):
    x = conv(weights, "a", images)
    x = x * np.tanh(np.log1p(np.exp(x)))
    gate = weights["g.weight"] * conv(weights, "b", images) + weights["g.bias"]
    return x + 2 * x / (1 + np.exp(-gate)) ** 2


def write_probe(folder, layers):
    """A slot has 2 * 7 * 9 rows, which is more than a chunk and no multiple of one."""
    random = np.random.default_rng(0)
    images, targets = (random.normal(size=(4, 7, 9, n)).astype("f4") for n in (3, 2))
    write_arrays(folder / "probe.h5", train={"images": images, "targets": targets})
    (folder / "probe.toml").write_text(PROBE_JOB.format(layers=layers))
    return images, targets


def finite_differences(loss, weights, name):
    slopes = np.zeros_like(weights[name])
    for index in np.ndindex(slopes.shape):
        step = np.zeros_like(slopes)
        step[index] = 1e-6
        up, down = (loss(weights | {name: weights[name] + way * step}) for way in (1, -1))
        slopes[index] = (up - down) / 2e-6
    return slopes


@pytest.mark.parametrize(
    ("program", "device", "precision", "tolerance"),
    [
        ("snake", "cpu", "fp32", 1e-4),
        ("snake", "cpu", "bf16", 3e-2),
        ("snake", "cuda", "fp32", 1e-4),
        ("snake", "cuda", "bf16", 3e-2),
        ("lab", "cpu", "fp32", 1e-4),
        ("lab", "cpu", "bf16", 3e-2),
    ],
)
def test_a_step_matches_finite_differences(
    convoy, programs, request, tmp_path, program, device, precision, tolerance
):
    layers, formula = (SNAKE, snake_formula) if program == "snake" else (GATE, gate_formula)
    images, targets = write_probe(tmp_path, layers)
    convoy.binary = programs[program]
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    convoy.train("probe.toml", "still", "optimizer.lr=1e-30")
    convoy.train("probe.toml", "moved", f"train.precision={precision}", device=device, env=env)
    start = {name: value.astype("f8") for name, value in exported(convoy, "still").items()}
    moved = exported(convoy, "moved")

    def loss(weights):
        return np.mean((conv(weights, "z", formula(weights, images)) - targets) ** 2)

    given = {"s.alpha": 1.7} if program == "snake" else {"g.weight": 1, "g.bias": 0.3}
    for name, value in given.items():
        assert start[name] == pytest.approx([value] * 21)
    assert losses_of(tmp_path / "moved") == pytest.approx([loss(start)], rel=tolerance)
    for name in start:
        wanted = finite_differences(loss, start, name)
        error = np.abs(start[name] - moved[name] - wanted).max()
        assert error < tolerance * np.abs(wanted).max(), name


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_ranks_threads_instruction_sets_and_resuming_change_nothing(
    snake, snake_job, tmp_path, precision
):
    def train(run, *settings, **options):
        settings += (f"train.precision={precision}", "optimizer.schedule_steps=20")
        return snake.train(snake_job, run, *settings, **options)

    alone = train("alone")
    assert alone["eval"]["accuracy"] > 0.5
    assert outcome(train("spread", ranks=3, threads=2), tmp_path / "spread") == outcome(
        alone, tmp_path / "alone"
    )
    train("resumed", "train.steps=8", env={"CONVOY_CPU_KERNELS": "baseline"})
    resumed = train("resumed", threads=2)
    assert (resumed["starts"], resumed["weights_hash"]) == (2, alone["weights_hash"])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_simulated_device_trains_like_the_cpu(snake, snake_job, gpu, tmp_path, precision):
    steps = ["train.steps=4", "train.log_every=1"]
    snake.train(snake_job, "cpu", *steps)
    settings = [*steps, f"train.precision={precision}"]
    one = snake.train(snake_job, "one", *settings, device="cuda", env=gpu())
    two = snake.train(snake_job, "two", *settings, device="cuda", env=gpu(), ranks=2)
    assert one["weights_hash"] == two["weights_hash"]
    tolerance = 1e-3 if precision == "fp32" else 2e-2
    assert losses_of(tmp_path / "one") == pytest.approx(losses_of(tmp_path / "cpu"), rel=tolerance)


def test_the_plan_counts_it_and_recomputing_it_changes_nothing(snake, tmp_path):
    (tmp_path / "deep.toml").write_text("""
        data.train = { synthetic = [128, 128, 16], samples = 4, classes = 4 }
        networks.model.layers = [
          { type = "snake", repeat = 24, gain = 0.1 },
          { type = "global_avg_pool" },
          { type = "dense", units = 4 },
        ]
        optimizer = { type = "adam", lr = 0.01 }
        train = { steps = 2, batch = 4, micro_batch = 4 }
    """)
    plan = snake.json("plan", "deep.toml", "--device", "cpu", "--threads", 1)
    assert plan["parameters"] == 24 * 16 + 16 * 4 + 4
    ample = snake.train("deep.toml", "ample")
    assert 24 * 4 * MIB < ample["peak_rss_bytes"] <= plan["host_bytes"]

    limit = plan["host_bytes"] - 40 * MIB
    tight = snake.train("deep.toml", "tight", f"resources.memory={limit}")
    assert "recomputation of" in (tmp_path / "tight/train.log").read_text()
    assert tight["peak_rss_bytes"] <= limit
    assert tight["weights_hash"] == ample["weights_hash"]


def test_the_examples_job_learns_and_loads_no_cuda_on_the_cpu(snake, fashion):
    job = ROOT / "examples/snake/snake.toml"
    assert snake.train(job, "run", *fashion, "train.steps=40", threads=2)["eval"]["accuracy"] > 0.7
    assert np.ptp(exported(snake, "run")["2.alpha"]) > 0
    log = snake("bench", job, *sets(*fashion), "--steps", 1, env={"LD_DEBUG": "files"}).stderr
    assert "libconvoy.so" in log
    assert not re.search("libcublas|libcudnn|libnccl|libcudart", log)


def test_scripts_launch_the_users_program_and_plain_convoy_refuses(snake, snake_job, tmp_path):
    script = snake("script", snake_job, "--site", "slurm").stdout
    assert f"convoy={shlex.quote(str(snake.binary))}\n" in script
    snake.binary = BINARY
    refusal = snake("train", snake_job, "--run-dir", "plain", status=2).stderr
    assert re.search(r"small.toml:\d+.*layer 'skip'.*unknown type 'snake'", refusal)
    assert not (tmp_path / "plain").exists()


def test_an_onnx_export_names_each_layer_that_it_cannot_hold(lab, tmp_path):
    write_probe(tmp_path, GATE)
    lab.train("probe.toml", "run")
    message = lab.refusal("export", "run", "-o", "model.onnx")
    assert "the layer 'm' uses mish, and it is a layer of your own" in message
    assert "the layer 'g' uses lab.gate" in message


def test_options_are_recorded_with_their_defaults(lab, tmp_path):
    write_probe(tmp_path, '{ type = "lab.gate", from = ["a", "a"] }')
    lab.train("probe.toml", "run")
    resolved = (tmp_path / "run/job.toml").read_text()
    for default in ("scale = 0.1", "power = 1", "residual = false", "weight = 1.0"):
        assert re.search(rf"{default}\b(?!\.)", resolved), resolved
    changed = sets("networks.model.1.scale=2")
    assert "scale" in lab("train", "probe.toml", "--run-dir", "run", *changed, status=2).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('from = ["a", "a"], scale = 5', "'scale' must be from 0.1 to 4"),
        ('from = ["a", "a"], power = 1.5', "'power' must be a whole number"),
        ('from = ["a", "a"], bias = nan', "'bias' must be"),
        ('from = ["a", "a"], scael = 1', "did you mean 'scale'"),
        ('from = ["a", "a", "a"]', "reads 2 layers, but 'from' names 3"),
        ('from = ["a", "input"]', "its inputs must have one shape, but are 7x9x21 and 7x9x3"),
        ('from = "a"', "needs two or more inputs"),
    ],
)
def test_a_bad_use_is_refused_with_its_place(lab, tmp_path, keys, message):
    write_probe(tmp_path, f'{{ type = "lab.gate", {keys} }}')
    error = lab("plan", "probe.toml", status=2).stderr
    assert "probe.toml:8" in error and message in error


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("name", "'relu': the name is taken"),
        ("key from", "the key 'from' is taken"),
        ("key init", "the key 'init' is taken"),
        ("key repeat", "the key 'repeat' is taken"),
        ("parameters", "takes 2 parameters after its inputs, but it declares 3"),
        ("range", "the default of 'power', 1, is outside its range"),
    ],
)
def test_a_bad_definition_is_refused_at_once(lab, mistake, message):
    assert message in lab("--version", env={"MISTAKE": mistake}, status=2).stderr


def test_layers_built_without_cuda_say_so_on_a_gpu(lab, gpu, tmp_path):
    write_probe(tmp_path, GATE)
    error = lab("train", "probe.toml", "--device", "cuda", env=gpu(), status=1).stderr
    assert re.search("custom layers were built without CUDA.*-DCONVOY_CUDA=ON", error)
