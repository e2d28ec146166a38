"""Raw scientific data, in which one value can be a million times the others."""

import h5py
import numpy as np
import pytest
from support import write_arrays

JOB = """
data.train = "data.h5:train"
networks.model.layers = [
  { type = "conv", channels = 16, kernel = 1 }, { type = "leaky_relu" },
  { type = "conv", channels = 16, kernel = 3, padding = 1, name = "wide" },
  { type = "flatten" }, { type = "dense", units = 4 },
]
optimizer = { type = "sgd", lr = 1e-9, momentum = 0.9 }
train = { steps = 1, batch = 4 }
"""


@pytest.mark.parametrize(("dtype", "outlier"), [(np.float32, 1e6), (np.uint16, 65535)])
def test_a_hot_pixel_spares_the_gradients_that_it_has_no_part_in(convoy, tmp_path, dtype, outlier):
    images = np.random.default_rng(0).uniform(0, 4, (4, 12, 12, 1)).astype(dtype)
    images[:, 0, 0] = outlier
    write_arrays(tmp_path / "data.h5", train={"images": images, "labels": np.arange(4)})
    deviation = 1 if dtype == np.float32 else 1 / 65535
    (tmp_path / "job.toml").write_text(JOB)
    gradients = []
    for run, env in [("own", {}), ("direct", {"CONVOY_CPU_PRODUCTS": "onednn"})]:
        convoy.train("job.toml", run, f"data.std={deviation}", env=env)
        with h5py.File(tmp_path / run / "checkpoints/step-1.h5") as file:
            # After one step, the momentum is the gradient. A filter's last line misses the corner.
            gradient = file["optimizer/momentum_buffer/wide.weight"][:]
            gradients.append(gradient[:, :, 2])
    own, direct = gradients
    assert np.abs(own - direct).max() < 1e-5 * np.abs(direct).max()
