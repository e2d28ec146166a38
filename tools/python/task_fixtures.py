"""Three steps and an evaluation in PyTorch, for each of tests/fixtures/tasks/cases.toml."""

import functools
import re
import tomllib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import recipe_fixtures
import torch
import xxhash
from augment_fixtures import Draw
from dice import weighted_dice_losses
from draws import normal_noise, philox
from networks import Network, join_vector
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import swa_utils
from training_fixtures import make_optimizer, update_average

Keys = dict[str, Any]
Metrics = dict[str, Tensor]

STEPS, BATCH, MICRO_BATCH = 3, 8, 4
SAMPLES, CLASSES, TOKENS, IGNORED = 27, 3, 7, 255
LOSSES: dict[str, Callable[..., Tensor]] = {
    "l1": functional.l1_loss,
    "l2": functional.mse_loss,
    "huber": functional.huber_loss,
    "bce": functional.binary_cross_entropy,
}


def make_data() -> dict[str, Tensor]:
    torch.manual_seed(0)
    masks = torch.randint(CLASSES, (SAMPLES, 8, 8), dtype=torch.uint8)
    data = {
        "images": torch.randint(256, (SAMPLES, 8, 8, 3), dtype=torch.uint8),
        "labels": torch.multinomial(torch.tensor([6.0, 3, 1]), SAMPLES, replacement=True),
        "targets": (torch.rand(SAMPLES, CLASSES) < torch.tensor([0.5, 0.3, 0.7])).double(),
        "masks": torch.where(torch.rand(masks.shape) < 0.3, IGNORED, masks),
        # With 5 to a window: two steps an epoch, and a rest that only evaluation sees.
        "tokens": torch.randint(TOKENS, (97,)),
    }
    measures = torch.randn(SAMPLES, CLASSES) * torch.tensor([100, 0.001, 5])
    measures = (measures + torch.tensor([1000, 0, -40])).float().double()
    is_missing = torch.rand(SAMPLES, CLASSES) < torch.tensor([0.2, 0.5, 0.1])
    is_missing[BATCH : BATCH + MICRO_BATCH] = True
    return data | {
        "sparse_measures": measures.masked_fill(is_missing, torch.nan),
        "sparse_targets": data["targets"].masked_fill(is_missing, torch.nan),
    }


def augment_draw(step: int, sample: int, purpose: str, block: int) -> list[int]:
    return philox(f"data/augment/{purpose}", step, sample, block)


def draws_of(step: int) -> list[Draw]:
    return [functools.partial(augment_draw, step, sample) for sample in range(BATCH)]


