"""A run that goes on until something stops it, and the check that this left no trace."""

from support import checkpoint_steps, read_metrics, sets, wait_for

SETTINGS = ["optimizer.schedule_steps=50", "train.select_by=accuracy"]
ENDLESS = ["train.steps=1000000", *SETTINGS]
QUIET = ["sh", "-c", 'exec "$@" 2>>stderr.txt', "sh"]  # A full pipe would stop the run.


def endless_command(job, *flags):
    return ["train", job, "--run-dir", "run", "--threads", 1, *sets(*ENDLESS), *flags]


def logged_steps(convoy):
    log = convoy.folder / "run/train.log"
    return log.read_text().count("/1000000") if log.exists() else 0


def start_endless(convoy, job, *flags, **options):
    """Returns once it has taken a step."""
    seen = logged_steps(convoy)
    process = convoy.start(*endless_command(job, *flags), prefix=QUIET, **options)
    wait_for(lambda: logged_steps(convoy) > seen)
    return process


def finish_endless(convoy, process):
    result = convoy.finish(process)
    result.stderr = (convoy.folder / "stderr.txt").read_text()
    return result


def ends_like_an_unbroken_run(convoy, job, *settings, **options):
    run = convoy.folder / "run"
    length = [f"train.steps={max([0, *checkpoint_steps(run)]) + 5}", *SETTINGS]
    resumed = convoy.train(job, "run", *length, *settings, ranks=3, **options)
    unbroken = convoy.train(job, "unbroken", *length, *settings, **options)
    assert read_metrics(run) == read_metrics(convoy.folder / "unbroken")
    return all(resumed[key] == unbroken[key] for key in ("weights_hash", "best", "eval"))
