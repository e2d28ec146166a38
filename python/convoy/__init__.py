"""Train PyTorch modules with the convoy program.

The commands, such as `train`, run the program and return its JSON. Their keyword arguments are its
flags, with underscores for dashes, and `set={"train.epochs": 5}` overrides keys of the job. The
program is the one that CONVOY_BINARY names, or else the one on the PATH.

Importing this package needs neither torch nor numpy, so that it works on a login node.
"""

from typing import TYPE_CHECKING

from ._commands import (
    cancel,
    convert,
    evaluate,
    export,
    inspect,
    new,
    plan,
    predict,
    sample,
    status,
    submit,
    train,
)
from ._datasets import write_dataset
from ._metrics import read_metrics
from ._program import ConvoyError
from ._version import __version__

__all__ = [
    "ConvoyError",
    "__version__",
    "cancel",
    "convert",
    "evaluate",
    "export",
    "inspect",
    "load_weights",
    "new",
    "plan",
    "predict",
    "read_metrics",
    "sample",
    "save_module",
    "status",
    "submit",
    "train",
    "write_dataset",
]

if TYPE_CHECKING:
    from ._save import save_module
    from ._weights import load_weights
else:
    # These import torch, and so wait until they are asked for.
    _MODULES_WITH_TORCH = {"load_weights": "._weights", "save_module": "._save"}

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES_WITH_TORCH:
            raise AttributeError(f"module 'convoy' has no attribute '{name}'")
        return getattr(import_module(_MODULES_WITH_TORCH[name], __name__), name)

    def __dir__() -> list[str]:
        from importlib.util import find_spec

        # help() reads every name that this lists.
        return [name for name in __all__ if name not in _MODULES_WITH_TORCH or find_spec("torch")]
