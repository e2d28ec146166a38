"""Mistakes in a task's keys, networks and data get one message with the fix."""

import h5py
import numpy as np
import pytest
from support import ROOT, error_lines, sets, write_arrays
from task_cases import prepare

MISTAKES = [
    ("gan", "task.los=hinge", "did you mean 'loss'"),
    ("gan", "task.beta=2", "'beta' has no meaning with type = \"gan\""),
    ("gan", "task.clip=0.1", 'set loss = "wasserstein"'),
    ("gan", "task.conditional=true", "add classes = N"),
    ("gan", "networks.generator.3.stride=1", "ends in 5x5x3, but it must give images of 8x8x3"),
    ("gan", "networks.generator.3.output_padding=2", "below the stride of 2"),
    ("gan", "networks.critic.layers=[]", "it has generator and discriminator"),
    ("gan", "networks.discriminator.layers=[{type='relu'}]", "nothing to train"),
    ("gan", "train.select_by=accuracy", "expected one of: loss, discriminator_loss, none"),
    (
        "gan_wasserstein",
        "networks.discriminator.layers=[{type='conv',channels=1,kernel=8},{type='sigmoid'}]",
        "remove the sigmoid",
    ),
    ("gan", "optimizer.generator.lr=1", "set optimizer.generator.lr or"),
    ("vae", "data.mean=0.5", '"bce" needs pixels from 0 to 1'),
    ("vae", "networks.encoder.4.units=9", "units = 8"),
    ("vae", "networks.decoder.2.shape=[4,4,3]", "has 48 values, but its input of 32 has 32"),
    ("vae", "optimizer.decoder.lr=1", "one optimizer"),
    ("inpaint", "task.box.corner=5", "must lie inside the images of 8x8"),
    ("inpaint", "task.captions.before=nowhere", "no layer is named 'nowhere'"),
    ("autoencoder", "task.type=segment", "'loss' has no meaning"),
    ("regress", "networks.model.4.units=2", "ends in 2, but the targets are 3"),
    ("regress", "data.train=text.h5", 'text is for the task "language_model"'),
    ("regress", "data.train={file='pictures.h5',first_label=1}", "'first_label' has no meaning"),
    ("vae", "data.train={file='pictures.h5',labels='/typo'}", "'labels' has no meaning"),
    ("lstm", "data.train={file='text.h5',layout='nchw'}", "'layout' has no meaning"),
    ("segment", "task.class_weights=[1,2]", "has 2 values, but the network scores 3"),
    ("segment", "data.augment.resized_crop={size=8}", "blend the masks"),
    ("segment", "networks.model.5.stride=2", "each of the masks' 8x8 positions"),
    ("segment", "networks.model.2.groups=3", "must divide its 4 channels"),
    ("multi_label", "task.top_k=2", "needs one class for each sample"),
    ("lstm", "networks.model.0.type=dense", "put an embedding layer before it"),
    ("lstm", "networks.model.2.type=batch_norm", "the tokens that follow"),
    ("lstm", "networks.model.2.units=6", "units = 7"),
    ("lstm", "task.sequence_length=50", "has only 97 tokens"),
    ("lstm", "data.train=pictures.h5", "a language model needs text"),
    ("lstm_carried", "data.shuffle=true", "reads the text in order"),
]


def message_of(convoy, command, job, settings):
    [line] = error_lines(convoy(command, job, "--device", "cpu", *sets(*settings), status=2))
    return line


@pytest.mark.parametrize(("name", "setting", "message"), MISTAKES)
def test_plan_refuses(convoy, tmp_path, name, setting, message):
    job, settings = prepare(tmp_path, name)
    if setting == "task.sequence_length=50":
        settings.append("task.carry_state=true")
    assert message in message_of(convoy, "plan", job, [*settings, setting])


@pytest.mark.parametrize(
    ("name", "array", "value", "message"),
    [
        ("segment", "masks", 3, "row 2 has the class 3"),
        ("segment_weighted", "masks", None, "has no array train/masks"),
        ("regress", "targets", np.inf, "row 2 has a target that is infinite"),
        ("multi_label", "targets", 2, "needs targets from 0 to 1"),
        ("inpaint", "captions", None, "convert it with --captions"),
        ("lstm", "tokens", 7, "position 2 has the token 7"),
    ],
)
def test_bad_data_is_refused(convoy, tmp_path, name, array, value, message):
    job, settings = prepare(tmp_path, name)
    with h5py.File(tmp_path / ("text.h5" if array == "tokens" else "pictures.h5"), "a") as file:
        if value is None:
            del file["train"][array]
        else:
            file["train"][array][2] = value
    assert message in message_of(convoy, "train", job, settings)


def test_bce_refuses_floating_point_pixels_out_of_range(convoy, tmp_path):
    job, settings = prepare(tmp_path, "vae")
    images = np.full((27, 8, 8, 3), 1, np.float32)
    images[2, 3] = 1.5
    write_arrays(tmp_path / "pictures.h5", train={"images": images})
    assert "row 2 has the pixel 1.5" in message_of(convoy, "train", job, settings)
    convoy.train(job, "run", *settings, "task.loss=l2")


