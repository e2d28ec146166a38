"""Turns Python's values into the words of a command line. No shell ever reads them."""

from __future__ import annotations

import json
import keyword
import os
import re
from collections.abc import Mapping
from typing import Union

Path = Union[str, "os.PathLike[str]"]

# A line of --help, with the name of the flag's value in capitals unless it is a switch.
_OPTION = re.compile(r"^  (?:-\w \[ )?(--[\w-]+)(?: \])?( [A-Z]\S*)?", re.MULTILINE)
# The first branch passes over a whole command line that a message quotes.
_FLAG = re.compile(r"`[^`]*`|(?<!\S)--[a-z][a-z0-9-]*(?=[.,;:)]*(?:\s|$))")


def operand(path: Path) -> str:
    if isinstance(path, Mapping):
        raise TypeError("expected a path, not a command's result; give its 'file' or its 'run'")
    text = os.fspath(path)
    return os.path.join(os.curdir, text) if text.startswith("-") else text


def flag_words(flags: Mapping[str, object]) -> list[str]:
    """`run_dir=x` gives --run-dir=x. True gives a switch, and False and None give nothing.

    A list repeats its flag, and so does a dict, with KEY=VALUE. The values of `set` become TOML.
    """
    words = []
    for name, value in flags.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        value = _plain(value)
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            spell = _toml if name == "set" else _text
            words += [f"{flag}={key}={spell(item)}" for key, item in value.items()]
        elif isinstance(value, (list, tuple)):
            words += [f"{flag}={_text(item)}" for item in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={_text(value)}")
    return words


def with_keywords(message: str, help_text: str) -> str:
    """Spells the flags in a message of the program's as this package takes them.

    A switch is replaced where it stands. Prose does not show where a value ends, so flags with
    values get a note. Flags that the command's help lacks belong to other commands, and stay.
    """
    values = dict(_OPTION.findall(help_text))
    notes = {}

    def respelled(match: re.Match[str]) -> str:
        flag = match[0]
        if flag not in values or flag == "--help":
            return flag
        name = flag[2:].replace("-", "_")
        name += "_" * keyword.iskeyword(name)
        if not values[flag]:
            return f"{name}=True"
        notes[flag] = f"{flag} is {name}={'{KEY: VALUE}' if '=' in values[flag] else '...'}"
        return flag

    message = _FLAG.sub(respelled, message)
    return f"{message}\nIn Python, {', and '.join(notes.values())}" if notes else message


def _plain(value: object) -> object:
    """Paths become strings, and NumPy's and PyTorch's values Python's own."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _text(value: object) -> str:
    value = _plain(value)
    if isinstance(value, (str, int, float)):
        return str(value)
    raise TypeError(f"a flag takes a path, a string or a number, not a {type(value).__name__}")


def _toml(value: object) -> str:
    value = _plain(value)
    if isinstance(value, Mapping):
        pairs = [f"{_toml(key)} = {_toml(item)}" for key, item in value.items()]
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, (str, int)):
        return json.dumps(value, ensure_ascii=False)
    raise TypeError(f"a job's key cannot be set to {value!r}, since TOML has no such value")
