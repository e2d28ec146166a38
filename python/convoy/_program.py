"""Finds the convoy program, runs one of its commands, and reads the result."""

from __future__ import annotations

import codecs
import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from ._arguments import with_keywords
from ._version import __version__

Result = dict[str, Any]

_ERASE_LINE = "\r\033[K"
_KEPT_LOG_CHARACTERS = 1 << 20
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d "
# A message may have several lines. It ends at the log's next line, or at a notice from mpirun.
_ERROR = re.compile(rf"^(?:{_TIME})?error: (.*?)(?=^{_TIME}|^-{{20}}|\Z)", re.MULTILINE | re.DOTALL)


class ConvoyError(RuntimeError):
    """The program failed, or could not be started.

    `exit_status` is the program's: 2 for bad input, 3 for a job that does not fit, 1 for other
    failures, and minus the signal's number if one ended it. It is None if nothing ran.
    """

    def __init__(self, message: str, exit_status: int | None = None) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def run_program(words: Sequence[str], launcher: Sequence[str] = ()) -> Result:
    """Runs `convoy WORDS --json`, and shows its log on sys.stderr as it comes.

    A command that prints its result has succeeded, whatever its exit status. That is how the
    program gives a verdict, such as a plan that does not fit or a run that has paused.
    """
    if launcher and shutil.which(launcher[0]) is None:
        raise ConvoyError(
            f"{launcher[0]} was not found; load the module of the MPI that convoy was built with, "
            "or give another launcher, such as launcher=['srun', '--mpi=pmix']"
        )
    command = [*launcher, _find_program(), *words, "--json"]
    environment = dict(os.environ)
    if sys.stderr.isatty() or _is_notebook():
        environment.setdefault("CONVOY_PROGRESS", "1")
    with tempfile.TemporaryFile() as output:
        status, log = _run_to_its_end(command, environment, output, bool(launcher))
        output.seek(0)
        result = _result_in(output.read().decode(errors="replace"))
    if result is None or status < 0:
        message = _message_in(log, status)
        if "--" in message:
            message = with_keywords(message, _help_of(words[0]))
        raise ConvoyError(message, status)
    return result


def _find_program() -> str:
    name = os.environ.get("CONVOY_BINARY")
    path = shutil.which(name or "convoy")
    if path is None and name:
        raise ConvoyError(f"CONVOY_BINARY is {name}, which is no program; name bin/convoy itself")
    if path is None:
        raise ConvoyError(
            "the program convoy was not found, and pip installs only this package. Build it as "
            "docs/installing.md says, or load its module. Then put its folder on the PATH, or set "
            "CONVOY_BINARY to the program's path"
        )
    path = os.path.abspath(path)
    _require_same_version(path, os.stat(path).st_mtime_ns)
    return path


@functools.cache
def _require_same_version(path: str, _modified: int) -> None:
    try:
        answer = subprocess.run(
            [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except OSError as error:
        raise ConvoyError(f"{path} does not start: {error.strerror}") from error
    if answer.returncode != 0:
        raise ConvoyError(
            f"{path} does not start; load the modules that it was built with. It said: "
            + answer.stderr.strip()
        )
    if answer.stdout.split() != ["convoy", __version__]:
        raise ConvoyError(
            f"this package is convoy {__version__}, but {path} is {answer.stdout.strip()!r}; "
            "install the package from that program's sources, or choose the matching program with "
            "PATH or CONVOY_BINARY"
        )


def _help_of(command: str) -> str:
    words = [_find_program(), command, "--help"]
    return subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    ).stdout


def _is_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _run_to_its_end(
    command: list[str], environment: dict[str, str], output: IO[bytes], has_launcher: bool
) -> tuple[int, str]:
    """Returns the exit status and the end of the log. KeyboardInterrupt waits for the program."""
    # After SIGINT or SIGTERM, mpirun kills the ranks too soon for a checkpoint. So the program
    # gets a session of its own, where the terminal's Ctrl-C does not reach it.
    pause, stop = (signal.SIGUSR1, signal.SIGTERM) if has_launcher else (signal.SIGINT,) * 2
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    leave = pause if has_launcher else signal.SIGTERM
    with process, _signalled_if_python_dies(process, leave):
        try:
            log = _relay_log(process)
        except KeyboardInterrupt:
            process.send_signal(pause)
            if has_launcher:
                print("\nsaving a checkpoint; a second Ctrl-C stops at once", file=sys.stderr)
            _wait_after_interrupt(process, stop)
            raise
        except BaseException:
            process.send_signal(leave)
            process.communicate()
            raise
    return process.returncode, log


def _wait_after_interrupt(process: subprocess.Popen[bytes], stop: signal.Signals) -> None:
    while True:
        try:
            _relay_log(process)
            return
        except KeyboardInterrupt:
            process.send_signal(stop)
            stop = signal.SIGKILL


@contextlib.contextmanager
def _signalled_if_python_dies(
    process: subprocess.Popen[bytes], sign: signal.Signals
) -> Iterator[None]:
    """A run must not train on unseen, with its folder locked, after a notebook's restart.

    The shell's `read` returns when its pipe closes, which happens however this process ends.
    """
    script = f"read -r line || kill -s {sign.name.removeprefix('SIG')} {process.pid}"
    guard = subprocess.Popen(
        ["/bin/sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True
    )
    try:
        yield
    finally:
        guard.communicate(b"\n")


def _relay_log(process: subprocess.Popen[bytes]) -> str:
    """Copies the log to sys.stderr, which in a notebook is not the process's standard error."""
    assert process.stderr is not None
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    # A notebook can return to the start of a line, but not erase it.
    erase = f"\r{'':79}\r" if _is_notebook() else _ERASE_LINE
    log = ""
    while chunk := os.read(process.stderr.fileno(), 1 << 16):
        text = decoder.decode(chunk)
        log = (log + text)[-_KEPT_LOG_CHARACTERS:]
        sys.stderr.write(text.replace(_ERASE_LINE, erase))
        sys.stderr.flush()
    process.wait()
    return log


def _result_in(output: str) -> Result | None:
    """None unless it is whole. A launcher may print lines of its own around it."""
    start = re.search(r"^\{", output, re.MULTILINE)
    try:
        return json.JSONDecoder().raw_decode(output, start.start())[0] if start else None
    except json.JSONDecodeError:
        return None


def _message_in(log: str, status: int) -> str:
    lines = [line.rpartition(_ERASE_LINE)[2] for line in log.split("\n")]
    text = "\n".join(lines).strip()
    if error := _ERROR.search(text):
        return error[1].strip()
    ending = f"by signal {-status}" if status < 0 else f"with exit status {status}"
    return "\n".join([f"convoy ended {ending}, and gave no result", *text.splitlines()[-20:]])
