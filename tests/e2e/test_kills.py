"""SIGKILL at seeded moments. CONVOY_TEST_KILLS sets how many."""

import os
import random
import signal
import time

import pytest
from endless import QUIET, endless_command, ends_like_an_unbroken_run, logged_steps
from support import (
    checkpoint_steps,
    children_of,
    find_rank,
    is_alive,
    read_metrics,
    sets,
    stray_files,
    wait_for,
)

KILLS = int(os.environ.get("CONVOY_TEST_KILLS", "10"))
KILLS_PER_RUN = 5
# Most of the time goes into saving and evaluating, where a kill could do harm.
BUSY = ["train.log_every=1", "train.checkpoint_every=2", "train.eval_every=3"]


def kill_once(convoy, job, chance, device, env):
    """Returns when no rank is left."""
    ranks = chance.randint(1, 4)
    further = chance.randint(0, 5)
    steps = logged_steps(convoy) + further
    command = endless_command(job, *sets(*BUSY), "--device", device)
    launcher = convoy.start(*command, ranks=ranks, prefix=QUIET, env=env)
    try:
        processes = [wait_for(lambda rank=rank: find_rank(launcher, rank)) for rank in range(ranks)]
        wait_for(lambda: logged_steps(convoy) >= steps)
        time.sleep(chance.uniform(0, 0.03 if further else 0.5))
        assert sorted(children_of(launcher.pid)) == sorted(processes)
        os.kill(chance.choice([launcher.pid, *processes]), signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, processes)))
    finally:
        launcher.terminate()
        result = convoy.finish(launcher)
    assert result.returncode != 0


@pytest.mark.parametrize(
    ("seed", "device"),
    [(seed, "cuda" if seed % 4 == 1 else "cpu") for seed in range(KILLS // KILLS_PER_RUN)],
)
def test_killed_runs_end_like_an_unbroken_one(convoy, job, tmp_path, seed, on_device):
    run, chance, saved = tmp_path / "run", random.Random(seed), 0
    for _ in range(KILLS_PER_RUN):
        kill_once(convoy, job, chance, **on_device)
        earlier, saved = saved, max([0, *checkpoint_steps(run)])
        assert saved >= earlier
        if saved > 0:
            convoy("inspect", f"run/checkpoints/step-{saved}.h5")
            taken = (run / "metrics.jsonl").read_text().count('"train"')
            assert saved <= taken <= saved + 2
    assert ends_like_an_unbroken_run(convoy, job, *BUSY, **on_device)
    steps = [record["step"] for record in read_metrics(run, "train")]
    assert steps == list(range(1, saved + 6))
    assert stray_files(run) == []
    assert "damaged" not in (tmp_path / "stderr.txt").read_text()
