"""Modules that reach the rows of views, indexing, factories, arithmetic, losses and noise."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

aten = torch.ops.aten

Function = Callable[[Tensor, Tensor], list[Tensor]]
MODULES: dict[str, Callable[[], tuple[nn.Module, tuple[Tensor, ...]]]] = {}


class Probe(nn.Module):
    """Gives a function a tensor that depends on a parameter, and three labels below 3 a sample."""

    def __init__(self, function: Function, sample: tuple[int, ...]) -> None:
        super().__init__()
        self.function = function
        self.weight = nn.Parameter(torch.rand(sample) + 0.5)

    def forward(self, x: Tensor, labels: Tensor) -> list[Tensor]:
        return self.function(x * self.weight, labels)


def probe(*sample: int) -> Callable[[Function], Function]:
    """Makes a fixture of a function whose first argument has samples of this shape."""

    def make(function: Function) -> tuple[nn.Module, tuple[Tensor, ...]]:
        labels = torch.tensor([[2, 0, 1], [1, 1, 0], [0, 2, 2], [2, 1, 0]])
        return Probe(function, sample), (torch.randn(4, *sample), labels)

    def register(function: Function) -> Function:
        MODULES[f"ops_{function.__name__}"] = functools.partial(make, function)
        return function

    return register


def stacked(*results: Tensor) -> Tensor:
    """One output takes less room in a fixture than many."""
    return torch.stack(results)


def joined(*results: Tensor) -> Tensor:
    return torch.cat([result.flatten() for result in results])


def exactly(x: Tensor, values: list[float]) -> Tensor:
    """Has these values, and x's gradient."""
    return torch.tensor(values) + (x - x.detach())


@probe(4, 2, 3)
def views(x: Tensor, labels: Tensor) -> list[Tensor]:
    rows, matrix = x.flatten(2), x[0, :, 1]
    reshaped = joined(
        x.view(-1, 6).view_as(x).permute(0, 3, 1, 2).reshape(-1, 4).reshape_as(x).contiguous(),
        x.transpose(1, -1).swapaxes(1, 2).swapdims(0, 2).mT.ravel(),
        x.movedim((1, 2), (3, 1)).moveaxis(-1, 0).clone(),
        aten._unsafe_view(aten.alias(rows), [-1, 3]).t().T.unflatten(0, (2, -1)),
        matrix[None, :, None].squeeze().unsqueeze(-1).squeeze((0, 2)).expand(2, -1, -1),
        x[:, :1].expand_as(x) * x.detach() + x[:, :, :1].broadcast_to(x.shape),
        *torch.broadcast_tensors(matrix[:, :1], matrix[0]),
        (3 * x).to(torch.int64).type_as(x) + aten._to_copy(labels, dtype=torch.float32).sum(),
    )
    cut = joined(
        *(rows[:, -3:, 1:100:2], rows[:, 3:1], rows.narrow(2, -4, 3), rows.select(1, -1)),
        *(rows.split(4, 2)[1], rows.split([1, 3], 1)[1], rows.chunk(4, -1)[2], x.unbind(2)[1]),
        *(rows.tensor_split(4, 2)[1], rows.tensor_split([1, -2], 2)[1]),
        aten.split.sizes(rows, [2, 4], 2)[1],
        *(rows.unfold(2, 3, 2), x.unfold(1, 2, 2), x.diagonal(1, 3, 1), x.diagonal(-1, 3, 1)),
    )
    return [reshaped, cut]


@probe(4, 2, 2)
def copies(x: Tensor, labels: Tensor) -> list[Tensor]:
    row, matrix = x[0, :, 0, 0], x[1, :, 1]
    together = joined(
        torch.concat([x[:, :3, 0, 0], labels, torch.zeros(0)], 1),
        torch.concatenate([x, -x], -2),
        *(torch.stack([row, -row], -1), torch.vstack([row, matrix.T])),
        *(torch.hstack([row, row]), torch.hstack([matrix, matrix])),
    )
    repeated = joined(
        *(matrix.repeat(2, 1, 3), x.tile((2, 1)), x.repeat_interleave(3, 1)),
        matrix.repeat_interleave(2),
    )
    moved = joined(
        *(x.roll((1, -3), (1, 2)), matrix.roll(3), x.flip(1, -1)),
        *(x.rot90(k, (1, 3)) for k in (1, 2, -1)),
        *(functional.pixel_shuffle(x, 2), functional.pixel_unshuffle(x, 2)),
        functional.channel_shuffle(x, 2),
    )
    return [together, repeated, moved]


