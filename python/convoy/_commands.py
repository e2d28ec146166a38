"""A function for each command. Each returns what the command prints with --json.

Keyword arguments are the command's flags, as `convoy COMMAND --help` lists them, with underscores
for dashes. `set={"train.epochs": 5}` overrides keys of the job.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, overload

from ._arguments import Path, flag_words, operand
from ._arrays import Array, as_array, layout_of, save_array, scratch_folder, type_for_inputs
from ._program import Result, run_program


def _command(
    name: str, operands: Sequence[Path], flags: Mapping[str, object], launcher: Sequence[str] = ()
) -> Result:
    return run_program([name, *map(operand, operands), *flag_words(flags)], launcher)


def convert(source: Path | None = None, output: Path | None = None, **flags: object) -> Result:
    """Makes a dataset from files, and describes it. For arrays, see `write_dataset`."""
    return _command("convert", [] if source is None else [source], {"output": output, **flags})


def inspect(file: Path, **flags: object) -> Result:
    """Describes a dataset, a checkpoint or a module's .pt2 file."""
    return _command("inspect", [file], flags)


def new(template: str, **flags: object) -> Result:
    """Fits a job to a dataset. The result's `job` is its text, which `output=` writes to a file.

    >>> convoy.new("module", model="model.pt2", data="data.h5", output="job.toml")
    """
    return _command("new", [template], flags)


def plan(job: Path, **flags: object) -> Result:
    """Predicts a job's memory and time. It returns bad news too, in `fits` and `refusals`."""
    return _command("plan", [job], flags)


def train(
    job: Path,
    *,
    ranks: int | None = None,
    launcher: str | Sequence[str] | None = None,
    **flags: object,
) -> Result:
    """Starts or resumes a run on this machine, and returns its summary, with its folder in `run`.

    Several `ranks` run under mpirun, or under another `launcher`, such as "srun --mpi=pmix".
    Ctrl-C saves a checkpoint before it raises KeyboardInterrupt. A run that pauses for another
    reason, such as its `walltime`, returns with the `state` "paused".

    >>> convoy.train("job.toml", set={"train.epochs": 5, "optimizer.lr": 3e-4})
    """
    if launcher is None:
        is_alone = ranks is None or ranks <= 1
        launcher = [] if is_alone else ["mpirun", "-np", str(ranks), "--bind-to", "none"]
    words = shlex.split(launcher) if isinstance(launcher, str) else launcher
    return _command("train", [job], {"ranks": ranks, **flags}, words)


def submit(job: Path, **flags: object) -> Result:
    """Queues a job on Slurm or PBS, and returns at once, with the run's folder in `run`."""
    return _command("submit", [job], flags)


def status(run: Path, **flags: object) -> Result:
    """Says where a run or a sweep stands."""
    return _command("status", [run], flags)


def cancel(run: Path, **flags: object) -> Result:
    """Stops a run or a sweep after a last checkpoint."""
    return _command("cancel", [run], flags)


def evaluate(model: Path, **flags: object) -> Result:
    """Scores a run, a checkpoint or an export, as `convoy eval` does."""
    return _command("eval", [model], flags)


def sample(model: Path, **flags: object) -> Result:
    """Generates images or text. `class_=` stands for --class."""
    return _command("sample", [model], flags)


def export(run: Path, output: Path, **flags: object) -> Result:
    """Writes a run's model as safetensors, as ONNX or as a Hugging Face folder."""
    return _command("export", [run], {"output": output, **flags})


@overload
def predict(model: Path, inputs: Path | Sequence[Path], *more: Path, **flags: object) -> Result: ...
@overload
def predict(model: Path, inputs: Array, *, layout: str | None = None, **flags: object) -> Any: ...
def predict(model: Path, inputs: Any, *more: Path, **flags: Any) -> Any:
    """Runs a trained model on files, folders or "data.h5:test", or on an array of samples.

    For paths, the result's `predictions` has a record for each input. An array or a tensor is
    read as `write_dataset` reads its inputs, and gives a NumPy array with a row for each sample:
    a classifier's logits, a mask's class numbers, a regression's values or a restored image, with
    any channels first. With `output=`, the predictions go to that file instead.
    """
    paths = [*inputs, *more] if isinstance(inputs, (list, tuple)) else [inputs, *more]
    if more or all(isinstance(path, (str, os.PathLike)) for path in paths):
        return _command("predict", [model, *paths], flags)
    import numpy as np

    samples = as_array(inputs)
    flags["layout"] = flags.get("layout") or layout_of(samples)
    with scratch_folder(beside=flags.get("output")) as folder:
        save_array(folder / "inputs.npy", samples, type_for_inputs(samples))
        if flags.get("output") is not None:
            return _command("predict", [model, folder / "inputs.npy"], flags)
        flags["output"] = folder / "outputs.npy"
        _command("predict", [model, folder / "inputs.npy"], flags)
        outputs = np.load(flags["output"])
    is_mask = outputs.dtype.kind == "i"
    return outputs if is_mask else np.moveaxis(outputs, -1, 1)
