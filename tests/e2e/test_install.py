"""An installed convoy, after its prefix has moved. tools/check-install goes further."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from installing import BUILD, cmake, install_and_move
from PIL import Image
from support import ROOT, sets

MODULE_COMMANDS = {
    "modules": "/usr/bin/modulecmd",
    "lmod": os.environ.get("LMOD_CMD", "/usr/share/lmod/lmod/libexec/lmod"),
}

pytestmark = pytest.mark.xdist_group("install")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("install"))


@pytest.fixture
def installed(convoy, prefix):
    convoy.binary = prefix / "bin/convoy"
    return convoy


def test_it_converts_with_its_own_plugins_and_trains_a_shipped_job(installed, prefix, tmp_path):
    for i in range(20):
        folder = tmp_path / f"pictures/{i % 10}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), 10 * i, np.uint8)).save(folder / f"{i}.tiff")
    log = installed("convert", "pictures", "-o", "ten.h5", env={"LD_DEBUG": "files"}).stderr
    assert f"{prefix}/lib/convoy/libconvoy_tiff.so" in log
    assert str(BUILD) not in log

    job = prefix / "share/convoy/jobs/fashion.toml"
    settings = ["data.train=ten.h5", "data.eval=ten.h5", "train.batch=4", "train.micro_batch=2"]
    assert installed.train(job, "run", *settings, ranks=2)["state"] == "done"
    site = prefix / "share/convoy/pbs/slurm.toml"
    script = installed("script", job, *sets(*settings), "--site", site).stdout
    assert f"convoy={shlex.quote(str(installed.binary))}\n" in script


def test_nothing_in_it_names_the_sources_the_build_or_the_first_prefix(installed, prefix):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    assert len(files) > 80
    places = [f"{ROOT}/", f"{BUILD}/", f"{prefix.parent}/first"]
    for path in files:
        if path.read_bytes().startswith(b"\x7fELF"):
            text = installed.program("readelf", "-d", path).stdout
        else:
            text = path.read_text(errors="replace")
        assert [place for place in places if place in text] == [], path


def test_a_copy_of_the_shared_folder_serves_as_a_checkout(convoy, prefix, fashion, tmp_path):
    mine = shutil.copytree(prefix / "share/convoy", tmp_path / "mine")
    convoy.env.pop("CONVOY_BINARY", None)
    convoy.env["PATH"] = f"{prefix}/bin:{convoy.env['PATH']}"
    made = convoy.program(mine / "datasets/fashion-mnist.sh")
    assert made.returncode == 0, made.stderr
    assert convoy.json("plan", mine / "jobs/fashion.toml")["fits"]


def test_the_manual_is_there_and_its_links_hold(prefix):
    manual = prefix / "share/doc/convoy"
    pages = [manual / "README.md", *manual.glob("docs/*.md")]
    assert len(pages) == 1 + len(list(ROOT.glob("docs/*.md")))
    for page in pages:
        for link in re.findall(r"\]\((?!http|#|(?:\.\./)?tests/)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page, link)


def test_only_two_headers_are_public(prefix):
    headers = (prefix / "include").rglob("*.h")
    public = {path.name for path in headers if path.read_text().startswith("// PUBLIC API")}
    assert public == {"convoy.h", "layer.h"}


@pytest.mark.parametrize("system", MODULE_COMMANDS)
def test_a_link_to_the_module_file_loads_and_unloads(convoy, prefix, tmp_path, system):
    if not Path(MODULE_COMMANDS[system]).exists():
        pytest.skip(f"needs {MODULE_COMMANDS[system]}")
    (tmp_path / "site/convoy").mkdir(parents=True)
    (file,) = (prefix / "share/modulefiles/convoy").iterdir()
    (tmp_path / "site/convoy" / file.name).symlink_to(file)
    script = f"""
        set -e
        module() {{ eval "$({MODULE_COMMANDS[system]} bash "$@")"; }}
        module load convoy
        command -v convoy
        echo "$CONVOY_ROOT"
        module unload convoy
        echo "${{CONVOY_ROOT:-gone}}:$PATH"
    """
    env = {"MODULEPATH": str(tmp_path / "site"), "HOME": str(tmp_path)}
    result = convoy.program("bash", "-c", script, env=env)
    assert result.returncode == 0, result.stderr
    program, root, after = result.stdout.splitlines()
    assert (program, root) == (f"{prefix}/bin/convoy", str(prefix))
    assert after.startswith("gone:") and str(prefix) not in after


def test_modules_folders_are_kept_but_not_stubs_or_sysroots(tmp_path):
    contents = {"run": "libsz.so.2", "link": "libhdf5.so.310", "empty": "libgcc.a"}
    contents |= {"stubs": "libcuda.so.1", "sysroot": "libc.so.6"}
    for folder, library in contents.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / library).touch()
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(folders LANGUAGES CXX)
        include("{ROOT}/cmake/LibraryFolders.cmake")
    """)
    env = os.environ | {
        "LD_LIBRARY_PATH": f"{tmp_path}/run::.",
        "LIBRARY_PATH": ":".join(f"{tmp_path}/{name}" for name in contents if name != "run"),
    }
    listed = cmake("-S", tmp_path, "-B", tmp_path / "build", "-L", env=env)
    folders = re.search("CONVOY_LIBRARY_FOLDERS:STRING=(.*)", listed)[1].split(";")
    assert [Path(path).name for path in folders if str(tmp_path) in path] == ["run", "link"]
    assert not {"", ".", "/usr/lib", "/usr/lib/x86_64-linux-gnu"} & set(folders)
