"""Writes the expected values that the tests and `doctor` hold convoy to, as PyTorch computes them.

It reads the table of op cases from its standard input, as print_op_cases prints it.
"""

import sys
import tomllib
from pathlib import Path

import loss_fixtures
import op_fixtures
import task_fixtures
import torch
import training_fixtures
from safetensors.torch import save as serialise

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"


def save(name: str, tensors: dict[str, torch.Tensor]) -> None:
    packed = {
        key: (value.float() if value.is_floating_point() else value).detach().contiguous().clone()
        for key, value in tensors.items()
    }
    content = serialise(packed, {"pytorch": torch.__version__})
    (FIXTURES / f"{name}.safetensors").write_bytes(content)


def main() -> None:
    torch.set_default_dtype(torch.float64)
    (ROOT / "tests/fixtures/op_results.bin").write_bytes(op_fixtures.compute(sys.stdin))

    training_cases = tomllib.loads((FIXTURES / "training_cases.toml").read_text())
    start, results = training_fixtures.compute(training_cases)
    save("ten_steps_start", start)
    save("training_cases", results)
    save("task_cases", task_fixtures.compute(FIXTURES / "tasks"))
    save("loss_cases", loss_fixtures.compute())


if __name__ == "__main__":
    main()
