"""The jobs of tests/fixtures/tasks, beside their data."""

import json
import shutil
import tomllib

import h5py
import numpy as np
from support import FIXTURES, read_safetensors, write_arrays

CASES = tomllib.loads((FIXTURES / "tasks/cases.toml").read_text())
EXPECTED = read_safetensors(FIXTURES / "task_cases.safetensors")


def expected(name, part):
    prefix = f"{name}/{part}/"
    return {key[len(prefix) :]: value for key, value in EXPECTED.items() if key.startswith(prefix)}


def as_toml(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"


def prepare(folder, name):
    """Returns the job file, and the case's settings."""
    arrays = {key: EXPECTED[key] for key in ("images", "labels", "masks")}
    arrays["targets"] = EXPECTED[CASES[name].get("targets", "targets")]
    captions = CASES["inpaint"]["captions"]
    arrays["captions"] = np.array(captions * (len(arrays["images"]) // 3), h5py.string_dtype())
    write_arrays(folder / "pictures.h5", train=arrays)
    write_arrays(folder / "text.h5", train={"tokens": EXPECTED["tokens"]})
    with h5py.File(folder / "text.h5", "a") as file:
        file["vocabulary"] = list("\nabcdeé")
    case = CASES[name]
    job = shutil.copy(FIXTURES / f"tasks/{case['job']}.toml", folder)
    return job, [f"{key}={as_toml(value)}" for key, value in case.get("set", {}).items()]
