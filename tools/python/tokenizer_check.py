"""Compares `convoy convert --tokenizer` with Hugging Face's tokenizers library.

tools/with-pytorch tools/python/tokenizer_check.py FOLDER TEXT [--code-points] [--forms]
"""

import argparse
import json
import os
import sys
import tempfile
import timeit
from dataclasses import dataclass
from pathlib import Path

import h5py
from program import convoy
from tokenizer_texts import FORMS, code_point_texts, in_form, mixed_text
from tokenizers import Tokenizer


@dataclass(frozen=True)
class Agreement:
    tokens: int
    difference: str  # The first one, with its surroundings. Empty if there is none.


@dataclass(frozen=True)
class Speed:
    """The best of three times in seconds, on all cores. Each includes loading the tokenizer."""

    convoy: float  # The whole command, with writing the dataset.
    one_string: float  # The library, on the text as one string, for which it uses one core.
    in_batch: float  # The library at its fastest: on passages in parallel, and without offsets.


def converted_tokens(folder: Path, name: str, content: str) -> list[int]:
    with tempfile.TemporaryDirectory() as scratch:
        source, dataset = Path(scratch, name), Path(scratch, "tokens.h5")
        source.write_bytes(content.encode())
        convoy("convert", source, "--tokenizer", folder, "-o", dataset)
        with h5py.File(dataset) as file:
            return list(file["train/tokens"][:].tolist())


def agreement(library: Tokenizer, ours: list[int], theirs: list[int]) -> Agreement:
    if ours == theirs:
        return Agreement(len(theirs), "")
    pairs = enumerate(zip([*ours, -1], [*theirs, -1], strict=False))
    place = next(place for place, (one, other) in pairs if one != other)
    around = slice(max(place - 4, 0), place + 6)
    text = library.decode(theirs[around], skip_special_tokens=False)
    return Agreement(len(theirs), f"at {place}, in {text!a}: {ours[around]}, not {theirs[around]}")


def load(folder: Path) -> Tokenizer:
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def compare_text(folder: Path, text: str) -> Agreement:
    """The tokens of the text as one string, with none added."""
    library = load(folder)
    [encoding] = library.encode_batch_fast([text], add_special_tokens=False)
    return agreement(library, converted_tokens(folder, "text.txt", text), encoding.ids)


def compare_mixed_scripts(folder: Path) -> Agreement:
    """With emoji, odd white space and added tokens. convoy cuts this text into many passages."""
    return compare_text(folder, mixed_text(500_000))


def compare_code_points(folder: Path) -> Agreement:
    """It takes about a minute. The texts go in as documents, to spare the library's memory."""
    library, texts = load(folder), code_point_texts()
    lines = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    ours = converted_tokens(folder, "texts.jsonl", lines)
    theirs = []
    for first in range(0, len(texts), 16):
        for encoding in library.encode_batch_fast(texts[first : first + 16]):
            theirs += [*encoding.ids, ours[-1]]  # Each document ends as the last one does.
    return agreement(library, ours, theirs)


def compare_forms(folder: Path) -> dict[str, Agreement]:
    """On mixed scripts, with the folder's vocabulary in the form of each other tokenizer."""
    results = {}
    for form in FORMS:
        with tempfile.TemporaryDirectory() as scratch:
            in_form(load(folder), form).save(f"{scratch}/tokenizer.json")
            results[form] = compare_mixed_scripts(Path(scratch))
    return results


def compare_speed(folder: Path, source: Path) -> Speed:
    os.environ["TOKENIZERS_PARALLELISM"] = "true"
    text = source.read_bytes().decode()
    passages = [text[first : first + 2**14] for first in range(0, len(text), 2**14)]
    with tempfile.TemporaryDirectory() as scratch:
        command = ["convert", source, "--tokenizer", folder, "-o", f"{scratch}/a.h5", "--force"]
        works = [
            lambda: convoy(*command),
            lambda: load(folder).encode(text, add_special_tokens=False),
            lambda: load(folder).encode_batch_fast(passages, add_special_tokens=False),
        ]
        return Speed(*(min(timeit.repeat(work, repeat=3, number=1)) for work in works))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a Hugging Face folder with a tokenizer.json")
    parser.add_argument("text", type=Path, help="a UTF-8 text, such as Tiny Shakespeare")
    parser.add_argument("--code-points", action="store_true", help="also compare every character")
    parser.add_argument("--forms", action="store_true", help="also try other tokenizers' forms")
    arguments = parser.parse_args()
    results = {
        "text": compare_text(arguments.folder, arguments.text.read_bytes().decode()),
        "mixed scripts": compare_mixed_scripts(arguments.folder),
    }
    if arguments.code_points:
        results["code points"] = compare_code_points(arguments.folder)
    if arguments.forms:
        results |= compare_forms(arguments.folder)
    for name, result in results.items():
        print(f"{name}: {result.tokens:,} tokens, {result.difference or 'all equal'}")
    print(compare_speed(arguments.folder, arguments.text))
    if any(result.difference for result in results.values()):
        sys.exit(1)


if __name__ == "__main__":
    main()