class Task:
    """A subclass gives metrics(rows, step), of which "loss" is minimised."""

    def __init__(self, job: Keys, data: dict[str, Tensor]) -> None:
        self.job, self.keys, self.data = job, job["task"], data
        self.targets = data[job["targets"]]
        self.images = data["images"].movedim(-1, 1) / 255
        self.images = (self.images - job["data"].get("mean", 0)) / job["data"].get("std", 1)
        self.networks = nn.ModuleDict(
            {name: Network(table["layers"], TOKENS) for name, table in job["networks"].items()}
        )
        self.main = next(iter(self.networks.values()))
        self.optimizers: dict[str, torch.optim.Optimizer] = {}

    def run(self, network: nn.Module, *inputs: Tensor) -> Tensor:
        """Batch norm sees one slot at a time, and its running statistics move by their average."""
        statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        if not network.training or not statistics:
            return network(*inputs)
        before = [buffer.clone() for buffer in statistics]
        outputs, moved = [], []
        for slot in zip(*(x.split(MICRO_BATCH) for x in inputs), strict=True):
            outputs.append(network(*slot))
            moved.append([buffer.clone() for buffer in statistics])
            for buffer, old in zip(statistics, before, strict=True):
                buffer.data.copy_(old)
        for buffer, values in zip(statistics, zip(*moved, strict=True), strict=True):
            buffer.data.copy_(torch.stack(values).mean(0))
        return torch.cat(outputs)

    def noise(self, step: int, samples: int, size: int) -> Tensor:
        purpose = "noise" if self.networks.training else "eval/noise"
        return normal_noise(purpose, step, 0, samples, size)

    def augment(self) -> Keys:
        return self.job["data"].get("augment", {}) if self.networks.training else {}

    def mixes(self) -> bool:
        return "mixup" in self.augment() or "cutmix" in self.augment()

    def mixed(self, rows: slice, step: int, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The rows' images and targets, after Mixup and CutMix within each micro-batch."""
        images, targets, keys = self.images[rows], targets[rows], self.augment()
        if not self.mixes():
            return images, targets
        slots = [slice(first, first + MICRO_BATCH) for first in range(0, BATCH, MICRO_BATCH)]
        mixes = [recipe_fixtures.mix(images[s], targets[s], keys, draws_of(step)[s]) for s in slots]
        return torch.cat([mix[0] for mix in mixes]), torch.cat([mix[1] for mix in mixes])

    def erased(self, images: Tensor, step: int) -> Tensor:
        """The job's `value` must be a number."""
        if not (keys := self.augment().get("erasing")):
            return images
        pairs = zip(images, draws_of(step), strict=True)
        return torch.stack([recipe_fixtures.erase(x, keys, draw) for x, draw in pairs])

    def descend(self, loss: Tensor, name: str, module: nn.Module) -> None:
        keys = {k: v for k, v in self.job["optimizer"].items() if not isinstance(v, dict)}
        keys |= self.job["optimizer"].get(name, {})
        clip_norm = keys.get("clip_norm")
        if name not in self.optimizers:
            self.optimizers[name] = make_optimizer(module, keys)
        self.networks.zero_grad()
        loss.backward()
        if clip_norm and nn.utils.clip_grad_norm_(module.parameters(), clip_norm) < clip_norm:
            raise ValueError("clip_norm should act")
        self.optimizers[name].step()

    def metrics(self, rows: slice, step: int) -> Metrics:
        raise NotImplementedError

    def train_step(self, step: int) -> Metrics:
        metrics = self.metrics(slice(step * BATCH, (step + 1) * BATCH), step)
        self.descend(metrics["loss"], "model", self.networks)
        return metrics

    def evaluate(self) -> Metrics:
        self.networks.eval()
        with torch.no_grad():
            metrics = self.metrics(slice(None), 0)
        self.networks.train()
        return metrics

    def weights(self) -> dict[str, Tensor]:
        module = self.networks if len(self.networks) > 1 else self.main
        return {k: v.clone() for k, v in module.state_dict().items() if v.is_floating_point()}


def score_mixed(logits: Tensor, targets: Tensor, weights: Tensor, smoothing: float) -> Metrics:
    """`targets` are each sample's shares of the classes."""
    total = functional.cross_entropy(
        logits, targets, weights, reduction="sum", label_smoothing=smoothing
    )
    hits = targets.gather(1, logits.argmax(1, keepdim=True))
    return {"loss": total / (targets @ weights).sum(), "accuracy": hits.mean()}


class Classify(Task):
    def metrics(self, rows: slice, step: int) -> Metrics:
        is_multi_label = self.keys.get("multi_label")
        one_hot = functional.one_hot(self.data["labels"], CLASSES).double()
        images, targets = self.mixed(rows, step, self.targets if is_multi_label else one_hot)
        logits = self.run(self.main, images)
        smoothing = self.keys.get("label_smoothing", 0)
        if is_multi_label:
            known = ~targets.isnan()
            weights = (1 - self.targets).nansum(0) / self.targets.nansum(0)
            loss = functional.binary_cross_entropy_with_logits(
                logits[known],
                targets[known] * (1 - smoothing) + smoothing / 2,
                pos_weight=weights.expand_as(known)[known],
            )
            hits = (logits > 0) == (targets > 0.5)
            return {"loss": loss, "accuracy": hits[known].double().mean()}
        labels = self.data["masks" if self.keys["type"] == "segment" else "labels"].long()
        weights = self.keys.get("class_weights", [1.0] * CLASSES)
        if weights == "balanced":
            counts = labels[labels != IGNORED].bincount()
            weights = (counts.sum() / (CLASSES * counts)).tolist()
        if self.mixes():
            return score_mixed(logits, targets, torch.tensor(weights), smoothing)
        labels = labels[rows]
        loss = functional.cross_entropy(
            logits, labels, torch.tensor(weights), ignore_index=IGNORED, label_smoothing=smoothing
        )
        if dice_weight := self.keys.get("dice_weight"):
            known = labels.where(labels != IGNORED, -1)
            losses = weighted_dice_losses(logits.movedim(1, -1), known, torch.tensor(weights))
            loss += dice_weight * losses.sum() / torch.tensor(weights)[known[known >= 0]].sum()
        hits = (logits.argmax(1) == labels)[labels != IGNORED]
        return {"loss": loss, "accuracy": hits.double().mean()}


class Regress(Task):
    def metrics(self, rows: slice, step: int) -> Metrics:
        images, targets = self.mixed(rows, step, self.targets)
        y, known = self.run(self.main, images), ~targets.isnan()
        mean, deviation = torch.tensor(0.0), torch.tensor(1.0)
        if self.keys.get("standardize"):
            mean = self.targets.nanmean(0)
            deviation = (self.targets - mean).square().nanmean(0).sqrt()
        options = {"delta": self.keys["delta"]} if "delta" in self.keys else {}
        standard = (targets - mean) / deviation
        errors = (y * deviation + mean - targets)[known]
        return {
            "loss": LOSSES[self.keys["loss"]](y[known], standard[known], **options),
            "mae": errors.abs().mean(),
            "mse": errors.square().mean(),
        }


class Autoencoder(Task):
    def metrics(self, rows: slice, step: int) -> Metrics:
        x = self.images[rows]
        return {"loss": LOSSES[self.keys["loss"]](self.run(self.main, self.erased(x, step)), x)}


class Vae(Task):
    def metrics(self, rows: slice, step: int) -> Metrics:
        x = self.images[rows]
        mean, log_variance = self.run(self.networks["encoder"], x).chunk(2, 1)
        posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
        z = mean + posterior.stddev * self.noise(step, *mean.shape)
        y = self.run(self.networks["decoder"], z)
        reconstruction = LOSSES[self.keys["loss"]](y, x, reduction="sum") / len(x)
        prior = torch.distributions.Normal(0, 1)
        kl = torch.distributions.kl_divergence(posterior, prior).sum(1).mean()
        loss = reconstruction + self.keys["beta"] * kl
        return {"loss": loss, "reconstruction": reconstruction, "kl": kl}


class LanguageModel(Task):
    def score(self, windows: Tensor) -> Metrics:
        logits = self.main(windows[:, :-1])
        return {"loss": functional.cross_entropy(logits, windows[:, 1:], ignore_index=-1)}

    def train_step(self, step: int) -> Metrics:
        length = self.keys["sequence_length"]
        windows = self.data["tokens"].unfold(0, length + 1, length)
        steps = len(windows) // BATCH
        windows = windows[: steps * BATCH]
        if step % steps == 0 or not self.keys.get("carry_state"):
            self.main.states.clear()
        by_stream = windows.view(BATCH, steps, -1).transpose(0, 1)
        batches = by_stream if self.keys.get("carry_state") else windows.view(steps, BATCH, -1)
        metrics = self.score(batches[step % steps])
        self.descend(metrics["loss"], "model", self.networks)
        return metrics

    def evaluate(self) -> Metrics:
        """For recurrent layers, each of BATCH parts of the text is one sequence."""
        tokens, length = self.data["tokens"], self.keys["sequence_length"]
        if any(layer["type"] in ("lstm", "gru") for layer in self.main.layers):
            length *= -(-(len(tokens) - 1) // (BATCH * length))
        self.main.states.clear()
        padded = functional.pad(tokens, [0, length], value=-1)
        with torch.no_grad():
            return self.score(padded.unfold(0, length + 1, length))


def logistic(scores: Tensor, target: float) -> Tensor:
    return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, target))


