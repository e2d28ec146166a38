"""A run's event file says what metrics.jsonl and samples/ say, whatever happened to the run."""

import json
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import checkpoint_steps, read_metrics, sets, wait_for
from task_cases import prepare

# It reads the folder for each line of its input, as a TensorBoard that stays open does.
OWN_READER = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0, "images": 0})
for _ in sys.stdin:
    tags = events.Reload().Tags()
    read = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in tags["scalars"]}
    for tag in tags["images"]:
        images = events.Images(tag)
        read[tag] = [(e.step, [e.width, e.height, e.encoded_image_string.hex()]) for e in images]
    print(json.dumps(read), flush=True)
"""


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def fields_of(message):
    """A protocol buffer's (number, value) pairs."""
    rest = iter(message)

    def varint():
        byte = next(rest)
        return byte if byte < 0x80 else byte - 0x80 + (varint() << 7)

    def take(count):
        return bytes(next(rest) for _ in range(count))

    readers = {
        0: varint,
        1: lambda: struct.unpack("<d", take(8))[0],
        2: lambda: take(varint()),
        5: lambda: struct.unpack("<f", take(4))[0],
    }
    return [(key >> 3, readers[key & 7]()) for key in rest]


def events_of(run):
    [file] = run.glob("*tfevents*")
    data, events = file.read_bytes(), []
    while data:
        length, length_crc = struct.unpack_from("<QI", data)
        event, event_crc = struct.unpack_from(f"<{length}sI", data, 12)
        assert (length_crc, event_crc) == (masked_crc(data[:8]), masked_crc(event))
        events.append(dict(fields_of(event)))
        data = data[16 + length :]
    assert events[0][3] == b"brain.Event:2"
    return events


def read_plainly(run):
    read = {}
    for event in events_of(run):
        for _, message in fields_of(event.get(5, b"")):
            value = dict(fields_of(message))
            image = dict(fields_of(value.get(4, b"")))
            content = [image[2], image[1], image[4].hex()] if image else value[2]
            read.setdefault(value[1].decode(), []).append([event[2], content])
    return read


@pytest.fixture(params=["plain", "tensorboard"])
def read_events(request, tmp_path):
    """Reads the folder `run`, as lists of [step, value] by tag."""
    if request.param == "plain":
        yield lambda: read_plainly(tmp_path / "run")
        return
    python = os.environ.get("CONVOY_TENSORBOARD_PYTHON")
    if python is None:
        pytest.importorskip("tensorboard", reason="CONVOY_TENSORBOARD_PYTHON is not set")
    command = [python or sys.executable, "-c", OWN_READER, tmp_path / "run"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:

        def read():
            reader.stdin.write(b"\n")
            reader.stdin.flush()
            return json.loads(reader.stdout.readline())

        yield read


def expected_of(run):
    expected = {}
    for record in read_metrics(run):
        step, kind = record.pop("step"), record.pop("kind")
        for name, value in record.items():
            expected.setdefault(f"{kind}/{name}", []).append([step, float(np.float32(value))])
    for step in sorted(int(path.stem[5:]) for path in run.glob("samples/*.png")):
        path = run / f"samples/step-{step}.png"
        image = [*Image.open(path).size, path.read_bytes().hex()]
        expected.setdefault("samples", []).append([step, image])
    return expected


def test_scalars_and_grids_come_once_after_going_back(convoy, tmp_path, read_events):
    job, settings = prepare(tmp_path, "gan")
    settings += ["train.steps=6", "train.eval_every=2", "train.checkpoint_every=4"]
    run = tmp_path / "run"
    convoy.train(job, run, *settings)
    first = read_events()
    assert first == expected_of(run)
    assert [step for step, _ in first["samples"]] == [2, 4, 6]
    assert [step for step, _ in first["train/discriminator_lr"]] == [1, 2, 3, 4, 5, 6]

    (run / "checkpoints/step-6.h5").unlink()
    convoy.train(job, run, *settings, ranks=2)
    assert read_events() == first


def test_a_kill_leaves_no_repeat_and_no_gap(convoy, job, tmp_path, read_events):
    run = tmp_path / "run"
    settings = ["data.test=small.h5:test", "train.select_by=none", "train.checkpoint_every=50"]
    settings += ["optimizer.schedule_steps=50", "train.keep_checkpoints=1000"]
    quiet = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]  # A full pipe would stop the run.
    flags = ["--run-dir", run, "--threads", 1, *sets(*settings, "train.steps=1000000")]
    process = convoy.start("train", job, *flags, prefix=quiet)
    try:
        wait_for(lambda: len(checkpoint_steps(run)) >= 2)
    finally:
        process.kill()
        convoy.finish(process)
    for step in checkpoint_steps(run)[1:]:
        (run / f"checkpoints/step-{step}.h5").unlink()
    [file] = run.glob("*tfevents*")
    file.write_bytes(file.read_bytes()[:-7])

    convoy.train(job, run, *settings, "train.steps=140")
    read = read_events()
    assert read == expected_of(run)
    assert [step for step, _ in read["train/loss"]] == list(range(2, 141, 2))
    assert [step for step, _ in read["test/accuracy"]] == [140]


def test_a_resume_keeps_the_times_and_needs_no_earlier_file(convoy, job, tmp_path):
    def times_up_to(last):
        return {event[2]: event[1] for event in events_of(run)[::-1] if 0 < event[2] <= last}

    run = tmp_path / "run"
    convoy.train(job, run)
    times = times_up_to(20)
    assert len(set(times.values())) == 10
    others = run / "events.out.tfevents.0000000001.another-program"
    others.write_text("theirs")
    convoy.train(job, run, "train.steps=24")
    others.unlink()
    assert times_up_to(20) == times

    next(run.glob("*tfevents*")).unlink()
    convoy.train(job, run, "train.steps=28")
    assert read_plainly(run) == expected_of(run)
