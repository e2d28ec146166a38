"""When submitted jobs go on and when they stop, against a stand-in for PBS."""

import json
import shutil
import statistics

import pytest
from fake_pbs import OUT_OF_TIME, FakePbs
from support import read_summary, sets, wait_for

RUN = "runs/small"
INSIDE = sets("site.successors=inside")
ENDLESS = sets("train.steps=1000000", "train.log_every=100", "optimizer.schedule_steps=50")


@pytest.fixture
def pbs(convoy):
    return FakePbs(convoy, "pbspro")


def submit(convoy, *flags, site="pbspro", **options):
    return convoy("submit", "small.toml", "--site", site, *flags, **options)


def kill_script(when):
    """Settings for a launcher that is killed with its script, as by the scheduler."""
    launcher = f"sh -c '\"$@\" {when}; kill -KILL $PPID' sh"
    return sets(f'site.launcher="""{launcher}"""')


@pytest.mark.parametrize("kind", ["torque", "pbspro"])
def test_jobs_queued_in_advance_finish_the_run_and_leave_nothing(convoy, job, kind):
    pbs = FakePbs(convoy, kind)
    shown = submit(convoy, "--dry-run", site=kind).stdout
    assert "qsub -W depend=afterany:JOB2 " in shown
    assert not pbs.queue()

    submit(convoy, site=kind)
    assert [words[:-1] for words in pbs.queue().values()] == [
        [],
        ["-W", "depend=afterany:1.head"],
        ["-W", "depend=afterany:2.head"],
    ]
    assert read_summary(convoy.folder / RUN)["state"] == "queued"
    assert "already has job 1" in submit(convoy, site=kind, status=2).stderr
    assert pbs.run_next(OUT_OF_TIME) == [0]
    status = convoy.json("status", RUN)
    assert (status["state"], status["step"], len(status["jobs"])) == ("queued", 1, 2)
    assert status["last_job"]["why"] == "it paused with a checkpoint before its walltime"

    assert pbs.run_next() == [0]
    assert not pbs.queue()
    assert convoy.json("status", RUN)["weights_hash"] == convoy.train(job, "whole")["weights_hash"]
    assert "nothing was queued" in submit(convoy, site=kind).stdout
    assert "seed was 1" in submit(convoy, *sets("train.seed=2"), site=kind, status=2).stderr
    submit(convoy, *sets("train.steps=25"), site=kind)
    pbs.run_next()
    assert convoy.json("status", RUN)["step"] == 25


def test_jobs_queue_their_successors_up_to_the_cap(convoy, job, pbs):
    submit(convoy, *INSIDE, *sets("site.max_jobs=2"))
    pbs.run_next(OUT_OF_TIME)
    assert pbs.queue()[2][:2] == ["-W", "depend=afterany:1.head"]
    pbs.run_next(OUT_OF_TIME)
    assert not pbs.queue()
    status = convoy.json("status", RUN)
    assert (status["state"], status["step"]) == ("paused", 2)
    assert "max_jobs = 2" in status["advice"][0]


def test_a_node_that_may_not_submit_still_trains(convoy, job, pbs):
    submit(convoy, *INSIDE)
    (pbs.folder / "refuse").touch()
    assert pbs.run_next(OUT_OF_TIME) == [0]
    status = convoy.json("status", RUN)
    assert (status["state"], status["step"]) == ("paused", 1)
    assert 'Bad UID for job execution); set successors = "advance"' in status["advice"][0]


def test_a_probe_finds_out_that_nodes_may_not_submit(convoy, job, pbs):
    def probe():
        submit(convoy, *INSIDE, *sets("site.launcher=/bin/true"), "--probe")

    probe()
    (pbs.folder / "refuse").touch()
    assert pbs.run_next() == [0]
    (pbs.folder / "refuse").unlink()
    result = submit(convoy, *INSIDE, "--dry-run")
    assert "Bad UID" in result.stderr
    assert "qsub -W depend=afterany:JOB2 " in result.stdout

    probe()
    assert pbs.run_next() == [0]
    assert (pbs.queue(), pbs.deleted()) == ({}, ["3.head"])
    assert "JOB1" not in submit(convoy, *INSIDE, "--dry-run").stdout


