"""Includes run in one direction, and each library stays inside its module."""

import re
from pathlib import Path

from support import ROOT

# A module may include these, and whatever they may.
USES = {
    "base": [],
    "kernels": [],
    "device": ["base"],
    "os": ["device"],
    "io": ["base"],
    "data": ["io"],
    "convert": ["data"],
    "graph": ["device"],
    "ops": ["graph", "kernels"],
    "plan": ["graph"],
    "job": ["base"],
    "pt2": ["io"],
    "model": ["job", "ops", "pt2"],
    "onnx": ["ops"],
    "selftest": ["model"],
    "engine": ["device", "kernels"],
    "comm": ["device"],
    "run_dir": ["base"],
    "exec": ["plan", "data", "kernels"],
    "weights": ["exec", "run_dir", "pt2"],
    "eval": ["exec", "job"],
    "train": ["eval", "os", "weights"],
    "fit": ["train", "cluster", "model"],
    "cluster": ["job", "plan", "run_dir"],
    "report": ["cluster"],
    "session": ["model", "onnx", "convert", "engine", "comm", "fit", "selftest", "report"],
    "cli": ["session"],
    "app": ["cli"],
    "api": ["cli"],
}
# Plain structs that hold no arithmetic.
OPEN_TO_ALL = {
    "convoy/kernels/step_inputs.h",
    "convoy/kernels/reduce_tree.h",
    "convoy/data/patch_spec.h",
    "convoy/data/row_content.h",
}
HOMES = {
    r"spdlog/|nlohmann/|xxhash": "src/base/",
    r"toml\+\+/": "src/job/",
    r"hdf5|lzf": "src/io/hdf5/",
    r"utf8proc|pcre2": "src/io/text/",
    r"jpeglib|png\.h|zlib|stb|zimg|archive|gif_lib|tiffio|pugixml|webp/|nifti": "src/io/",
    r"onnx/|google/protobuf/": "src/onnx/plugin/",
    r"Eigen/": "src/eval/quality/distances.cpp",
    r"oneapi/|omp\.h": "src/engine/cpu/",
    r"hwloc": "src/os/topology.cpp",
    r"mpi\.h": "src/comm/mpi/",
    r"cublas|cudnn|cuda_": "src/engine/cuda/",
    r"nccl": "src/comm/nccl/",
    r"boost/crc": "src/run_dir/",
    r"boost/(?!crc)": "src/cli/",
}


def reach(module):
    return {module}.union(*(reach(used) for used in USES[module]))


def module_of(path):
    """Of a path below src/ or include/convoy/, where the public headers lie at the top."""
    return path.parts[0] if len(path.parts) > 1 else "api"


def includes():
    """Yields each (module, file, header)."""
    for folder in (ROOT / "include/convoy", ROOT / "src"):
        for path in [*folder.rglob("*.h"), *folder.rglob("*.cpp"), *folder.rglob("*.cu")]:
            for header in re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE):
                yield module_of(path.relative_to(folder)), str(path.relative_to(ROOT)), header


def test_modules_include_only_what_lies_below_them():
    own = [entry for entry in includes() if entry[2].startswith(("convoy/", ".."))]
    assert len(own) > 100
    assert [
        (file, header)
        for module, file, header in own
        if header not in OPEN_TO_ALL
        and module_of(Path(*Path(header).parts[1:])) not in reach(module)
    ] == []


def test_libraries_stay_private():
    for library, home in HOMES.items():
        users = {file for _, file, header in includes() if re.match(library, header)}
        assert users, library
        assert [file for file in users if not file.startswith(home)] == []


def names_that_model_defines():
    """Those of its tasks, optimizers and layers. A layer's row is {"name", keys, function}."""
    model = ROOT / "src/model"
    tasks = {path.stem for path in model.glob("tasks/*.cpp")}
    optimizers = {path.stem for path in model.glob("optimizers/*.h")}
    row = re.compile(r'\{"(\w+)", (?:keys|\{[^{}]*\}), [a-z]')
    layers = {name for path in model.glob("layers/*.cpp") for name in row.findall(path.read_text())}
    names = tasks | optimizers | layers
    assert {"gan", "adamw", "conv", "dense", "batch_norm", "concat", "upsample", "gru"} <= names
    return names


def test_only_model_knows_tasks_optimizers_and_layers_by_name():
    """No other module may hold such a name as a string, and so none can compare it."""
    # The ops and their kernels share some names with layers, and the self-test has a case for each.
    exempt = {"model", "ops", "onnx", "kernels", "engine", "selftest"}
    # These mean something else by the word: a random stream, a unit, a tokenizer's key, and the
    # command that loads a site's software.
    homonyms = {
        ("src/cluster/site.cpp", "module"),
        ("src/data/cases/training_patches.cpp", "patches"),
        ("src/train/data_budget.cpp", "positions"),
        ("src/io/text/bpe/merger.cpp", "dropout"),
    }
    names = names_that_model_defines()
    sources = {file for module, file, _ in includes() if module not in exempt}
    assert len(sources) > 100
    assert {
        (file, text)
        for file in sources
        for text in re.findall(r'//.*|"((?:[^"\\\n]|\\.)*)"', (ROOT / file).read_text())
        if text in names
    } == homonyms


def test_optimizers_include_only_kernels():
    """The engines compile them."""
    own = {path.name for path in (ROOT / "src/model/optimizers").glob("*.h")}
    headers = {header for _, file, header in includes() if "/model/optimizers/" in file}
    assert {header for header in headers - own if not header.startswith("convoy/kernels/")} == set()
    assert headers


def test_the_command_line_holds_only_arguments_and_printing():
    sources = [*ROOT.glob("src/**/*.cpp"), *ROOT.glob("src/**/*.h"), *ROOT.glob("include/**/*.h")]
    use = re.compile(r"\bArguments[&*(]|(class|cli::) ?Arguments\b")
    cli = ROOT / "src/cli"
    assert {path.parent for path in sources if use.search(path.read_text())} == {cli}
    assert sum(len(path.read_text().splitlines()) for path in cli.iterdir()) < 2500


def test_no_math_library_decides_a_kernels_bits():
    """Square roots and fused multiply-adds are exact, and so the same everywhere."""
    inexact = "(log|log1p|log2|exp|exp2|expm1|pow|sin|cos|tan|tanh|erf)"
    call = re.compile(rf"\b({inexact}f|std::{inexact})\(")
    headers = list((ROOT / "include/convoy/kernels").glob("*.h"))
    assert len(headers) > 20
    assert [path.name for path in headers if call.search(path.read_text())] == []
