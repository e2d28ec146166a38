"""Files that the end-to-end tests write and read."""

import json
import time
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
# What a plan sets aside for CUDA and its libraries, which the simulated GPU does not take.
RESERVE = 896 * 2**20

SMALL_JOB = """
[data]
train = "small.h5:train"
eval = "small.h5:test"
mean = 0.5
std = 0.25
shuffle_window = "100kb"
augment = { crop_padding = 1, flip = true }

[networks.model]
layers = [
  { type = "conv", channels = 24, kernel = 3, padding = 1, bias = false },
  { type = "batch_norm" },
  { type = "relu", name = "skip" },
  { type = "conv", channels = 24, kernel = 3, padding = 1 },
  { type = "add", from = [3, "skip"] },
  { type = "max_pool", kernel = 2 },
  { type = "flatten" },
  { type = "dense", units = 40 },
  { type = "relu" },
  { type = "dropout", p = 0.25 },
  { type = "dense", units = 4, name = "head" },
]

[optimizer]
type = "adam"
lr = 3e-3
clip_norm = 0.5
schedule = "cosine"

[train]
steps = 20
batch = 48
micro_batch = 6
seed = 1
log_every = 2

[resources]
device = "cpu"
"""


def write_dataset(path, shape=(12, 12, 3), **sizes):
    """Noise whose brightness gives its class away, sorted by class."""
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for split, rows in sizes.items():
            labels = np.arange(rows) * 4 // rows
            images = random.integers(0, 130, (*shape, rows)) + 40 * labels
            file[f"{split}/images"] = np.moveaxis(images, -1, 0).astype(np.uint8)
            file[f"{split}/labels"] = labels


def read_safetensors(path):
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    types = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "I8": "i1", "I64": "<i8", "U8": "u1"}
    tensors = {}
    for name, entry in header.items():
        stored = content[start:][slice(*entry["data_offsets"])]
        values = np.frombuffer(stored, types[entry["dtype"]]).reshape(entry["shape"])
        # numpy has no bf16, which is the upper half of a float32.
        is_bf16 = entry["dtype"] == "BF16"
        tensors[name] = (values.astype("<u4") << 16).view("<f4") if is_bf16 else values
    return tensors


def write_safetensors(path, tensors, **metadata):
    """From float32 arrays. The header's length is left as it comes, so they may be unaligned."""
    header, offset = {"__metadata__": metadata}, 0
    for name, tensor in tensors.items():
        offsets = [offset, offset := offset + tensor.nbytes]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    data = b"".join(tensor.tobytes() for tensor in tensors.values())
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def read_metrics(run, kind=None):
    records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [record for record in records if kind in (None, record["kind"])]


def read_summary(run):
    return json.loads((run / "summary.json").read_text())


def write_arrays(path, **splits):
    """Each split is a dict of arrays."""
    with h5py.File(path, "w") as file:
        for split, arrays in splits.items():
            for name, array in arrays.items():
                file[f"{split}/{name}"] = array


def outcome(summary, run):
    """All that resources and interruptions must leave alone."""
    grids = {path.name: path.read_bytes() for path in run.glob("samples/*")}
    return summary["weights_hash"], summary["eval"], read_metrics(run), grids


def allocated(folder):
    """The bytes of the simulated GPU that the rank with most took, by the reports in `folder`."""
    reports = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    return max(sum(report["device_allocations"]) + report["graph_bytes"] for report in reports)


def error_lines(result):
    return [line for line in result.stderr.splitlines() if "error:" in line]


def sets(*settings):
    return [word for setting in settings for word in ("--set", setting)]


def checkpoint_steps(run):
    return sorted(int(path.stem[5:]) for path in run.glob("checkpoints/step-*.h5"))


def wait_for(condition, seconds=120):
    """Returns the condition's first true value."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return value


def stray_files(folder):
    """Temporary files and locks."""
    return sorted(path.name for path in folder.rglob(".*"))


def children_of(process):
    tasks = Path(f"/proc/{process}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def find_rank(launcher, rank):
    """The process id, or None while it has not started."""
    for child in children_of(launcher.pid):
        if f"OMPI_COMM_WORLD_RANK={rank}\0".encode() in Path(f"/proc/{child}/environ").read_bytes():
            return child
    return None


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
