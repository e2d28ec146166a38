"""The manual stays true: examples run, links and messages exist, and the reference is whole."""

import csv
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import noise, save
from support import FIXTURES, ROOT, read_safetensors, read_summary, sets, write_arrays

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("tests/*/README.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND_REFERENCE = ROOT / "docs/command-reference.md"
JOB_REFERENCE = ROOT / "docs/job-reference.md"
NONSENSE = "zzzzzzzz"  # It resembles no name, so the program answers with all that it knows.


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples_in(page, language):
    return [text for kind, text in FENCED.findall(page.read_text()) if kind == language]


def section_of(page, title):
    """The text under a heading, with its subsections."""
    pattern = rf"^(#+) {re.escape(title)}\n(.*?)(?=^(?!\1#)#+ |\Z)"
    return re.search(pattern, prose_of(page), re.MULTILINE | re.DOTALL)[2]


def missing_from(text, names):
    """The names that `text` does not show as code."""
    assert names
    shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`(.+?)`", text))))
    return sorted(set(names) - shown)


def choices_for(convoy, job, *settings):
    """The names that the program lists as it refuses the NONSENSE in a setting."""
    message = convoy.refusal("plan", job, *sets(*settings))
    return re.search(r"expected one of: (.*)", message)[1].split(", ")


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
    # An ellipsis stands where the message's format string has {}, or for words that are left out.
    fragments = [fragment.strip() for quote in quotes for fragment in quote.split("…")]
    assert [fragment for fragment in fragments if fragment not in source] == []


def test_the_readme_shows_the_real_plan_of_its_job(convoy, tmp_path):
    def split(rows):
        return {"images": np.full((rows, 28, 28, 1), 9, np.uint8), "labels": np.arange(rows) % 10}

    def without_sizes(line):
        """Planned memory and time depend on the machine."""
        return re.sub(r"[\d.]+ MiB of RAM|[\d:]{8}", "", line)

    write_arrays(tmp_path / "fashion.h5", train=split(60_000), test=split(10_000))
    [job] = examples_in(ROOT / "README.md", "toml")
    (tmp_path / "fashion.toml").write_text(job)
    [session] = examples_in(ROOT / "README.md", "console")
    command, *shown = [line for line in session.splitlines() if line != "..."]
    printed = convoy(*shlex.split(command.removeprefix("$ convoy "))).stdout.splitlines()
    assert shown
    assert set(map(without_sizes, shown)) - set(map(without_sizes, printed)) == set()


def test_the_guide_to_jobs_shows_jobs_that_fit(convoy, tmp_path):
    split = {"images": np.full((128, 8, 8, 3), 9, np.uint8), "labels": np.arange(128) % 10}
    write_arrays(tmp_path / "photos.h5", train=split, val=split | {"images": split["images"] + 1})
    whole, blocks, hinted, augment, *_ = examples_in(ROOT / "docs/jobs.md", "toml")
    network = re.search(r"^\[networks.*?^\]$", whole, re.MULTILINE | re.DOTALL)[0]
    pooling = '{ type = "global_avg_pool" },'
    uses_hint = whole.replace(pooling, pooling + '{ type = "hinted", from = [1, 2] },' + pooling)
    for text in (whole, whole.replace(network, blocks), uses_hint + hinted, whole + augment):
        (tmp_path / "job.toml").write_text(text)
        assert convoy.json("plan", "job.toml", "--device", "cpu")["fits"]


def test_the_reference_has_every_command_and_flag(convoy):
    commands = re.findall(r"^  ([a-z]+)  ", convoy("--help").stdout, re.MULTILINE)
    assert "train" in commands
    introduction = prose_of(COMMAND_REFERENCE).partition("\n## ")[0]
    known = {"--version"}
    for command in commands:
        flags = re.findall(r"^  (?:-\w \[ )?(--[\w-]+)", convoy(command, "--help").stdout, re.M)
        text = section_of(COMMAND_REFERENCE, command)
        for shared in re.findall(r"\[(\w+ flags)\]", text):
            text += section_of(COMMAND_REFERENCE, shared.capitalize())
        assert missing_from(introduction + text, flags) == [], command
        known |= set(flags)
    documented = prose_of(COMMAND_REFERENCE).partition("## Scripts")[0]
    assert set(re.findall(r"`(--[\w-]+)", documented)) - known == set()


@pytest.mark.parametrize(
    ("title", "table", "settings"),
    [
        ("Top level", "", []),
        ("[data]", "data.", []),
        ("[data]", "data.train.", ['data.train={ file = "small.h5" }']),
        ("[data]", "data.train.", ["data.train={ synthetic = [4, 4, 1] }"]),
        ("[data.patch]", "data.patch.", ["task.type=segment"]),
        ("[data.augment]", "data.augment.", []),
        ("[data.augment]", "data.augment.resized_crop.", ["data.augment={}"]),
        ("[data.augment]", "data.augment.rotation.", []),
        ("[data.augment]", "data.augment.scaling.", []),
        ("[data.augment]", "data.augment.noise.", []),
        ("[data.augment]", "data.augment.gamma.", []),
        ("[data.augment]", "data.augment.color_jitter.", []),
        ("[data.augment]", "data.augment.rand_augment.", []),
        ("[data.augment]", "data.augment.erasing.", []),
        ("[data.augment]", "data.augment.mixup.", []),
        ("[task]", "task.features.", ["task.type=gan"]),
        ("[task]", "task.captions.", ["task.type=inpaint"]),
        ("[task]", "task.box.", ["task.type=inpaint"]),
        ("[blocks.NAME]", "blocks.mine.", []),
        ("[optimizer]", "optimizer.", []),
        ("[train]", "train.", []),
        ("[resources]", "resources.", []),
        ("Site profiles", "site.", ["resources.site=slurm"]),
        ("Rates", "site.rates.", ["resources.site=slurm"]),
    ],
)
def test_the_reference_has_every_key(convoy, job, title, table, settings):
    keys = choices_for(convoy, job, *settings, f"{table}{NONSENSE}=1")
    assert missing_from(section_of(JOB_REFERENCE, title), keys) == []


@pytest.mark.parametrize(
    ("title", "table"),
    [("[task]", "task"), ("[optimizer]", "optimizer"), ("[networks.NAME]", "networks.model.skip")],
)
def test_the_reference_has_every_type_with_its_keys(convoy, job, title, table):
    names = types = choices_for(convoy, job, f"{table}.type={NONSENSE}")
    for name in types:
        names = names + choices_for(convoy, job, f"{table}.type={name}", f"{table}.{NONSENSE}=1")
    assert missing_from(section_of(JOB_REFERENCE, title), names) == []


def test_the_tutorial_works_as_written(convoy, slurm, tmp_path):
    for index in range(100):
        for name, tint in {"cat": (128, 0, 0), "dog": (0, 0, 128)}.items():
            pixels = noise(40 + index % 7, 48, 3, seed=index) // 2 + tint
            ending = "jpg" if index % 2 else "png"
            save(tmp_path / f"photos/{name}/{index}.{ending}", pixels.astype("uint8"))
    (tmp_path / "home").mkdir()
    convoy.env["HOME"] = str(tmp_path / "home")
    del convoy.env["XDG_CONFIG_HOME"]
    convoy.env["PATH"] = f"{Path(convoy.binary).parent}:{os.environ['PATH']}"

    for commands in examples_in(ROOT / "docs/tutorial.md", "sh"):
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


def test_the_guide_to_transformers_works_as_written(convoy, tmp_path):
    """Tiny models stand in for those that it downloads."""
    page = ROOT / "docs/transformers.md"
    shutil.copytree(FIXTURES / "huggingface/llama", tmp_path / "smol")
    shutil.copy(FIXTURES / "tokenizer/tokenizer.json", tmp_path / "smol")
    shutil.copytree(FIXTURES / "huggingface/vit", tmp_path / "vit-base")
    [record] = examples_in(page, "json")
    records = [record.replace("three", str(count)) for count in range(20)]
    (tmp_path / "instructions.jsonl").write_text("".join(records))
    (tmp_path / "input.txt").write_text("ROMEO: Name three rivers.\n" * 30)
    for index in range(10):
        save(tmp_path / f"photos/{index % 2}/{index}.png", noise(8, 8, 3, seed=index))

    for line in "".join(examples_in(page, "sh")).splitlines():
        program, *words = shlex.split(line)
        if program == "hf":
            assert (tmp_path / words[-1]).is_dir()
        else:
            convoy(*words, *(sets("train.steps=2") if words[0] == "train" else []))

    assert json.loads((tmp_path / "tuned/config.json").read_text())["model_type"] == "llama"
    assert (tmp_path / "tuned/tokenizer.json").exists()
    assert read_summary(tmp_path / "runs/photos")["state"] == "done"

    job = (tmp_path / "gpt.toml").read_text()
    for layer in examples_in(page, "toml")[0].splitlines():
        job = re.sub(rf"{re.escape(layer.partition(',')[0])}.*", layer, job)
    (tmp_path / "gpt.toml").write_text(job)
    assert round(convoy.json("plan", "gpt.toml", "--device", "cpu")["parameters"] / 1e6) == 11


def test_the_architecture_page_quotes_the_source():
    page = ROOT / "docs/architecture.md"
    excerpts = [text.splitlines() for text in examples_in(page, "cpp") if text.startswith("// ")]
    assert len(excerpts) >= 5
    for heading, *lines in excerpts:
        source = iter((ROOT / heading.removeprefix("// ")).read_text().splitlines())
        assert [line for line in lines if line.strip() != "..." and line not in source] == []


def test_the_architecture_page_names_real_files_and_every_module():
    text = prose_of(ROOT / "docs/architecture.md")
    folders = [ROOT, ROOT / "src", ROOT / "include/convoy"]
    paths = re.findall(r"`(\w+/[\w/-]+\.(?:cpp|h|py))`", text)
    assert len(paths) > 10
    assert [path for path in paths if not any((f / path).exists() for f in folders)] == []
    listed = ", ".join(re.findall(r"^\| ([a-z0-9_, ]+) \|", text, re.MULTILINE)).split(", ")
    assert {path.relative_to(ROOT).parts[1] for path in ROOT.glob("src/*/**/*.txt")} <= set(listed)
