"""Writing the file of save_module: torch.export's zip, with more members under convoy/.

| Member | Holds |
|---|---|
| manifest.json | The format's version |
| evaluation.json | The graph of evaluation mode, over the weights of the training graph |
| batch.json | What the module computed for the stored batch |
| tensors.json, tensor_N | The batch's inputs and draws, and the evaluation graph's constants |
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

FORMAT = 1

_GRAPH = "models/model.json"
_CONSTANTS = "data/constants/model_constants_config.json"
_FRAME = re.compile(r'^\s*File "([^"]*)", line (\d+)', re.MULTILINE)


class _Saved(zipfile.ZipFile):
    """What torch.export.save writes for a program, in a folder that the caller removes."""

    def __init__(self, program: ExportedProgram, folder: Path) -> None:
        torch.export.save(program, folder / "model.pt2")
        super().__init__(folder / "model.pt2")
        self.members = {name.split("/", 1)[1]: name for name in self.namelist()}

    def json(self, member: str) -> Any:
        return json.loads(self.read(self.members[member]), object_hook=_with_short_trace)


def _with_short_trace(table: dict[str, Any]) -> dict[str, Any]:
    """Keeps of a node's traceback only the user's line, since runs and exports copy the graph."""
    if isinstance(table.get("stack_trace"), str):
        frames = _FRAME.findall(table.pop("stack_trace"))
        pytorchs = (os.path.dirname(torch.__file__) + os.sep, "torch/")
        for file, line in [frame for frame in frames if not frame[0].startswith(pytorchs)][-1:]:
            table["stack_trace"] = f'File "{os.path.basename(file)}", line {line}'
    return table


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.tensors: dict[str, Any] = {}

    def open(self, member: str, size: int) -> Any:
        info = zipfile.ZipInfo(f"model/{member}")  # Its date is fixed, so that files repeat.
        info.file_size = size
        return self._archive.open(info, "w")

    def write(self, member: str, content: bytes) -> None:
        with self.open(member, len(content)) as file:
            file.write(content)

    def write_json(self, member: str, content: Any) -> None:
        self.write(member, json.dumps(content, separators=(",", ":"), allow_nan=False).encode())

    def copy(self, source: _Saved, member: str, target: str) -> None:
        info = source.getinfo(source.members[member])
        with source.open(info) as old, self.open(target, info.file_size) as new:
            shutil.copyfileobj(old, new, 1 << 20)


def _add_evaluation(writer: _Writer, evaluation: _Saved, trained_constants: set[str]) -> None:
    """Tensors that forward() makes are numbered in each export, so these get names of their own."""
    graph = evaluation.json(_GRAPH)
    constants = evaluation.json(_CONSTANTS)["config"]
    copied = set()
    for spec in graph["graph_module"]["signature"]["input_specs"]:
        name = spec.get("tensor_constant", {}).get("tensor_constant_name")
        if name is not None:
            new_name = spec["tensor_constant"]["tensor_constant_name"] = f"{name} (evaluation)"
        else:
            name = new_name = spec.get("buffer", {}).get("buffer_name")
            if name not in constants or name in trained_constants:
                continue
        member = constants[name]["path_name"]
        writer.tensors[new_name] = {**constants[name], "path_name": f"evaluation_{member}"}
        if member not in copied:
            writer.copy(evaluation, f"data/constants/{member}", f"convoy/evaluation_{member}")
            copied.add(member)
    writer.write_json("convoy/evaluation.json", graph)


def _add_tensor(writer: _Writer, name: str, tensor: Tensor) -> None:
    # These are the schema's numbers for the types and for the strided layout.
    if tensor.dtype == torch.bool:
        dtype, code = torch.bool, 12
    else:
        dtype, code = (torch.float32, 7) if tensor.is_floating_point() else (torch.int64, 5)
    content = bytearray(tensor.numel() * dtype.itemsize)
    if content:
        torch.frombuffer(content, dtype=dtype).copy_(tensor.detach().flatten())
    member = f"tensor_{len(writer.tensors)}"
    writer.write(f"convoy/{member}", bytes(content))
    meta = {
        "dtype": code,
        "sizes": [{"as_int": size} for size in tensor.shape],
        "strides": [{"as_int": step} for step in torch.empty(tensor.shape, device="meta").stride()],
        "storage_offset": {"as_int": 0},
        "layout": 7,
    }
    payload = {"path_name": member, "is_param": False, "use_pickle": False, "tensor_meta": meta}
    writer.tensors[name] = payload


class PendingFile:
    """A file that appears under its name only when publish() has completed it."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix=".convoy-", dir=self._path.parent)
        self._saved: list[_Saved] = []

    def __enter__(self) -> PendingFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard_programs()
        self._folder.cleanup()

    def add_program(self, program: ExportedProgram) -> None:
        """The training graph comes first. It is saved now, while the module has these tensors."""
        self._saved.append(_Saved(program, Path(tempfile.mkdtemp(dir=self._folder.name))))

    def load_training(self) -> nn.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch warns of its own buffers.
            module: nn.Module = torch.export.load(self._saved[0].filename).module()
        return module

    def discard_programs(self) -> None:
        while self._saved:
            self._saved.pop().close()

    def publish(self, batch: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        training, evaluation = self._saved
        whole = Path(self._folder.name) / "whole"
        with whole.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                writer = _Writer(archive)
                for member in training.members:
                    if member == _GRAPH:
                        writer.write_json(member, training.json(member))
                    elif member != ".data/serialization_id":
                        writer.copy(training, member, member)
                writer.write_json("convoy/manifest.json", {"format": FORMAT})
                _add_evaluation(writer, evaluation, set(training.json(_CONSTANTS)["config"]))
                for name, tensor in tensors.items():
                    _add_tensor(writer, name, tensor)
                writer.write_json("convoy/tensors.json", {"config": writer.tensors})
                writer.write_json("convoy/batch.json", batch)
            file.flush()
            os.fsync(file.fileno())
        whole.replace(self._path)
