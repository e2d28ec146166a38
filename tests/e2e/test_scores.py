"""What evaluations and `convoy compare` report, against published figures and NumPy."""

import numpy as np
import pytest
from optional import skip_if_unreadable
from PIL import Image
from support import error_lines, read_safetensors, sets, write_arrays

QUALITY = ("psnr", "ssim", "uiqi", "vif")
EINSTEIN = {"meanshift": 0.98836, "contrast": 0.91327, "impulse": 0.83957, "blur": 0.69408}
PUBLISHED = [
    ("lena/lena.png", "lena/lena_jpg.png", {"uiqi": 0.2876, "psnr": 10 * np.log10(255**2 / 215)}),
    ("goldhill/goldhill.png", "goldhill/goldhill_jpeg.png", {"vif": 0.2665}),
    *(("einstein/einstein.bmp", f"einstein/{n}.bmp", {"ssim": v}) for n, v in EINSTEIN.items()),
    ("einstein/einstein.bmp", "einstein/jpg.bmp", {"ssim": 0.66246}),
    ("tid2013/ref/I03.bmp", "tid2013/dist/I03.bmp", {"psnr": 21.11, "ssim": 0.6993}),
    ("tid2013/ref/I04.bmp", "tid2013/dist/I04.bmp", {"psnr": 20.99, "ssim": 0.9978}),
    ("tid2013/ref/I19.bmp", "tid2013/dist/I19.bmp", {"psnr": 21.62, "ssim": 0.6519}),
]


def save(path, pixels):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.squeeze(pixels)).save(path)
    return path


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


@pytest.mark.parametrize(("reference", "image", "wanted"), PUBLISHED)
def test_published_scores(convoy, test_data, reference, image, wanted):
    skip_if_unreadable(image)
    scores = convoy.json(
        "compare", test_data / "quality" / reference, test_data / "quality" / image
    )
    for name, value in wanted.items():
        assert scores[name] == pytest.approx(value, abs=0.01 if name == "psnr" else 0.001)


def test_flat_and_identical_images_give_defined_values(convoy, tmp_path):
    def compare(a, b):
        scores = convoy.json("compare", save(tmp_path / "a.png", a), save(tmp_path / "b.png", b))
        return [scores[name] for name in QUALITY]

    flat, busy = np.zeros((40, 50), np.uint8), noise(40, 50, 3)
    for image in (flat, flat + 255, busy):
        assert compare(image, image) == pytest.approx([100, 1, 1, 1])
    assert compare(flat + 100, flat + 200) == pytest.approx([8.131, 0.8, 0.8, 1], abs=1e-3)
    assert compare(flat, flat + 255) == pytest.approx([0, 1e-4, 0, 1], abs=1e-6)
    assert compare(flat + 9, busy)[2:] == compare(busy, flat + 9)[2:] == [0, 0]
    assert compare(busy[:9], busy[:9]) == [100, None, 1, None]
    assert compare(busy[..., 0], busy[..., 0].astype(np.uint16) * 257) == pytest.approx(
        [100, 1, 1, 1]
    )


def test_folders_pair_by_name_and_nothing_is_left_out(convoy, tmp_path):
    for i in range(2):
        save(tmp_path / f"a/{i}.png", noise(20, 20, seed=i))
        save(tmp_path / f"b/{i}.tif", noise(20, 20, seed=2 * i))
    result = convoy.json("compare", "a", "b")
    second = convoy.json("compare", "a/1.png", "b/1.tif")
    assert result["images"][1] == {"name": "1"} | second
    assert result["psnr"] == pytest.approx((100 + second["psnr"]) / 2)

    save(tmp_path / "b/2.png", noise(20, 21))
    (tmp_path / "text.png").write_text("no image")
    for words, message in [
        (["a", "b"], "b/2.png has no image of its name in a"),
        (["a/0.png", "b/2.png"], "is 20x21, but a/0.png is 20x20"),
        (["a", "b/2.png"], "two files or two folders"),
        (["a/0.png", "text.png"], "cannot read text.png"),
        (["a/0.png"], "takes REFERENCE IMAGE"),
        (["a", "b", "--size", 8], "goes with --features"),
    ]:
        [line] = error_lines(convoy("compare", *words, status=2))
        assert message in line


def write_job(folder, task, layers, name="job"):
    (folder / f"{name}.toml").write_text(f"""
        data = {{ train = "data.h5", eval = "data.h5" }}
        task = {{ {task} }}
        networks.model.layers = [{layers}]
        optimizer = {{ type = "adam", lr = 0.01 }}
        train = {{ steps = 4, batch = 12, micro_batch = 4 }}
    """)
    return f"{name}.toml"


def train_and_export(convoy, tmp_path, job, run="run", **options):
    summary = convoy.train(job, run, **options)
    convoy("export", run, "-o", f"{run}.safetensors")
    return summary["eval"], read_safetensors(tmp_path / f"{run}.safetensors")


