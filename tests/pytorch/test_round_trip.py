"""From an nn.Module through save_module and training, and back into the module."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import convoy
import torch
from in_folder import InFolder
from torch import nn

README = Path(__file__).resolve().parents[2] / "README.md"


class Unusual(nn.Module):
    """Its state_dict has all that is not simply a trained weight."""

    def __init__(self):
        super().__init__()
        self.register_buffer("frequencies", torch.randn(4, 6))
        self.register_buffer("order", torch.randperm(6))
        self.register_buffer("is_kept", torch.rand(6) > 0.2)
        self.register_buffer("unsaved", torch.ones(6), persistent=False)
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.norm = nn.BatchNorm1d(6)
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.unused = nn.Linear(2, 2)
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        x = (x @ self.frequencies).sin()[:, self.order] * self.is_kept * self.unsaved
        return self.head(self.gain * self.second(self.norm(self.first(x)).relu()))


class Forecast(nn.Module):
    """As many channels as steps, so that a transposed target would still have the right shape."""

    def __init__(self):
        super().__init__()
        self.steps = nn.Linear(20, 3)

    def forward(self, x):
        return self.steps(x)


class WithLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(3, 1)

    def forward(self, x, y):
        return (self.net(x)[:, 0] - y).square().mean()


def train(model, example, **settings):
    convoy.save_module(model, example, "model.pt2")
    convoy.new("module", model="model.pt2", data="data.h5", output="job.toml", device="cpu")
    return convoy.train("job.toml", set=settings)["run"]


LONG = {"train.steps": 400, "optimizer.lr": 0.03}


class RoundTrip(InFolder):
    def test_the_readmes_example(self):
        [example] = re.findall(r"^```python\n(.*?)^```$", README.read_text(), re.M | re.S)
        self.assertLess(len(example.splitlines()), 15)
        result = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotRegex(result.stderr, "warning: |UserWarning")
        self.assertGreater(float(result.stdout.removeprefix("accuracy:")), 0.9)
        again = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True)
        self.assertEqual(again.stdout, result.stdout, again.stderr)

    def test_another_instance_gets_the_whole_state(self):
        inputs = torch.randn(64, 4)
        convoy.write_dataset("data.h5", inputs, torch.arange(64) % 3)
        run = train(Unusual(), (inputs,), **{"train.steps": 5})
        for source in (run, convoy.export(run, "int8.safetensors", precision="int8")["file"]):
            model = Unusual().eval()
            with warnings.catch_warnings(action="error"):
                convoy.load_weights(model, source)
            self.assertIs(model.second.weight, model.first.weight)
            self.assert_close(model(inputs), convoy.predict(source, inputs))

    def test_adapters_end_up_in_the_modules_own_weights(self):
        inputs, model = torch.randn(64, 4), nn.Sequential(nn.Linear(4, 3))
        before = model[0].weight.clone()
        convoy.write_dataset("data.h5", inputs, torch.arange(64) % 3)
        run = train(model, (inputs,), **{"train.steps": 9, "networks.model.lora": {"rank": 2}})
        convoy.load_weights(model, run)
        self.assertFalse(torch.equal(model[0].weight, before))
        self.assert_close(model(inputs), convoy.predict(run, inputs))

    def test_inputs_and_targets_reach_the_module_as_they_were_given(self):
        inputs, model = torch.randn(256, 3, 20), Forecast()
        targets = inputs[:, :, -3:]
        convoy.write_dataset("data.h5", inputs, targets=targets)
        run = train(model, (inputs,), **LONG)
        convoy.load_weights(model, run)
        self.assert_close(model(inputs), targets, 0.1)
        self.assert_close(model(inputs), convoy.predict(run, inputs))

    def test_a_part_of_a_module_with_its_own_loss(self):
        x, net = torch.randn(256, 3), nn.Linear(3, 1)
        y = x @ torch.tensor([1.0, -2.0, 0.5])
        convoy.write_dataset("data.h5", arrays={"x": x, "y": y})
        convoy.load_weights(net, train(WithLoss(), (x, y), **LONG), network="net")
        self.assert_close(net.weight, [[1.0, -2.0, 0.5]], 0.05)