@probe(3, 4, 3)
def reading(x: Tensor, labels: Tensor) -> list[Tensor]:
    samples, first = torch.arange(x.shape[0]), labels[:, 0]
    advanced = joined(
        *(x[samples, first], x[:, first - 3], x[:, labels, :, labels[:1] - 2]),
        *(x[:, :, [3, 0], [-1, 1]], x[samples[:, None], labels, 1]),
    )
    taken = joined(
        *(x.index_select(2, first), x.gather(3, labels[:, None, None]), x.take(labels * 7)),
        x.take_along_dim(labels[:, :, None, None], 2),
    )
    matrix = x[0, 0]
    masked = joined(
        *(x.tril(-1), x.triu(1), x.masked_fill(labels[:, None, None] == 1, -2)),
        *(matrix.diag(-1), matrix[0].diag(1), x[:, 0, 0].diag_embed(-1, 0, 2)),
        functional.one_hot(labels, 4),
        torch.bucketize(x, torch.tensor([-1.0, 0.0, 0.5])),
        torch.bucketize(labels, torch.tensor([0, 2]), right=True),
    )
    return [advanced, taken, masked]


@probe(4, 3)
def writing(x: Tensor, labels: Tensor) -> list[Tensor]:
    samples, first, index = torch.arange(x.shape[0]), labels[:, 0], labels[:, None]
    y = x.clone()
    y[samples, first] = x[:, 3] * 2
    y[:, 1:3, 0] = x[:, 0, 1:]
    y[x > 0.7] = 0.25
    y[:, 3][first == 2] = x[0, 0]
    y[:, 0, 1].zero_()
    y[:, 2, 2].fill_(3)
    put = joined(
        y,
        x.index_put((samples[:, None], labels - 4), x[:, :3], accumulate=True),
        x[0].clone().fill_diagonal_(5),
        *(x.slice_scatter(x[:, 2:] * 2, 1, 1, None, 2), x.slice_scatter(-x[:, :1], 1, 2, 3)),
        x.select_scatter(x[:, 0], 1, -2),
    )
    twice = index.expand(-1, 2, -1)
    scattered = joined(
        *(
            x.scatter(1, index[..., :2], -x[:, :1, :2]),
            x.scatter(2, index, 1.5),
            x.scatter_add(1, twice, x[:, 2:]),
        ),
        x.scatter_reduce(1, twice, x[:, :2], "mean", include_self=False),
        x.scatter_reduce(2, index, x[:, 3:], "sum"),
        x.index_add(1, labels[1], x[:, 1:], alpha=-2),
        *(x.index_copy(1, labels[0], x[:, 1:]), x.index_fill(2, labels[1, :2], 7)),
        torch.zeros(2, 3).scatter_add(1, torch.tensor([[1, 1], [2, 0]]), torch.eye(2) + 1),
    )
    return [put, scattered]


@probe(3)
def factories(x: Tensor, labels: Tensor) -> list[Tensor]:
    filled = joined(
        *(torch.zeros(2), torch.ones(x.shape[0]), torch.full((2,), 2.5, dtype=torch.int64)),
        *(torch.zeros_like(x), torch.ones_like(labels), torch.full_like(x, -1.5)),
        *(x.new_zeros(2), x.new_ones(1, 2), labels.new_full((2,), 7)),
        *(torch.empty(2).fill_(1), torch.empty_like(x).copy_(x[0]), x.new_empty(2).zero_()),
        torch.scalar_tensor(0.5),
    )
    spaced = joined(
        *(torch.arange(3), torch.arange(1, 2, 0.3), torch.arange(5, -2, -3), torch.eye(2, 3)),
        *(torch.linspace(-1, 2, 5), torch.linspace(0, 7, 4, dtype=torch.int64)),
        torch.logspace(0, 2, 3, base=3),
        *torch.meshgrid(x[0], x[1, :2], indexing="xy"),
        *torch.meshgrid(x[0], torch.arange(2.0), indexing="ij"),
    )
    table = torch.arange(6.0).view(2, 3).sin()
    folded = joined(
        *(table.softmax(1), table.argsort(1, descending=True), table.cumsum(1), table.argmax(0)),
        *(2 ** torch.arange(5), 100 ** (table / 2), table.std(1), table[table.new_ones(2).long()]),
    )
    return [filled, spaced, folded]


