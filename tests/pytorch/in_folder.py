"""What the tests with PyTorch share."""

import contextlib
import tempfile
import unittest

import torch


class InFolder(unittest.TestCase):
    """Each test runs in an empty folder, with the same random numbers."""

    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))
        torch.manual_seed(0)

    def assert_close(self, actual, expected, tolerance=1e-5):
        actual, expected = torch.as_tensor(actual).double(), torch.as_tensor(expected).double()
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)