Term = Callable[[Tensor], Tensor]
# On real images, on fake ones, and the generator's.
ADVERSARIAL: dict[str, tuple[Term, Term, Term]] = {
    "standard": (lambda s: logistic(s, 1), lambda s: logistic(s, 0), lambda s: logistic(s, 1)),
    "least_squares": (lambda s: (s - 1) ** 2 / 2, lambda s: s**2 / 2, lambda s: (s - 1) ** 2 / 2),
    "hinge": (lambda s: (1 - s).relu(), lambda s: (1 + s).relu(), lambda s: -s),
    "wasserstein": (lambda s: -s, lambda s: s, lambda s: -s),
}


class Gan(Task):
    """One pass of the generator, and three of the discriminator."""

    average: Any = None

    def condition(self, x: Tensor, rows: slice) -> Tensor:
        labels = functional.one_hot(self.data["labels"][rows], CLASSES).double()
        return join_vector(x, labels) if self.keys.get("conditional") else x

    def real_and_fake(self, rows: slice, step: int) -> tuple[Tensor, Tensor]:
        real = self.images[rows]
        noise = self.condition(self.noise(step, len(real), self.keys["latents"]), rows)
        is_averaged = self.average is not None and not self.networks.training
        return real, self.run(self.average.module.eval() if is_averaged else self.main, noise)

    def term(self, index: int, images: Tensor, rows: slice) -> Tensor:
        scores = self.run(self.networks["discriminator"], self.condition(images, rows))
        kind = self.keys.get("adversarial_loss", self.keys["loss"])
        return ADVERSARIAL[kind][index](scores).mean()

    def generator_metrics(self, real: Tensor, fake: Tensor, rows: slice) -> Metrics:
        return {"loss": self.term(2, fake, rows)}

    def metrics(self, rows: slice, step: int) -> Metrics:
        real, fake = self.real_and_fake(rows, step)
        loss = self.term(0, real, rows) + self.term(1, fake, rows)
        extra = {"discriminator_loss": loss} if self.keys["type"] == "gan" else {}
        return self.generator_metrics(real, fake, rows) | extra

    def train_step(self, step: int) -> Metrics:
        rows = slice(step * BATCH, (step + 1) * BATCH)
        critic = self.networks["discriminator"]
        real, fake = self.real_and_fake(rows, step)
        loss = self.term(0, real, rows) + self.term(1, fake.detach(), rows)
        self.descend(loss, "discriminator", critic)
        for parameter in critic.parameters() if "clip" in self.keys else ():
            parameter.data.clamp_(-self.keys["clip"], self.keys["clip"])
        if (step + 1) % self.keys.get("critic_steps", 1) != 0:
            return {"discriminator_loss": loss}

        metrics = self.generator_metrics(real, fake, rows)
        self.descend(metrics["loss"], "generator", self.main)
        if self.keys["type"] == "gan" and (decay := self.keys.get("average")):
            rule = swa_utils.get_ema_multi_avg_fn(decay)
            self.average = self.average or swa_utils.AveragedModel(
                self.main, multi_avg_fn=rule, use_buffers=True
            )
            self.average.update_parameters(self.main)
        return metrics | {"discriminator_loss": loss}

    def weights(self) -> dict[str, Tensor]:
        average = self.average.module.state_dict() if self.average else {}
        return super().weights() | {
            f"generator_average.{k}": v for k, v in average.items() if v.is_floating_point()
        }