ACTIVATIONS: list[Callable[[Tensor], Tensor]] = [
    *(functional.relu, functional.relu6, functional.hardsigmoid, functional.hardswish),
    *(functional.sigmoid, functional.tanh, functional.silu, functional.mish, functional.gelu),
    *(
        functional.leaky_relu,
        functional.elu,
        functional.selu,
        functional.softplus,
        functional.rrelu,
    ),
    *(functional.logsigmoid, functional.softshrink, functional.hardshrink, functional.softsign),
    lambda x: functional.hardtanh(x, -3, 0.5),
    lambda x: functional.gelu(x, approximate="tanh"),
    lambda x: functional.celu(x, 0.7),
    lambda x: aten.elu(x, 0.5, 2, 3),
    lambda x: functional.softplus(x, 2, 1.5),
    lambda x: functional.threshold(x, 0.5, -2),
    lambda x: functional.prelu(x, x[0].sin()),
    lambda x: x.clamp(-3, 0.5),
]


@probe(8)
def activations(x: Tensor, labels: Tensor) -> list[Tensor]:
    kinks = exactly(x, [-3, -0.5, 0, 0.5, 3, 6, -30, 30])
    return [stacked(*(f(y) for f in ACTIVATIONS)) for y in (3 * x, kinks)] + [functional.glu(x)]


