"""Train PyTorch modules with the convoy program.

Importing this package needs neither torch nor numpy, so that it works on a login node.
"""

from typing import TYPE_CHECKING

from ._version import __version__

__all__ = ["__version__", "save_module"]

if TYPE_CHECKING:
    from ._save import save_module
else:

    def __getattr__(name: str) -> object:
        if name == "save_module":
            from ._save import save_module

            return save_module
        raise AttributeError(f"module 'convoy' has no attribute '{name}'")
