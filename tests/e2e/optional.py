"""The formats whose libraries conda-forge lacks."""

from pathlib import Path

import pytest
from conftest import BINARY

LIBRARIES = {"bmp": "stb", "nii": "libnifti"}


def skip_if_unreadable(name):
    """Skips a test of a file or format so named, if CMake did not find its library.

    CMake is asked, and not the program, so that a plug-in that gets lost fails the test.
    """
    cache = Path(BINARY).parents[1] / "CMakeCache.txt"
    settings = cache.read_text() if cache.exists() else ""
    for ending, library in LIBRARIES.items():
        if ending in name.lower() and f"={library}_INCLUDE_DIR-NOTFOUND" in settings:
            pytest.skip(f"convoy was built without {library}")
