"""A module with a run's weights computes what convoy does."""

import copy
import os
from pathlib import Path
from unittest import mock

import convoy
import h5py
import torch
from in_folder import InFolder
from safetensors.torch import load_file, save_file
from torch import nn

LAYERS = """[
  { type = "conv", channels = 4, kernel = 3 }, { type = "batch_norm" }, { type = "relu" },
  { type = "flatten" }, { type = "dense", units = 3 }]"""


def classifier():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(48, 3)
    ).eval()


class LoadWeights(InFolder):
    def setUp(self):
        super().setUp()
        self.images = torch.rand(32, 2, 5, 6)
        convoy.write_dataset("data.h5", self.images, torch.arange(32) % 3, classes=["a", "b", "c"])
        Path("job.toml").write_text(f"""
            data.train = "data.h5:train"
            networks.model.layers = {LAYERS}
            optimizer = {{ type = "adam", lr = 0.02 }}
            train = {{ steps = 6, batch = 8, checkpoint_every = 3 }}""")

    def train(self, run="run", **settings):
        keys = {key.replace("__", "."): value for key, value in settings.items()}
        return convoy.train("job.toml", run_dir=run, set=keys, device="cpu")["run"]

    def assert_predicts_like(self, model, source, **flags):
        self.assert_close(model(self.images), convoy.predict(source, self.images, **flags))

    def test_a_run_and_its_checkpoints(self):
        run, model = self.train(), classifier()
        loaded = convoy.load_weights(model, run)
        self.assertEqual((loaded["step"], loaded["classes"]), (6, ["a", "b", "c"]))
        self.assert_predicts_like(model, run)
        self.assertEqual(convoy.load_weights(model, run, checkpoint=3)["step"], 3)
        self.assert_predicts_like(model, run, checkpoint=3)
        convoy.load_weights(nn.DataParallel(model), Path("run/checkpoints/step-6.h5"))
        self.assert_predicts_like(model, run)

    def test_exports_need_no_program(self):
        run = self.train()
        for precision in ("fp32", "fp16", "int8"):
            file, model = f"{precision}.safetensors", classifier()
            convoy.export(run, file, precision=precision)
            with mock.patch.dict(os.environ, CONVOY_BINARY="absent"):
                convoy.load_weights(model, file)
            self.assert_predicts_like(model, file)

    def test_the_module_keeps_its_type_and_its_tensors(self):
        run, model = self.train(), classifier().double()
        weight = model[0].weight
        convoy.load_weights(model, run)
        self.assertIs(model[0].weight, weight)
        self.assertEqual(weight.dtype, torch.float64)
        self.assert_close(model(self.images.double()), convoy.predict(run, self.images))
        with self.assertRaisesRegex(ValueError, "to_empty"):
            convoy.load_weights(classifier().to("meta"), run)

    def test_adapters_are_merged(self):
        lora = {"rank": 2, "alpha": 6}
        run = self.train("tuned", train__init=self.train(), networks__model__4__lora=lora)
        model = classifier()
        convoy.load_weights(model, run)
        self.assert_predicts_like(model, run)
        convoy.export(run, "int8.safetensors", precision="int8")
        self.assertGreater(load_file("int8.safetensors")["4.lora_B.weight"].abs().max(), 0)
        convoy.load_weights(model, "int8.safetensors")
        self.assert_predicts_like(model, "int8.safetensors")

    def test_a_moving_average(self):
        run, model = self.train(task__average=0.9), classifier()
        convoy.load_weights(model, run)
        self.assert_predicts_like(model, run)

    def test_one_of_several_networks(self):
        convoy.write_dataset("data.h5", torch.rand(32, 1, 2, 2), force=True)
        Path("job.toml").write_text("""
            data.train = "data.h5:train"
            task = { type = "gan", latents = 3, average = 0.9 }
            networks.generator.layers = [
              { type = "dense", units = 4 }, { type = "reshape", shape = [2, 2, 1] }]
            networks.discriminator.layers = [{ type = "flatten" }, { type = "dense", units = 1 }]
            optimizer = { type = "adam", lr = 0.02 }
            train = { steps = 6, batch = 8 }""")
        run, generator = self.train(), nn.Sequential(nn.Linear(3, 4))
        with self.assertRaisesRegex(ValueError, "give network='generator'"):
            convoy.load_weights(generator, run)
        with self.assertRaisesRegex(ValueError, "their parts are: discriminator, generator$"):
            convoy.load_weights(generator, run, network="encoder")
        convoy.load_weights(generator, run, network="generator")
        stored = load_file(convoy.export(run, "all.safetensors")["file"])
        self.assertTrue(torch.equal(generator[0].weight, stored["generator_average.0.weight"]))
        self.assertFalse(torch.equal(generator[0].weight, stored["generator.0.weight"]))

    def test_scaling_outside_the_module_is_pointed_out(self):
        convoy.write_dataset("data.h5", self.images, targets=50 * torch.rand(32, 3), force=True)
        run = self.train(task={"type": "regress", "standardize": True}, data__mean=0.5, data__std=2)
        model = classifier()
        with self.assertWarnsRegex(UserWarning, r"\(x - mean\) / std.*target_std"):
            scaling = convoy.load_weights(model, run)
        mean, std = (torch.tensor(scaling[key]).view(-1, 1, 1) for key in ("mean", "std"))
        outputs = model((self.images - mean) / std) * torch.tensor(scaling["target_std"])
        outputs += torch.tensor(scaling["target_mean"])
        self.assert_close(outputs, convoy.predict(run, self.images), 1e-4)

    def test_every_difference_is_listed_and_nothing_changes(self):
        model = classifier()
        model[0] = nn.Conv2d(2, 4, 3, bias=False)
        model[4] = nn.Linear(48, 5)
        model.append(nn.PReLU())
        before = copy.deepcopy(model.state_dict())
        with self.assertRaises(ValueError) as caught:
            convoy.load_weights(model, self.train())
        for line in ("0.bias is not in", "(3, 48), but (5, 48)", "5.weight is missing"):
            self.assertIn(line, str(caught.exception))
        torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)

    def test_tied_weights(self):
        model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
        untied, table = copy.deepcopy(model), torch.rand(5, 3)
        model[1].weight = model[0].weight
        save_file({"1.weight": table}, "one.safetensors")
        convoy.load_weights(model, "one.safetensors")
        self.assertTrue(torch.equal(model[0].weight, table))
        with self.assertRaisesRegex(ValueError, "0.weight is missing"):
            convoy.load_weights(untied, "one.safetensors")
        save_file(untied.state_dict(), "two.safetensors")
        with self.assertRaisesRegex(ValueError, "differ, but the module ties them"):
            convoy.load_weights(model, "two.safetensors")

    def test_a_damaged_export(self):
        file = Path(convoy.export(self.train(), "out.safetensors")["file"])
        whole = file.read_bytes()
        for content in (whole[:-4], whole[:-1], whole[:40], b""):
            file.write_bytes(content)
            with self.assertRaisesRegex(ValueError, "is damaged"):
                convoy.load_weights(classifier(), file)

    def test_tensors_of_any_kind_make_a_dataset(self):
        images = self.images.bfloat16().requires_grad_().transpose(2, 3)
        convoy.write_dataset("other.h5", images, torch.arange(32) % 2 == 0)
        with h5py.File("other.h5") as file:
            self.assert_close(file["train/images"][...], images.permute(0, 2, 3, 1), 0)
            self.assertEqual(file["train/labels"][:3].tolist(), [1, 0, 1])