@probe(3)
def arithmetic(x: Tensor, labels: Tensor) -> list[Tensor]:
    y, size, whole = x.flip(1), x.abs() + 0.5, labels * 4 - 5
    basic = stacked(
        *(x.add(y, alpha=2), x.sub(y, alpha=0.5), torch.rsub(x, y, alpha=3), 2 - x, x / size),
        *(x.subtract(1).multiply(y).divide(3).true_divide(size).negative().absolute(), -x),
        *(x.addcmul(y, size, value=2), x.addcdiv(y, size, value=-1), x.lerp(y, size), labels / 2),
        *(x.square(), size.sqrt(), size.rsqrt(), size.reciprocal(), x**3, size**-1.3, 2**x),
        *(size**y, (x - 0.1) ** labels, x.maximum(y), x.minimum(y), torch.max(x, -y)),
        *(x.clip(max=0.2), x.clamp_min(0), x.clamp_max(y), x.clamp(-size / 2, y)),
        (x / labels).nan_to_num(1, 2, -3).detach(),
    )
    steps = stacked(
        *((3 * x).floor(), (3 * x).ceil(), (3 * x).trunc(), (3 * x).frac(), x.round(decimals=1)),
        *((labels - 0.5).round(), x.sign(), x.sgn(), x % 0.7, x.fmod(size / 3), x.detach() // 0.3),
        *(whole // 2, whole % 3, whole.fmod(3), whole.div(2, rounding_mode="trunc")),
        *(x.div(size, rounding_mode="floor"), whole**2, (labels + 1) ** labels),
    )
    return [basic, steps]


@probe(3)
def functions(x: Tensor, labels: Tensor) -> list[Tensor]:
    y, size, unit = x.flip(1), x.abs() + 0.5, x.tanh() * 0.9
    exponential = stacked(
        *(x.exp(), x.expm1(), x.exp2(), size.log(), size.log2(), size.log10(), unit.log1p()),
        *(x.erf(), x.erfc(), unit.logit(0.1), labels.xlogy(size), x.logaddexp(y), x.hypot(size)),
        *(x.sinh(), x.cosh(), x.asinh(), (size + 1).acosh(), unit.atanh()),
        *(torch.special.expit(x), torch.special.erf(x), torch.special.expm1(x)),
        torch.special.logit(size / 9),
    )
    circular = stacked(
        *(x.sin(), x.cos(), unit.tan(), x.sinc(), x.atan(), x.atan2(y), unit.asin(), unit.acos()),
        *(y.arctan(), y.arctan2(-size), unit.arcsin(), unit.arccos(), x.rad2deg().deg2rad()),
    )
    tiny = x * 1e-6
    return [exponential, circular, stacked(tiny.log1p(), tiny.expm1(), tiny.atan(), tiny.sinh())]


@probe(3)
def logic(x: Tensor, labels: Tensor) -> list[Tensor]:
    a, b, odd = x > 0, labels >= 1, x.detach() * labels / (labels * (labels - 1))
    truths = stacked(
        *(labels == 1, labels != 2, x < 0.5, labels <= 1, x.greater(0.5), labels.less(1)),
        *(labels.greater_equal(2), labels.less_equal(0), labels.not_equal(1)),
        *(a & b, a | b, a ^ b, ~a, a.bitwise_and(b), a.bitwise_or(b), a.bitwise_xor(b)),
        *(a.logical_and(labels), a.logical_or(b), a.logical_xor(b), labels.logical_not()),
        *(odd.isnan(), odd.isinf(), odd.isfinite(), x.isclose(x + 0.1, rtol=0.2)),
    )
    return [stacked(torch.where(a, x, -2.0), torch.where(b, 1.0, x * x)), truths.float()]


@probe(3, 5)
def reductions(x: Tensor, labels: Tensor) -> list[Tensor]:
    holes = x.masked_fill(labels[:, :, None] + torch.arange(5) == 2, math.nan)
    ties = exactly(x, [1, 2, 2, -1, -1])
    sums = joined(
        *(x.sum(), x.sum((0, -1), keepdim=True), x.mean(), x.mean(1), labels.sum(1)),
        *(
            x.detach().sum(1, dtype=torch.int64),
            holes.nansum(2),
            holes.nanmean(2),
            x[0, :, 2:].trace(),
        ),
        *(x.prod(2), exactly(x, [1, 0, 2, 3, -1]).prod(-1), (40 * x).logsumexp((1, 2)) / 40),
        *((x > 1).any(1), (x > -1).all(2), (x > 0).any(), labels.count_nonzero(1)),
    )
    spreads = joined(
        *(x.var(), x.var(1, unbiased=False), x.std((1, 2), correction=2, keepdim=True)),
        *(*torch.var_mean(x, 2), *torch.std_mean(x, 1), exactly(x, [1.0] * 5).std(2)),
    )
    extremes = joined(
        *(ties.amax(2), x.amin((0, 1)), ties.max(), x.min(), *ties.max(2), *x.min(1, keepdim=True)),
        *(ties.argmin(2), x.argmax(), x.argmax(1, keepdim=True), *x.median(2)),
    )
    return [sums, spreads, extremes]


@probe(3, 5)
def along_axes(x: Tensor, labels: Tensor) -> list[Tensor]:
    masked = x.masked_fill(labels[:, :, None] == 1, -math.inf)
    scans = joined(
        *(x.cumsum(2), labels.cumsum(1), x.cumprod(1), x.logcumsumexp(2)),
        *(x.diff(n=2), x.diff(dim=1, prepend=x[:, 2:], append=x[:, :1]), (labels > 0).diff()),
    )
    softmaxes = stacked(
        *(x.softmax(1), x.mT.log_softmax(1).mT, aten._safe_softmax(masked, 2)),
        *(aten._softmax(x, 2, False), aten._log_softmax(x, 0, False)),
    )
    ordered = joined(
        *(*x.sort(2), *x.topk(2, 1), *x.topk(1), *x.topk(3, largest=False)),
        labels.argsort(dim=1, descending=True, stable=True),
    )
    other = x.flip(1) + 0.5
    norms = joined(
        *(x.norm(p, 2) for p in (2, 1, 0, 3, math.inf, -math.inf)),
        *(aten.norm(x, 1.5), exactly(x, [0.0] * 5).norm(dim=2), functional.normalize(x)),
        *(torch.linalg.norm(x, dim=1), torch.linalg.norm(x[0]), torch.linalg.matrix_norm(x)),
        *(functional.cosine_similarity(x, other[:, :1], 2), functional.pairwise_distance(x, other)),
        *(torch.cdist(x, x), torch.cdist(x, other[0], 1)),
        torch.cdist(x, other, compute_mode="use_mm_for_euclid_dist"),
    )
    return [scans, softmaxes, ordered, norms]


@probe(3, 4)
def products(x: Tensor, labels: Tensor) -> list[Tensor]:
    y, matrix, vector = x.mT.sin(), x[0].cos(), x[1, 0]
    plain = joined(
        *(x @ y, x @ vector, matrix.mm(y[1]), x.bmm(y), matrix.mv(vector), vector.dot(matrix[1])),
        *(x[..., :3].baddbmm(x, y, beta=0.5, alpha=2), y[0, 0].addmv(matrix, vector, beta=0)),
        *(vector.outer(matrix[:, 0]), x.inner(matrix), torch.tensordot(x, y[0], ([1, 2], [1, 0]))),
        functional.bilinear(x[:, 0], y[:, 0], x[:2].mT, vector[:2]),
        *(torch.linalg.vecdot(x, matrix), torch.linalg.cross(y, y.flip(1)), x.cross(y.mT, 1)),
    )
    summed = joined(
        *(torch.einsum("bij,bjk->bki", x, y), torch.einsum("...ij,kj", x, matrix)),
        *(torch.einsum("bii->bi", x[..., 1:]), torch.einsum("bij->j", x)),
        torch.einsum("bi, j -> bji", x[..., 0], vector),
        torch.einsum("bij,k,bjl,lk->bi", x, vector, y, matrix),
        torch.einsum("...ij,...ij->...", x[:, None, :1], x[:2]),
    )
    return [plain, summed]


@probe(3, 4)
def siblings(x: Tensor, labels: Tensor) -> list[Tensor]:
    y, row, size = x.flip(1), x[0, 0], x.abs() + 0.1
    holes = y.masked_fill(labels[:, :, None] == 1, math.nan)
    elementwise = stacked(
        *(x.fmax(holes), holes.fmin(x), x.copysign(y), x.detach().floor().heaviside(y.detach())),
        *(size.float_power(1.5).float(), x.arcsinh(), (x / 9).arctanh()),
        *(torch.special.ndtr(x), torch.special.xlogy(x, size)),
    )
    fraction = x.sigmoid() * 0.5 + 0.25
    gammas = stacked(
        *((9 * size).lgamma(), torch.special.gammaln(fraction - 2)),
        *((9 * size).digamma(), (fraction - 2).digamma()),
    )
    moved = joined(
        *(torch.dstack([x[0], x[1]]), torch.column_stack([row, x[0].mH]), x.fliplr(), row.flipud()),
        x[1].as_strided((3, 2), (2, 5)),
        row.repeat_interleave(torch.tensor([2, 0, 1, 3]), output_size=6),
        *(torch.tril_indices(3, 4, -1), torch.triu_indices(3, 2)),
    )
    index, ties = (labels[:, :, None] + torch.arange(4)) % 3, exactly(x, [1.0, -1, 1, 0])
    reduced = joined(
        *(*x.detach().aminmax(dim=1), *x.kthvalue(2), x.dist(y, 3), x.sum().softmax(0)),
        *(torch.trapezoid(x, dx=0.5), torch.trapz(x, row[:3], dim=1)),
        torch.searchsorted(x.sort(2).values, y.contiguous(), side="right"),
        x.scatter_reduce(1, index, ties, "amax"),
        y.scatter_reduce(1, index, x, "amin", include_self=False),
        *(torch.kron(row[:2], x[0]), row[:3].addbmm(x, y.mT), torch.linalg.matmul(x, row)),
    )
    return [elementwise, gammas, moved, reduced]


@probe(3)
def losses(x: Tensor, labels: Tensor) -> list[Tensor]:
    y, signs, weight = x.flip(1).sin(), labels.clamp(max=1) * 2.0 - 1, torch.tensor([0.5, 1, 2])
    unit, share = x.sigmoid(), y.sigmoid()
    means = stacked(
        *(functional.mse_loss(x, y), functional.l1_loss(x, y, reduction="sum")),
        *(functional.smooth_l1_loss(x, y, beta=0.5), functional.huber_loss(x, y, delta=0.7)),
        functional.binary_cross_entropy(unit, share, weight),
        functional.binary_cross_entropy_with_logits(x, share, weight, pos_weight=weight.flip(0)),
        functional.soft_margin_loss(x, signs),
        functional.kl_div(x, labels / 2, reduction="batchmean"),
        functional.kl_div(x, y, reduction="sum", log_target=True),
        functional.poisson_nll_loss(x, labels.float(), full=True),
        functional.poisson_nll_loss(unit, share, log_input=False),
        functional.cosine_embedding_loss(x, y, signs[:, 0], margin=-0.5),
        functional.triplet_margin_loss(x, y, share, margin=2, p=3, swap=True),
        functional.margin_ranking_loss(x, y, signs, margin=0.3),
        functional.hinge_embedding_loss(x, signs),
        functional.multi_margin_loss(x, labels[:, 0], p=2, margin=0.8, weight=weight),
    )
    saturated = exactly(x, [0, 1, 0]).detach()
    extreme = stacked(
        functional.binary_cross_entropy(saturated, share.detach(), reduction="none"),
        functional.binary_cross_entropy_with_logits(100 * x, share, reduction="none"),
    )
    return [extreme / 100, means]


@probe(3, 3)
def class_losses(x: Tensor, labels: Tensor) -> list[Tensor]:
    flat, first, weight = x[:, :, 0], labels[:, 0], torch.tensor([0.5, 1, 2])
    each = joined(
        functional.cross_entropy(x, labels, weight, reduction="none", label_smoothing=0.2),
        functional.nll_loss(x, labels, weight, reduction="none", ignore_index=2),
    )
    means = stacked(
        *(functional.cross_entropy(flat, first), functional.cross_entropy(flat[0], first[0])),
        functional.cross_entropy(x, labels, weight, ignore_index=1, label_smoothing=0.1),
        functional.cross_entropy(x, labels.masked_fill(labels == 0, -100), reduction="sum"),
        functional.cross_entropy(x, x.mT.softmax(1), weight, label_smoothing=0.1),
        functional.nll_loss(flat, first, weight, ignore_index=0),
    )
    return [each, means]


@probe(3)
def noise(x: Tensor, labels: Tensor) -> list[Tensor]:
    shape = x.shape
    draws = stacked(
        *(torch.rand(shape), torch.rand_like(x), torch.empty_like(x).uniform_(-2, 3)),
        *(torch.randn(shape), torch.randn_like(x), torch.empty_like(x).normal_(1, 2)),
        *(torch.normal(x, 2.0), torch.randint(-2, 5, shape), torch.randint_like(x, 3)),
        *(torch.bernoulli(x.sigmoid()), torch.empty_like(x).bernoulli_(0.2)),
        torch.empty_like(x).exponential_(2),
        torch.multinomial(x.softmax(1), 3, replacement=True),
    )
    return [draws * x, x[:, torch.randperm(3)]]


class Functionalised(nn.Module):
    """Dropout and a batch norm, as run_decompositions() spells them."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(3)

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        if not self.training:
            return torch.tanh(norm(x))
        # Only an export can write the new statistics back, so a momentum of 0 keeps them still.
        y = aten._native_batch_norm_legit_functional(
            x, norm.weight, norm.bias, norm.running_mean, norm.running_var, True, 0.0, 1e-5
        )[0]
        return torch.tanh(aten.native_dropout(y, 0.25, True)[0])


MODULES["ops_functionalised"] = lambda: (Functionalised(), (torch.randn(4, 3, 5),))