def test_a_submission_that_times_out_is_not_queued_twice(convoy, job, pbs):
    (pbs.folder / "time-out").touch()
    submit(convoy, *INSIDE)
    assert list(pbs.queue()) == [1]
    (pbs.folder / "time-out").touch()
    assert pbs.run_next(OUT_OF_TIME) == [0]
    assert list(pbs.queue()) == [2]
    status = convoy.json("status", RUN)
    assert ([entry["id"] for entry in status["jobs"]], status["advice"]) == (["2"], [])

    # A job that the queue did not list in time leaves the run to the one that is on record.
    script = convoy.folder / RUN / "cluster/submit-1/job.sh"
    assert pbs.run_script(script, 9).returncode == 0
    assert (read_summary(convoy.folder / RUN)["starts"], list(pbs.queue())) == (1, [2])
    (script.parent / "jobs/2.begun").touch()
    (pbs.folder / "2.running").touch()
    assert pbs.run_script(script, 9).returncode == 0
    assert (read_summary(convoy.folder / RUN)["starts"], list(pbs.queue())) == (1, [2])


def test_an_element_takes_over_from_one_that_was_killed_while_it_submitted(convoy, job, pbs):
    submit(convoy, *INSIDE, *sets("sweep.train.seed=[1, 2]", "site.launcher=/bin/false"))
    folder = convoy.folder / RUN / "cluster/submit-1"
    (folder / "submitting-1").write_text("1")
    (pbs.folder / "1.job").unlink()
    pbs.run_script(folder / "job.sh", 1, index=2)
    assert [words[:4] for words in pbs.queue().values()] == [
        ["-J", "1-2", "-W", "depend=afterany:1[].head"]
    ]


def test_a_refused_successor_is_queued_later_and_sigterm_saves(convoy, job, pbs):
    submit(convoy, *INSIDE, *ENDLESS, *sets("site.max_jobs=1"))
    run = convoy.folder / RUN
    (pbs.folder / "refuse").touch()
    script = pbs.start_script(run / "cluster/submit-1/job.sh", 1)
    wait_for(lambda: read_summary(run).get("reached_step"))
    (pbs.folder / "refuse").unlink()
    wait_for(lambda: 2 in pbs.queue())
    script.terminate()
    assert convoy.finish(script).returncode == 0
    (pbs.folder / "1.job").unlink()
    status = convoy.json("status", RUN)
    assert (status["state"], status["step"]) == ("queued", status["reached_step"])
    assert status["last_job"]["why"] == "it paused with a checkpoint on SIGTERM"
    assert pbs.run_next(OUT_OF_TIME) == [0]
    assert read_summary(run)["step"] == status["step"] + 1


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("site.launcher=/bin/false", "it ended before training began"),
        (
            "site.setup=echo no such module; exit 1",
            "it ended before training began: no such module",
        ),
    ],
)
def test_three_jobs_without_progress_end_the_chain(convoy, job, pbs, setting, why):
    submit(convoy, *INSIDE, *sets(setting))
    for state in ("queued", "queued", "failed"):
        assert pbs.run_next() == [1]
        status = convoy.json("status", RUN)
        assert (status["state"], status["last_job"]["why"]) == (state, why)
    assert not pbs.queue()
    assert any("3 jobs in a row ended without a new checkpoint" in s for s in status["advice"])


def test_a_job_that_is_run_again_counts_against_nothing(convoy, job, pbs):
    submit(convoy, *INSIDE, *kill_script("--help"), *sets("site.max_jobs=1"))
    folder = convoy.folder / RUN / "cluster/submit-1"
    for _ in range(5):
        assert pbs.run_script(folder / "job.sh", 1).returncode == -9
    assert list(pbs.queue()) == [1, 2]
    fourth = json.loads((folder / "runs/run/attempt-4.json").read_text())
    assert fourth["ending"]["why"] == "the scheduler requeued it"