@pytest.mark.parametrize("setting", ["flip=true", "crop=7", "crop_padding=1", "rotation.degrees=9"])
def test_images_may_not_move_away_from_targets_on_another_grid(convoy, tmp_path, setting):
    job, _ = prepare(tmp_path, "regress")
    arrays = {"images": np.zeros((27, 8, 8, 3), np.uint8), "targets": np.zeros((27, 6, 6))}
    write_arrays(tmp_path / "pictures.h5", train=arrays)
    maps = ["task.type=regress", "networks.model.layers=[{type='conv',channels=1,kernel=3}]"]
    convoy("plan", job, *sets(*maps, "data.augment.color_jitter.contrast=0.2"))
    message = message_of(convoy, "plan", job, [*maps, f"data.augment.{setting}"])
    assert "away from their targets" in message


def test_masks_may_count_from_one(convoy, tmp_path):
    job, settings = prepare(tmp_path, "segment")
    plain = convoy.train(job, "plain", *settings)
    with h5py.File(tmp_path / "pictures.h5", "a") as file:
        file["train/masks"][:] += 1  # and 255 becomes 0
    shifted = [f"data.{key}={{file='pictures.h5',first_label=1}}" for key in ("train", "eval")]
    again = convoy.train(job, "again", *settings, *shifted, "task.ignore_index=0")
    assert again["weights_hash"] == plain["weights_hash"]


@pytest.mark.parametrize("targets", [np.arange(6) / 4, np.ones((6, 3), np.uint8)])
def test_targets_do_not_pass_for_labels(convoy, tmp_path, targets):
    arrays = {"images": np.zeros((6, 4, 4, 1), np.uint8), "targets": targets}
    write_arrays(tmp_path / "mine.h5", train=arrays)
    split = convoy.json("inspect", "mine.h5")["splits"]["train"]
    assert (split["extras"], split["class_counts"]) == (["targets"], None)
    split = convoy.json("convert", "mine.h5", "-o", "out.h5")["splits"]["train"]
    assert (split["extras"], split["class_counts"]) == (["targets"], None)


def test_texts_with_other_vocabularies_are_refused(convoy, tmp_path):
    job, _ = prepare(tmp_path, "lstm")
    (tmp_path / "other.txt").write_text("gfedcba" * 9)
    convoy("convert", "other.txt", "-o", "other.h5")
    assert "another vocabulary" in message_of(convoy, "plan", job, ["data.eval=other.h5"])
    convoy.train(job, "run")
    convoy("export", "run", "-o", "model.safetensors")
    (tmp_path / "text.h5").rename(tmp_path / "moved.h5")
    convoy("sample", "model.safetensors", *sets("data.train=moved.h5"))
    assert "is not the text that" in message_of(convoy, "sample", "run", ["data.train=other.h5"])


def test_extras_follow_their_images_through_shards_chunks_and_budgets(convoy, tmp_path):
    """Rows of an odd size leave the targets unaligned."""
    job, settings = prepare(tmp_path, "regress")
    random = np.random.default_rng(0)
    arrays = {"images": random.integers(0, 256, (300, 7, 7, 1), np.uint8)}
    arrays["targets"] = random.normal(size=(300, 3))
    write_arrays(tmp_path / "whole.h5", train=arrays)
    for i, rows in enumerate((slice(0, 101), slice(101, 300))):
        with h5py.File(tmp_path / f"part-{i}.h5", "w") as file:
            file["x"] = arrays["images"][rows].transpose(0, 3, 1, 2)
            file.create_dataset(
                "y", data=arrays["targets"][rows], chunks=(9, 2), compression="gzip"
            )
    settings += ["data.shuffle=true", "train.steps=50", "data.eval=whole.h5"]
    whole = convoy.train(job, "whole", *settings, "data.train=whole.h5")
    parts = 'data.train={file="part-*.h5",inputs="/x",labels="/y"}'
    sharded = convoy.train(job, "parts", *settings, parts, "resources.data_memory=1GiB", ranks=2)
    assert sharded["weights_hash"] == whole["weights_hash"]


def test_a_longer_text_needs_no_more_memory_to_evaluate(convoy, tmp_path):
    job, _ = prepare(tmp_path, "lstm")
    for name, count in (("short", 10**7), ("long", 10**10)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("train/tokens", (count,), np.uint8)  # never written, so no space
    short, long = (
        convoy.json("plan", job, *sets(f"data.eval={name}.h5")) for name in ("short", "long")
    )
    assert long["host_parts"] == short["host_parts"]
    assert long["seconds"] > 100 * short["seconds"]


def test_inpainting_trains_on_cocos_captions(convoy, test_data):
    photos = test_data / "photos"
    captions = photos / "coco-annotations/captions_train2017.json"
    source = f"train={photos}/coco-train2017-50.tar"
    convoy("convert", "--split", source, "-o", "coco.h5", "--size", 64, "--captions", captions)
    settings = ["data.train=coco.h5", "data.eval=coco.h5", "train.steps=2", "train.batch=8"]
    summary = convoy.train(ROOT / "jobs/inpaint-captions.toml", "run", *settings, threads=2)
    assert summary["eval"]["samples"] == 50
    assert summary["best"]["metric"] == "reconstruction"
