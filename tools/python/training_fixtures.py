"""Ten steps of tests/fixtures/ten_steps.toml in PyTorch, for each of training_cases.toml."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler, swa_utils

Keys = dict[str, Any]

STEPS, BATCH = 10, 16
SAMPLES = 70  # four batches an epoch, and six samples left out
MEAN, STD = [0.5, 0.4, 0.45], [0.3, 0.25, 0.2]
OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW", "rmsprop": "RMSprop"}
LEAST_KINK_DISTANCE = 2e-6  # some ten times fp32's rounding of values near 1
OWN_KEYS = {"type", "clip_norm", "schedule", "warmup_steps", "eta_min", "step_size", "gamma"}
OWN_KEYS |= {"power", "no_decay", "layer_decay"}


def make_model() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 12, (3, 2), padding=(1, 0)),
        nn.LeakyReLU(),
        nn.Flatten(),
        nn.Linear(12 * 4 * 3, 32),
        nn.Tanh(),
        nn.Linear(32, 5),
    )


def refuse_kinks(model: nn.Sequential) -> None:
    """Near a kink rounding picks the side, and a correct fp32 run would take another path."""

    def require_clear(distances: Tensor) -> None:
        if model.training and (least := float(distances.abs().min())) < LEAST_KINK_DISTANCE:
            raise ValueError(f"a case passes {least:.1e} from a kink; change its lr a little")

    def check_pool(_: nn.Module, inputs: tuple[Tensor]) -> None:
        planes = inputs[0].detach().flatten(0, 1).unsqueeze(1)
        first, second = nn.functional.unfold(planes, 2, stride=2).topk(2, dim=1).values.unbind(1)
        require_clear(first)
        require_clear((first - second)[first > 0])

    model[2].register_forward_pre_hook(check_pool)
    model[5].register_forward_pre_hook(lambda _, inputs: require_clear(inputs[0].detach()))


def parameter_groups(model: nn.Module, keys: Keys) -> list[Keys]:
    """Each layer with parameters is a stage, except that a norm belongs to the one before it."""
    layers = [layer for layer in model.modules() if list(layer.parameters(recurse=False))]
    groups, later_stages = [], 0
    for layer in reversed(layers):
        is_norm = "Norm" in type(layer).__name__
        for name, parameter in layer.named_parameters(recurse=False):
            scale = getattr(parameter, "lr_scale", 1) * keys.get("layer_decay", 1) ** later_stages
            groups.append({"params": [parameter], "lr": keys.get("lr", 1e-3) * scale})
            kinds = {"norm": is_norm, "bias": name.startswith("bias")}
            for kind in ("embedding", "positions", "class_token"):
                kinds[kind] = type(layer).__name__.lower() == kind.replace("_", "")
            if any(kinds[kind] for kind in keys.get("no_decay", [])):
                groups[-1]["weight_decay"] = 0
        later_stages += not is_norm
    return groups


def make_optimizer(model: nn.Module, keys: Keys) -> torch.optim.Optimizer:
    arguments = {key: value for key, value in keys.items() if key not in OWN_KEYS}
    kind = getattr(torch.optim, OPTIMIZERS[keys["type"]])
    return kind(parameter_groups(model, keys), **arguments)


def update_average(
    average: swa_utils.AveragedModel | None, model: nn.Module, decay: float
) -> swa_utils.AveragedModel:
    """The decay warms up as that of TensorFlow's ExponentialMovingAverage with num_updates."""

    def blend(old: Tensor, now: Tensor, earlier_updates: Tensor | int) -> Tensor:
        updates = int(earlier_updates) + 1
        return now.lerp(old, min(decay, (1 + updates) / (10 + updates))) if old.dim() else now

    average = average or swa_utils.AveragedModel(model, avg_fn=blend, use_buffers=True)
    average.update_parameters(model)
    return average


def make_schedule(optimizer: torch.optim.Optimizer, keys: Keys) -> lr_scheduler.LRScheduler:
    warmup = keys.get("warmup_steps", 0)
    if keys.get("schedule") == "cosine":
        main = lr_scheduler.CosineAnnealingLR(optimizer, STEPS - warmup, keys.get("eta_min", 0))
    elif keys.get("schedule") == "polynomial":
        main = lr_scheduler.PolynomialLR(optimizer, STEPS - warmup, keys.get("power", 0.9))
    else:
        main = lr_scheduler.StepLR(optimizer, keys.get("step_size", STEPS), keys.get("gamma", 1))
    if warmup == 0:
        return main
    rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
    return lr_scheduler.SequentialLR(optimizer, [rise, main], [warmup])


def accumulate(model: nn.Module, images: Tensor, labels: Tensor, micro_batch: int) -> Tensor:
    """Batch norm sees one slot at a time, and its running statistics move by their average."""
    norm = model[1]
    statistics = [norm.running_mean, norm.running_var]
    before = torch.stack(statistics)
    moved, losses = [], []
    for x, y in zip(images.split(micro_batch), labels.split(micro_batch), strict=True):
        losses.append(nn.functional.cross_entropy(model(x), y, reduction="sum") / BATCH)
        losses[-1].backward()
        moved.append(torch.stack(statistics))
        torch._foreach_copy_(statistics, list(before))
    torch._foreach_copy_(statistics, list(torch.stack(moved).mean(0)))
    return torch.stack(losses).sum()


def train(model: nn.Sequential, images: Tensor, labels: Tensor, case: Keys) -> dict[str, Tensor]:
    refuse_kinks(model)
    keys = case["optimizer"]
    optimizer = make_optimizer(model, keys)
    schedule = make_schedule(optimizer, keys)
    losses, norms, average = [], [], None
    for step in range(STEPS):
        first = step % (SAMPLES // BATCH) * BATCH
        rows = slice(first, first + BATCH)
        optimizer.zero_grad()
        losses.append(accumulate(model, images[rows], labels[rows], case["micro_batch"]))
        if "clip_norm" in keys:
            norms.append(float(nn.utils.clip_grad_norm_(model.parameters(), keys["clip_norm"])))
        optimizer.step()
        schedule.step()
        if "average" in case:
            average = update_average(average, model, case["average"])
    if norms and not min(norms) < keys["clip_norm"] < max(norms):
        raise ValueError(f"clip_norm should act on some steps only, but the norms are {norms}")

    model = average.module if average else model
    logits = model.eval()(images)
    scores = [
        nn.functional.cross_entropy(logits, labels),
        (logits.argmax(1) == labels).double().mean(),
    ]
    return {**model.state_dict(), "losses": torch.stack(losses), "eval": torch.stack(scores)}


def compute(cases: dict[str, Keys]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Returns the starting weights, and the data together with each case's results."""
    torch.manual_seed(0)
    start = make_model().float().double()
    pixels = torch.randint(256, (SAMPLES, 8, 8, 3), dtype=torch.uint8)
    labels = torch.randint(5, (SAMPLES,))
    images = ((pixels / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).movedim(-1, 1)
    results = {"images": pixels, "labels": labels}
    for name, case in cases.items():
        trained = train(copy.deepcopy(start), images, labels, case)
        results |= {f"{name}/{key}": value for key, value in trained.items()}
    return dict(start.state_dict()), results