def test_status_says_that_the_program_has_been_moved(convoy, job, pbs, tmp_path):
    usual = convoy.binary
    convoy.binary = shutil.copy(usual, tmp_path / "convoy")
    submit(convoy, *INSIDE)
    assert pbs.run_next(OUT_OF_TIME) == [0]
    convoy.binary.unlink()
    convoy.binary = usual
    assert pbs.run_next() == [127]
    status = convoy.json("status", RUN)
    assert (status["state"], status["last_job"]["id"]) == ("failed", "2")
    assert "convoy: No such file" in status["last_job"]["why"]


def test_status_says_why_a_script_of_ones_own_failed_before_training(convoy, job, pbs, tmp_path):
    convoy("script", job, "--site", "pbspro", "-o", "job.sh")
    assert "has not started" in convoy.json("status", RUN)["advice"][0]
    (tmp_path / "small.h5").unlink()
    assert pbs.run_script(tmp_path / "job.sh").returncode == 2
    status = convoy.json("status", RUN)
    assert (status["state"], status["last_job"]["id"]) == ("failed", "7")
    assert "small.h5" in status["last_job"]["why"]


def test_jobs_keep_their_order_when_ids_wrap_around(convoy, job, pbs):
    (pbs.folder / "count").write_text("\n" * 98)
    submit(convoy, *INSIDE)
    (pbs.folder / "count").unlink()
    assert pbs.run_next(OUT_OF_TIME) == [0]
    assert pbs.run_next(OUT_OF_TIME) == [0]
    assert [entry["id"] for entry in convoy.json("status", RUN)["jobs"]] == ["2"]


def test_a_site_without_arrays_gets_a_chain_for_each_running_point(convoy, job, pbs):
    sweep = sets("sweep.train.seed=[1, 2, 3]", "sweep.max_running=2", "site.max_array=1")
    submit(convoy, *INSIDE, *sweep, *sets("train.steps=2"))
    assert [len(words) for words in pbs.queue().values()] == [1, 1]
    assert pbs.run_next() == pbs.run_next(OUT_OF_TIME) == [0]
    assert [words[1] for words in pbs.queue().values()] == [
        "depend=afterany:1.head",
        "depend=afterany:2.head",
    ]
    assert convoy.json("status", RUN)["counts"] == {"queued": 2, "done": 1}
    assert pbs.run_next() == pbs.run_next() == [0]
    assert (convoy.json("status", RUN)["counts"], pbs.queue()) == ({"done": 3}, {})


def test_a_job_of_a_large_sweep_starts_with_few_calls_to_the_scheduler(convoy, job, pbs):
    sweep = sets("sweep.train.seed=[1, 2]", "site.launcher=/bin/false")
    submit(convoy, *INSIDE, *sweep)
    folder = convoy.folder / RUN / "cluster/submit-1"
    settings = json.loads((folder / "submission.json").read_text())
    settings |= {"points": [f"seed-{n + 1}" for n in range(1000)], "largest_array": 1000}
    (folder / "submission.json").write_text(json.dumps(settings))
    pbs.take_calls()
    pbs.run_script(folder / "job.sh", 1, index=1)
    assert (pbs.take_calls(), pbs.queue()[2][:2]) == (["qsub"], ["-J", "1-1000"])
    pbs.run_script(folder / "job.sh", 1, index=1000)
    assert pbs.take_calls() == []
    pbs.run_script(folder / "job.sh", 2, index=1000)
    assert sorted(pbs.take_calls()) == ["qstat", "qsub"]


def test_the_successor_judges_a_job_that_was_killed(convoy, job, pbs):
    submit(convoy, *kill_script("--help"))
    assert pbs.run_next() == [-9]
    (convoy.folder / RUN / "logs/1.head.OU").write_text("=>> PBS: job killed: mem 9kb exceeded")
    assert pbs.run_next() == [0]
    assert not pbs.queue()
    status = convoy.json("status", RUN)
    assert (status["state"], status["starts"]) == ("failed", 0)
    assert "too much RAM" in status["last_job"]["why"]
    assert "--memory" in status["advice"][0]


