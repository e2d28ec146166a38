"""Points that are ranked together share their data, and all keys that the sweep does not vary."""

import h5py
import pytest
from fake_pbs import FakePbs
from support import sets
from task_cases import prepare

SWEEP = [*sets("sweep.train.seed=[1, 2]", "train.steps=2"), "--run-dir", "sweep"]


def change_a_label(convoy, split):
    with h5py.File(convoy.folder / "small.h5", "r+") as file:
        file[f"{split}/labels"][7] = 3


@pytest.mark.parametrize(("split", "key"), [("train", "data.train"), ("test", "data.eval")])
def test_other_data_is_refused(convoy, job, split, key):
    convoy("train", job, *SWEEP, "--point", 1)
    change_a_label(convoy, split)
    assert f"{key} was " in convoy("train", job, *SWEEP, "--point", 2, status=2).stderr
    assert convoy.json("status", "sweep")["counts"] == {"done": 1, "queued": 1}


def test_data_that_changes_while_points_wait_is_refused(convoy, job, tmp_path):
    pbs = FakePbs(convoy, "pbspro")
    convoy("script", job, *SWEEP, "--site", "pbspro", "-o", "job.sh")
    assert pbs.run_script(tmp_path / "job.sh", index=1).returncode == 0
    change_a_label(convoy, "train")
    assert pbs.run_script(tmp_path / "job.sh", index=2).returncode == 2
    assert "data.train was " in (tmp_path / "sweep/logs/7_2.log").read_text()


def test_two_scripts_cannot_fill_one_sweep_with_different_networks(convoy, job, tmp_path):
    pbs = FakePbs(convoy, "pbspro")
    for units in (40, 50):
        flags = [*sets(f"networks.model.7.units={units}"), "-o", f"{units}.sh"]
        convoy("script", job, *SWEEP, "--site", "pbspro", *flags)
    assert pbs.run_script(tmp_path / "40.sh", index=1).returncode == 0
    assert pbs.run_script(tmp_path / "50.sh", index=2).returncode == 2
    assert "units was 40 and is now 50" in (tmp_path / "sweep/logs/7_2.log").read_text()
    assert pbs.run_script(tmp_path / "40.sh", index=2).returncode == 0


@pytest.mark.parametrize(
    "command", [["train", "--point", 1], ["submit", "--site", "pbspro", "--dry-run"]]
)
def test_another_network_is_refused(convoy, job, command):
    """The sweep varies a layer's key itself, and the second one has none of the first's points."""
    flags = [*sets("train.steps=2"), "--run-dir", "sweep"]
    convoy("train", job, *flags, *sets("sweep.networks.model.9.p=[0.1]"), "--point", 1)
    flags += sets("sweep.networks.model.9.p=[0.2, 0.3]")
    refused = convoy(*command, job, *flags, *sets("networks.model.7.units=50"), status=2)
    assert "layers.7.units was 40 and is now 50" in refused.stderr
    convoy(*command, job, *flags)


def test_a_sweep_may_vary_its_data_and_what_other_defaults_follow(convoy, job):
    axes = ['sweep.data.train=["small.h5:train", "other.h5:train"]', "sweep.train.batch=[12, 24]"]
    flags = [*sets(*axes, "train.steps=2"), "--run-dir", "sweep"]
    (convoy.folder / "other.h5").write_bytes((convoy.folder / "small.h5").read_bytes())
    change_a_label(convoy, "train")
    for point in (1, 2, 3):
        convoy("train", job, *flags, "--point", point)
    with h5py.File(convoy.folder / "other.h5", "r+") as file:
        file["train/labels"][9] = 3
    assert "data.train was " in convoy("train", job, *flags, "--point", 4, status=2).stderr


def test_new_points_do_not_get_other_defaults_than_begun_ones(convoy, job):
    """The first point's recorded micro_batch stands for the default of another release."""
    job.write_text(job.read_text().replace("micro_batch = 6\n", ""))
    earlier = sets("train.micro_batch=2")
    convoy("train", job, *SWEEP, *earlier, "--point", 1)
    assert "micro_batch was 2" in convoy("train", job, *SWEEP, "--point", 2, status=2).stderr
    convoy("train", job, *SWEEP, *earlier, "--point", 2)
    convoy("train", job, *SWEEP, "--point", 1)


def test_one_point_that_chose_on_test_data_does_not_make_a_best_point(convoy, job):
    convoy("train", job, *SWEEP, *sets("train.select_by=loss", "train.steps=20"), "--point", 1)
    convoy("train", job, *SWEEP, "--point", 2)
    assert convoy.json("status", "sweep")["best_point"] is None
    assert "evaluated on test data" in convoy.refusal("eval", "sweep")


def test_different_losses_are_not_ranked_against_each_other(convoy, tmp_path):
    job, settings = prepare(tmp_path, "autoencoder")
    flags = [*sets(*settings, 'sweep.task.loss=["l1", "l2"]'), "--run-dir", "sweep"]
    for point in (1, 2):
        convoy("train", job, *flags, "--point", point)
    assert convoy.json("status", "sweep")["best_point"] is None
    assert "varies task.loss" in convoy.refusal("eval", "sweep")
    for point in (1, 2):
        convoy("train", job, *flags, *sets("train.select_by=psnr"), "--point", point)
    points = convoy.json("status", "sweep")["points"]
    assert convoy.json("eval", "sweep")["psnr"] == max(point["score"] for point in points)
