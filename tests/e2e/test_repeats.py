"""Resources never change the bits."""

import pytest
from support import outcome, write_dataset


@pytest.mark.parametrize("micro_batch", [6, 8], ids=["8 slots", "6 slots"])
def test_ranks_and_threads_change_nothing(convoy, job, tmp_path, micro_batch):
    setting = f"train.micro_batch={micro_batch}"
    reference = outcome(convoy.train(job, "alone", setting), tmp_path / "alone")
    layouts = [(ranks, threads) for ranks in (1, 2, 3, 4) for threads in (1, 2)] + [(None, 5)]
    for ranks, threads in layouts:
        run = tmp_path / f"{ranks}x{threads}"
        summary = convoy.train(job, run, setting, ranks=ranks, threads=threads)
        assert (summary["ranks"], summary["threads"]) == (ranks or 1, threads)
        assert outcome(summary, run) == reference, run.name


def test_each_part_of_the_job_changes_the_weights(convoy, job):
    settings = [
        "train.seed=1",
        "train.seed=2",
        "data.augment.flip=false",
        "data.augment.crop_padding=0",
        "data.shuffle=false",
        "networks.model.9.p=0",
        "optimizer.clip_norm=0",
    ]
    hashes = {convoy.train(job, f"run{i}", s)["weights_hash"] for i, s in enumerate(settings)}
    assert len(hashes) == len(settings)


def test_ranks_beyond_the_slots_warn_and_change_nothing(convoy, job, tmp_path):
    alone = convoy.train(job, "alone", "train.micro_batch=24")
    many = convoy.train(job, "many", "train.micro_batch=24", ranks=4)
    assert many["weights_hash"] == alone["weights_hash"]
    assert "2 of the 4 ranks have no gradients" in (tmp_path / "many/train.log").read_text()


def test_the_kernels_instruction_set_changes_nothing(convoy, job):
    plain = convoy.train(job, "plain", env={"CONVOY_CPU_KERNELS": "baseline"})
    assert plain["instruction_set"] == "baseline"
    assert plain["weights_hash"] == convoy.train(job, "best")["weights_hash"]


def test_volumes_train_on_the_same_bits(convoy, job, tmp_path):
    write_dataset(tmp_path / "small.h5", shape=(4, 6, 6, 1), train=200, test=20)
    alone = convoy.train(job, "alone")
    assert alone["eval"]["accuracy"] > 0.5
    assert convoy.train(job, "three", ranks=3, threads=2)["weights_hash"] == alone["weights_hash"]


@pytest.mark.parametrize("samples", [1, 3, 13])
def test_evaluation_counts_each_sample_once(convoy, job, tmp_path, samples):
    write_dataset(tmp_path / "few.h5", test=samples)
    settings = ["train.steps=2", "data.eval=few.h5", "data.test=small.h5:test"]
    alone = convoy.train(job, "alone", *settings)
    four = convoy.train(job, "four", *settings, ranks=4)
    assert (four["eval"]["samples"], four["test"]["samples"]) == (samples, 53)
    assert (four["eval"], four["test"]) == (alone["eval"], alone["test"])


def test_resuming_on_other_ranks_gives_the_uninterrupted_run(convoy, job, tmp_path):
    whole = convoy.train(job, "whole", "train.checkpoint_every=4", "train.keep_checkpoints=9")
    cut = tmp_path / "cut"
    convoy.train(job, cut, "train.checkpoint_every=4", "train.keep_checkpoints=9", ranks=3)
    for step in (12, 16, 20):
        (cut / f"checkpoints/step-{step}.h5").unlink()
    with (cut / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 21, "ki')

    resumed = convoy.train(job, cut, ranks=2, threads=2)
    assert resumed["starts"] == 2
    assert outcome(resumed, cut) == outcome(whole, tmp_path / "whole")