class Inpaint(Gan):
    def __init__(self, job: Keys, data: dict[str, Tensor]) -> None:
        super().__init__(job, data)
        captions = self.keys["captions"]
        self.main.captions = (
            nn.EmbeddingBag(captions["buckets"], captions["units"]).float().double()
        )
        self.words = []
        for row in range(SAMPLES):
            text = " ".join(job["captions"][row % len(job["captions"])]).lower()
            words = re.findall("[a-z0-9é]+", text)[: captions["words"]]
            hashes = [xxhash.xxh64_intdigest(word.encode()) % captions["buckets"] for word in words]
            self.words.append(torch.tensor(hashes, dtype=torch.long))

    def real_and_fake(self, rows: slice, step: int) -> tuple[Tensor, Tensor]:
        (top, left), (height, width) = self.keys["box"]["corner"], self.keys["box"]["size"]
        hole = (..., slice(top, top + height), slice(left, left + width))
        border = self.images[rows].clone()
        border[hole] = 0
        start = torch.zeros(1, dtype=torch.long)
        hints = torch.cat([self.main.captions(words, start) for words in self.words[rows]])
        return self.images[rows][hole], self.run(self.main, border, hints)[hole]

    def generator_metrics(self, real: Tensor, fake: Tensor, rows: slice) -> Metrics:
        reconstruction = LOSSES[self.keys["loss"]](fake, real)
        fooling = self.term(2, fake, rows)
        loss = reconstruction + self.keys["adversarial_weight"] * fooling
        return {"loss": loss, "reconstruction": reconstruction, "adversarial_loss": fooling}


TASKS: dict[str, type[Task]] = {
    "classify": Classify,
    "segment": Classify,
    "regress": Regress,
    "autoencoder": Autoencoder,
    "vae": Vae,
    "language_model": LanguageModel,
    "gan": Gan,
    "inpaint": Inpaint,
}


def read_job(folder: Path, case: Keys) -> Keys:
    job = tomllib.loads((folder / f"{case['job']}.toml").read_text())
    for dotted, value in case.get("set", {}).items():
        *path, key = dotted.split(".")
        table = job
        for part in path:
            table = table["layers"][int(part)] if part.isdigit() else table.setdefault(part, {})
        table[key] = value
    return job | {"captions": case.get("captions"), "targets": case.get("targets", "targets")}


def train(task: Task) -> dict[str, Metrics]:
    """Returns each step's metrics. An average of the weights then takes their place."""
    decay = task.keys.get("average") if task.keys["type"] != "gan" else None
    averaged = task.main if "discriminator" in task.networks else task.networks
    metrics, average = {}, None
    for step in range(STEPS):
        metrics[str(step + 1)] = task.train_step(step)
        if decay:
            average = update_average(average, averaged, decay)
    if average:
        averaged.load_state_dict(average.module.state_dict())
    return metrics


def compute(folder: Path) -> dict[str, Tensor]:
    """The data, and for each case start/, end/, eval/ and a folder for each step."""
    data = make_data()
    results = dict(data)
    for name, case in tomllib.loads((folder / "cases.toml").read_text()).items():
        torch.manual_seed(zlib.crc32(name.encode()))
        job = read_job(folder, case)
        task = TASKS[job["task"]["type"]](job, data)
        task.evaluate()  # makes the modules
        parts = {"start": task.weights()}
        parts |= train(task)
        parts |= {"end": task.weights(), "eval": task.evaluate()}
        for part, tensors in parts.items():
            results |= {f"{name}/{part}/{key}": value for key, value in tensors.items()}
    return results