def test_evaluation_scores_pictures_as_compare_does(convoy, tmp_path):
    images = noise(13, 20, 24, 3)
    write_arrays(tmp_path / "data.h5", train={"images": images})
    layer = '{ type = "conv", channels = 3, kernel = 3, padding = 1 }'
    scores = convoy.train(write_job(tmp_path, 'type = "autoencoder"', layer), "run", ranks=2)[
        "eval"
    ]
    assert convoy.json("sample", "run", "-o", "made", "--seed", 0)["samples"] == 13
    for i, image in enumerate(images):
        save(tmp_path / f"real/{i:02}.png", image)
    files = convoy.json("compare", "real", "made")
    assert [scores[name] for name in QUALITY] == pytest.approx(
        [files[n] for n in QUALITY], abs=1e-4
    )


def ranking_scores(scores, positive):
    """By their definitions: over all pairs, and at each positive's threshold."""
    pairs = np.sign(scores[positive][:, None] - scores[~positive])
    precisions = [positive[scores >= score].mean() for score in scores[positive]]
    return (pairs.mean() + 1) / 2, np.mean(precisions)


@pytest.mark.parametrize("classes", [2, 5])
def test_class_figures(convoy, tmp_path, classes):
    images = noise(20, 2, 2, 1)[np.arange(53) % 20]  # with ties
    labels = np.random.default_rng(1).choice(
        classes, 53, p=np.arange(classes, 0, -1) / sum(range(classes + 1))
    )
    write_arrays(tmp_path / "data.h5", train={"images": images, "labels": labels})
    layers = f'{{ type = "flatten" }}, {{ type = "dense", units = {classes} }}'
    job = write_job(tmp_path, 'top_k = 2, class_weights = "balanced"', layers)
    scores, weights = train_and_export(convoy, tmp_path, job, ranks=2)

    logits = images.reshape(53, -1) / 255 @ weights["1.weight"].T + weights["1.bias"]
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    recalls = [(logits[labels == c].argmax(1) == c).mean() for c in range(classes)]
    scored = range(classes) if classes > 2 else [1]
    rankings = np.mean([ranking_scores(chances[:, c], labels == c) for c in scored], axis=0)
    assert scores["balanced_accuracy"] == pytest.approx(np.mean(recalls))
    assert scores["top2_accuracy"] == pytest.approx(
        (labels == np.argsort(-logits)[:, :2].T).any(0).mean()
    )
    assert [scores["auroc"], scores["average_precision"]] == pytest.approx(rankings)


def test_multi_label_figures_leave_out_a_label_that_never_occurs(convoy, tmp_path):
    images, targets = noise(30, 2, 2, 1), noise(30, 3, seed=1) > [99, 200, 255]
    write_arrays(tmp_path / "data.h5", train={"images": images, "targets": targets})
    job = write_job(
        tmp_path, "multi_label = true", '{ type = "flatten" }, { type = "dense", units = 3 }'
    )
    scores, weights = train_and_export(convoy, tmp_path, job)
    logits = images.reshape(30, -1) / 255 @ weights["1.weight"].T + weights["1.bias"]
    rankings = np.mean([ranking_scores(logits[:, c], targets[:, c]) for c in (0, 1)], axis=0)
    assert [scores["auroc"], scores["average_precision"]] == pytest.approx(rankings)


def test_segmentation_figures_of_volumes(convoy, tmp_path):
    images, masks = noise(14, 3, 5, 6, 2), noise(14, 3, 5, 6, seed=1) % 4
    write_arrays(tmp_path / "data.h5", train={"images": images, "masks": masks})
    job = write_job(
        tmp_path,
        'type = "segment", ignore_index = 3',
        '{ type = "conv", channels = 3, kernel = 1 }',
    )
    scores, weights = train_and_export(convoy, tmp_path, job)
    guesses = (images / 255 @ weights["0.weight"].reshape(3, 2).T + weights["0.bias"]).argmax(-1)
    guesses, masks = guesses[masks != 3], masks[masks != 3]
    overlaps = np.array(
        [
            ((guesses == c) & (masks == c)).sum() / ((guesses == c) | (masks == c)).sum()
            for c in range(3)
        ]
    )
    assert scores["samples"] == 14
    assert scores["accuracy"] == pytest.approx((guesses == masks).mean())
    assert scores["mean_iou"] == pytest.approx(overlaps.mean())
    assert scores["dice"] == pytest.approx((2 * overlaps / (1 + overlaps)).mean())