def test_a_job_that_is_released_early_leaves_the_running_one_alone(convoy, job, pbs):
    submit(convoy, *kill_script("--help"))
    script = convoy.folder / RUN / "cluster/submit-1/job.sh"
    (pbs.folder / "1.running").touch()
    pbs.run_script(script, 1)  # It leaves no status, and the scheduler still lists it as running.
    assert pbs.run_script(script, 3).returncode == 0
    assert (read_summary(convoy.folder / RUN)["state"], pbs.deleted()) == ("queued", [])


def test_a_run_that_diverges_gets_no_successor_despite_progress(convoy, job, pbs):
    explosive = ["optimizer.type=sgd", "optimizer.lr=1e6", "optimizer.weight_decay=1"]
    submit(convoy, *sets(*explosive, "train.checkpoint_every=1"))
    assert pbs.run_next() == [1]
    assert not pbs.queue()
    status = convoy.json("status", RUN)
    assert (status["state"], status["step"] > 0) == ("failed", True)
    assert "not finite" in status["last_job"]["why"]


def test_bad_input_ends_the_chain_at_once(convoy, job, pbs):
    submit(convoy)
    (convoy.folder / "small.h5").rename(convoy.folder / "away.h5")
    assert (pbs.run_next(), pbs.queue()) == ([2], {})
    assert "small.h5" in convoy.json("status", RUN)["last_job"]["why"]


def test_a_refusal_and_the_wrong_dialect_are_reported(convoy, job, pbs):
    assert "this machine has pbspro" in submit(convoy, site="torque", status=2).stderr
    (pbs.folder / "refuse").touch()
    assert "Bad UID" in submit(convoy, status=1).stderr
    status = convoy.json("status", RUN)
    assert (status["state"], "successors" in " ".join(status["advice"])) == ("failed", False)


def test_cancel_empties_the_queue_from_its_end(convoy, job, pbs):
    submit(convoy)
    convoy("cancel", RUN)
    assert pbs.deleted() == ["3.head", "2.head", "1.head"]
    assert convoy.json("status", RUN)["state"] == "cancelled"
    assert "holds no run" in convoy("cancel", "nowhere", status=2).stderr


@pytest.mark.parametrize(
    ("kind", "array", "dependency"),
    [
        ("torque", "-t", "depend=afteranyarray:1[].head"),
        ("pbspro", "-J", "depend=afterany:1[].head"),
    ],
)
def test_a_sweep_keeps_its_cap_and_takes_up_unfinished_points(convoy, job, kind, array, dependency):
    pbs = FakePbs(convoy, kind)
    with job.open("a") as file:
        file.write("[sweep]\noptimizer.lr = [0.0, 0.003]\ntrain.seed = [1, 2]\nmax_running = 2\n")
    job.write_text(job.read_text().replace("[train]", '[train]\nselect_by = "accuracy"'))
    submit(convoy, *INSIDE, *sets("sweep.max_queued=6"), site=kind)
    assert pbs.queue()[1][:2] == [array, "1-3%2"]
    convoy("cancel", f"{RUN}/lr-0.0_seed-2")
    assert pbs.run_next(OUT_OF_TIME) == [0, 0, 0]
    assert pbs.queue()[2][:4] == [array, "1-3%2", "-W", dependency]
    assert pbs.run_next() == [0, 0, 0]
    assert not pbs.queue()
    assert convoy.json("status", RUN)["counts"] == {"cancelled": 1, "done": 3}

    submit(convoy, *INSIDE, site=kind)
    assert [len(words) for words in pbs.queue().values()] == [1]  # no array of one
    pbs.run_next()
    status = convoy.json("status", RUN)
    assert status["state"] == "done"
    scores = [point["score"] for point in status["points"]]
    assert scores == sorted(scores, reverse=True)
    assert [group["values"] for group in status["groups"]] == [
        {"optimizer.lr": 0.003},
        {"optimizer.lr": 0.0},
    ]
    frozen = [read_summary(convoy.folder / RUN / f"lr-0.0_seed-{n}") for n in (1, 2)]
    assert [summary["starts"] for summary in frozen] == [2, 1]
    bests = [summary["best"]["value"] for summary in frozen]
    assert status["groups"][1]["mean"] == pytest.approx(statistics.mean(bests))
    assert status["groups"][1]["deviation"] == pytest.approx(statistics.stdev(bests))
