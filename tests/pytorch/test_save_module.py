"""convoy.save_module stores what PyTorch computes, and refuses what an export would lose."""

import collections
import json
import math
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

import convoy
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Calling(nn.Module):
    def __init__(self, function, inner=None):
        super().__init__()
        self.function = function
        self.inner = nn.Linear(3, 3) if inner is None else inner

    def forward(self, x):
        return self.function(self.inner, x)


def scaling(factor):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return factor * gradient

    return lambda inner, x: Scale.apply(inner(x))


class Saving(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file = self.folder / "model.pt2"

    def inspect(self, model, example):
        convoy.save_module(model, example, self.file)
        words = [os.environ["CONVOY_BINARY"], "inspect", self.file, "--json"]
        result = subprocess.run(words, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads(result.stdout)

    def counts(self, model):
        agreements = self.inspect(model, torch.randn(4, 3))["check"]["agreements"]
        return {one["kind"]: one["tensors"] for one in agreements}

    def test_the_module_and_the_generator_stay_as_they_were(self):
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout()).bfloat16().eval()
        gradient = model[0].weight.grad = torch.ones(3, 3).bfloat16()
        example = torch.randn(1, 3).bfloat16()
        before = {name: (x.data_ptr(), x.tolist()) for name, x in model.state_dict().items()}
        state = torch.get_rng_state()
        self.inspect(model, example)
        after = {name: (x.data_ptr(), x.tolist()) for name, x in model.state_dict().items()}
        self.assertEqual(after, before)
        self.assertTrue(torch.equal(torch.get_rng_state(), state))
        self.assertFalse(any(module.training for module in model.modules()))
        self.assertIs(model[0].weight.grad, gradient)
        self.assertIsNone(model[0].bias.grad)

    def test_only_a_training_module_keeps_its_frozen_norms(self):
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.BatchNorm1d(3).eval())
        self.assertEqual(self.counts(model)["buffers"], 2)
        self.assertEqual(self.counts(model.eval())["buffers"], 4)

    def test_pytorch_loads_the_file(self):
        model, x = nn.Linear(3, 2), torch.randn(5, 3)
        self.assertEqual(self.inspect(model, x[:1])["least_micro_batch"], 1)
        self.assertTrue(torch.equal(torch.export.load(self.file).module()(x), model(x)))

    def test_a_batch_that_cannot_change_is_kept_whole(self):
        model = Calling(lambda inner, x: inner(x) * torch.arange(7.0).view(7, 1))
        with self.assertNoLogs("torch._subclasses.fake_tensor"):
            found = self.inspect(model, torch.randn(7, 3))
        self.assertEqual((found["least_micro_batch"], found["most_micro_batch"]), (7, 7))

    def test_results_have_their_names(self):
        result = collections.namedtuple("Result", "scores loss cache")
        model = Calling(lambda inner, x: result(inner(x), inner(x.float()).sum(), object()))
        found = self.inspect(model, {"x": torch.randn(2, 3)})
        self.assertEqual([one["name"] for one in found["outputs"]], ["scores", "loss"])

    def test_checkpointing_draws_again(self):
        def forward(inner, x):
            return checkpoint(lambda z: inner(z) * torch.rand_like(z), x, use_reentrant=False)

        inner = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Tanh())
        self.assertEqual(self.counts(Calling(forward, inner))["gradients"], 2)

    def test_dropout_inside_layers_keeps_everything(self):
        recurrent = nn.LSTM(8, 4, 2, dropout=0.5, batch_first=True)
        for model in (recurrent, nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)):
            self.assertTrue(self.inspect(model, torch.randn(8, 5, 8))["check"]["matches"])

    def test_tipping_relus_do_not_hide_a_custom_backward_pass(self):
        def model(factor):
            blocks = [(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(12)]
            layers = [layer for block in blocks for layer in block]
            return Calling(scaling(factor), nn.Sequential(*layers, nn.Dropout()))

        example = torch.randn(2, 8, 64, 64)
        [_, gradients, *_] = self.inspect(model(1), example)["check"]["agreements"]
        self.assertGreater(gradients["tolerance"], 0.02)
        with self.assertRaisesRegex(AssertionError, r"inner.0.weight by .*Function Scale"):
            self.inspect(model(1.02), example)

    def test_what_an_export_loses_is_refused_and_the_old_file_stays(self):
        def constrained(inner, x):
            inner.weight.data = torch.ones(3, 3)
            return inner(x)

        self.file.write_text("old")
        for forward, message in [
            (lambda inner, x: inner(x) * random.random(), "Python's or NumPy's random numbers"),
            (lambda inner, x: inner(x) if x.sum() > 0 else x, "cannot trace"),
            (constrained, "replaces the values of inner.weight"),
            (lambda inner, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "torch.where"),
        ]:
            with self.assertRaisesRegex((ValueError, RuntimeError), message):
                convoy.save_module(Calling(forward), torch.randn(2, 3), self.file)
        self.assertEqual([file.read_text() for file in self.folder.iterdir()], ["old"])

    def test_state_in_a_plain_attribute_is_refused_and_a_cache_is_not(self):
        def averaging(inner, x):
            centre = x.mean(0)
            inner.centre = 0.9 * getattr(inner, "centre", centre) + 0.1 * centre
            return inner(x - inner.centre)

        def remembering(inner, x):
            inner.bank.append(x)
            return inner(x - torch.cat(inner.bank[-2:]).mean(0))

        def caching(inner, x):
            inner.table = getattr(inner, "table", torch.arange(3))
            inner.last = inner(x)
            return inner.last + inner.table

        for forward, name in [(averaging, "inner.centre"), (remembering, "inner.bank")]:
            model = Calling(forward)
            model.inner.bank = []
            with self.assertRaisesRegex(ValueError, f"{name}, and the next batch's result"):
                convoy.save_module(model, torch.randn(4, 3), self.file)
        self.assertEqual(self.counts(Calling(caching))["gradients"], 2)

    def test_a_modules_own_train_method_is_called(self):
        class Freezing(nn.Sequential):
            def train(self, mode=True):
                super().train(mode)
                self[1].eval()
                return self

        self.assertFalse(self.counts(Freezing(nn.Linear(3, 3), nn.BatchNorm1d(3))).get("buffers"))

    def test_data_is_read_as_detach_and_a_buffers_data_is_written(self):
        def forward(inner, x):
            y = inner(x)
            inner.centre.data = 0.9 * inner.centre + 0.1 * y.data.mean(0)
            inner.spread.data.mul_(0.9).add_(y.data.abs().mean(0))
            return (y - inner.centre) / y.data.abs().max()

        model = Calling(forward)
        for name in ("centre", "spread"):
            model.inner.register_buffer(name, torch.ones(3))
        self.assertEqual(self.counts(model)["buffers"], 2)

    def test_a_reentrant_checkpoint_keeps_its_gradients_and_moves_buffers_once(self):
        def forward(inner, x):
            return checkpoint(inner[1:], inner[0](x), use_reentrant=True)

        inner = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.BatchNorm1d(3))
        with self.assertWarnsRegex(UserWarning, "moves inner.2.running_mean a second time"):
            self.assertEqual(self.counts(Calling(forward, inner))["gradients"], 4)

    def test_inference_mode_passes_no_gradient(self):
        def forward(inner, x):
            with torch.inference_mode():
                taught = inner[0](x)
            return inner[1](x) + taught.clone()

        inner = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        self.assertEqual(self.counts(Calling(forward, inner))["gradients"], 4)

    def test_a_count_from_the_batchs_size_fixes_that_size(self):
        model = Calling(lambda inner, x: inner(x).sum(1).topk(int(0.7 * x.shape[0]))[0].mean())
        found = self.inspect(model, torch.randn(10, 3))
        self.assertEqual((found["least_micro_batch"], found["most_micro_batch"]), (10, 10))

    def test_a_number_from_the_batchs_size_is_warned_of(self):
        model = Calling(lambda inner, x: inner(x) * math.log(len(x)))
        with self.assertWarnsRegex(UserWarning, "set micro_batch = 6"):
            convoy.save_module(model, torch.randn(6, 3), self.file)
