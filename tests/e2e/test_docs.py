"""The manual stays true: its tutorial runs, its links lead somewhere, and its messages exist."""

import csv
import os
import re
from pathlib import Path

import pytest
from pictures import noise, save
from support import ROOT, read_safetensors, read_summary
from test_slurm import cluster, slurm  # noqa: F401

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("tests/*/README.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    links = re.findall(r"\]\(([^):\s]+)\)", prose_of(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", prose_of(ROOT / "README.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_troubleshooting_quotes_real_messages():
    patterns = ["src/**/*.cpp", "src/**/*.h", "include/**/*.h", "cmake/*.cmake", "tools/*.sh"]
    source = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    source = re.sub(r'",?\s+"', "", source)  # Long messages are broken over lines.
    quotes = re.findall(r"^\| `(.+?)` \|", prose_of(ROOT / "docs/troubleshooting.md"), re.MULTILINE)
    assert quotes
    fragments = [fragment.strip() for quote in quotes for fragment in quote.split("…")]
    assert [fragment for fragment in fragments if fragment not in source] == []


def test_the_tutorial_works_as_written(convoy, slurm, tmp_path):  # noqa: F811
    for index in range(100):
        for name, tint in {"cat": (128, 0, 0), "dog": (0, 0, 128)}.items():
            pixels = noise(40 + index % 7, 48, 3, seed=index) // 2 + tint
            ending = "jpg" if index % 2 else "png"
            save(tmp_path / f"photos/{name}/{index}.{ending}", pixels.astype("uint8"))
    (tmp_path / "home").mkdir()
    convoy.env["HOME"] = str(tmp_path / "home")
    del convoy.env["XDG_CONFIG_HOME"]
    convoy.env["PATH"] = f"{Path(convoy.binary).parent}:{os.environ['PATH']}"

    for language, commands in FENCED.findall((ROOT / "docs/tutorial.md").read_text()):
        if language == "sh":
            slurm("bash", "-exc", commands)
            slurm.drain()

    summary = read_summary(tmp_path / "runs/photos")
    assert (summary["state"], summary["ranks"]) == ("done", 2)
    assert summary["job"] is not None
    assert summary["eval"]["samples"] == 40
    assert read_safetensors(tmp_path / "photos.safetensors")["head.weight"].shape == (2, 64)
    with (tmp_path / "predictions.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 100
    assert (tmp_path / "photos.png").exists()
    assert "dog" in (tmp_path / "report.html").read_text()