def test_masks_are_cropped_flipped_and_turned_with_their_images(convoy, tmp_path):
    """Each pixel gives its own class away, and only aligned masks let a network learn that."""
    masks = noise(24, 9, 9) % 2
    write_arrays(tmp_path / "data.h5", train={"images": 255 * masks[..., None], "masks": masks})
    job = write_job(tmp_path, 'type = "segment"', '{ type = "conv", channels = 2, kernel = 1 }')
    augment = "{ crop = 7, crop_padding = 2, flip = true, rotation = { degrees = 90 } }"
    convoy.train(
        job,
        "run",
        f"data.augment={augment}",
        "optimizer.lr=0.3",
        "train.steps=40",
        "train.log_every=40",
    )
    assert (
        "accuracy 1.0000"
        in (tmp_path / "run/train.log").read_text().split("step 40/40")[1].splitlines()[0]
    )


def distances(a, b):
    first, second = np.cov(a.T), np.cov(b.T)
    values, vectors = np.linalg.eigh(first)
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T
    cross = np.sqrt(np.linalg.eigvalsh(root @ second @ root).clip(0)).sum()
    frechet = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(first + second) - 2 * cross

    def kernel(x, y):
        values = (x @ y.T / x.shape[1] + 1) ** 3
        return values[~np.eye(len(x), dtype=bool)].mean() if x is y else values.mean()

    return frechet, kernel(a, a) + kernel(b, b) - 2 * kernel(a, b)


@pytest.fixture
def classifier(convoy, tmp_path):
    """Trains the run `judge`, and returns its features of uint8 images."""
    write_arrays(
        tmp_path / "data.h5", train={"images": noise(30, 4, 4, 1), "labels": np.arange(30) % 2}
    )
    layers = """{ type = "flatten" }, { type = "dense", units = 20 }, { type = "relu" },
        { type = "dense", units = 2 }"""
    _, weights = train_and_export(convoy, tmp_path, write_job(tmp_path, "", layers), "judge")
    return lambda x: (x.reshape(len(x), -1) / 255 @ weights["1.weight"].T + weights["1.bias"]).clip(
        0
    )


@pytest.mark.parametrize("sizes", [(40, 33), (5, 9)], ids=["many", "fewer than features"])
def test_distances_between_folders(convoy, tmp_path, classifier, sizes):
    a, b = noise(sizes[0], 4, 4), noise(sizes[1], 4, 4, seed=1) // 2
    for folder, images in (("a", a), ("b", b)):
        for i, image in enumerate(images):
            save(tmp_path / f"{folder}/{i}.png", image)
    result = convoy.json("compare", "a", "b", "--features", "judge.safetensors")
    found = [result["frechet_distance"], result["kernel_distance"]]
    assert found == pytest.approx(distances(classifier(a), classifier(b)), rel=1e-4)
    assert "not comparable with Inception FID" in result["features"]["note"]
    same = convoy.json("compare", "a", "a", "--features", "judge")
    assert same["frechet_distance"] == pytest.approx(0, abs=1e-6)


GAN = """
    data = { train = "data.h5", eval = "data.h5", mean = 0.5, std = 0.5 }
    task = { type = "gan", features = "judge" }
    networks.generator.layers = [
      { type = "conv_transpose", channels = 1, kernel = 4, bias = false }]
    networks.discriminator.layers = [{ type = "conv", channels = 1, kernel = 4 }]
    optimizer = { type = "sgd", lr = 0 }
    train = { steps = 1, batch = 12, micro_batch = 4 }
"""


def test_distances_in_evaluation(convoy, tmp_path, classifier, gpu):
    (tmp_path / "gan.toml").write_text(GAN)
    alone = convoy.train("gan.toml", "alone")
    assert alone["best"]["metric"] == "frechet_distance"
    assert "not comparable with Inception FID" in alone["features"]["note"]
    assert convoy.train("gan.toml", "three", ranks=3)["eval"] == alone["eval"]
    on_gpu = convoy.train("gan.toml", "gpu", device="cuda", env=gpu())
    assert on_gpu["eval"] == pytest.approx(alone["eval"], rel=1e-4)
    convoy("export", "alone", "-o", "gan.safetensors")
    assert len(read_safetensors(tmp_path / "gan.safetensors")) == 3  # none of the classifier's

    # With next to no deviation, whatever the generator gives stands for the data's mean.
    grey = convoy.train("gan.toml", "grey", "data.std=1e-9")["eval"]
    wanted = distances(classifier(noise(30, 4, 4, 1)), classifier(np.full((30, 16), 127.5)))
    assert [grey["frechet_distance"], grey["kernel_distance"]] == pytest.approx(wanted, rel=1e-3)

    for setting, message in [
        ("task.features=nowhere", "found no checkpoints in"),
        ("task.features=alone", "features come from a classifier"),
        ("task.features={weights='judge',size=5}", "as 20x16, but images of 5x5x1 need 20x25"),
        ("task.features={weights='judge',layer='pool'}", "no layer is named 'pool'"),
    ]:
        assert message in convoy("plan", "gan.toml", *sets(setting), status=2).stderr
