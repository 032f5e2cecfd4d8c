"""Each kind of layer costs a driver seconds to compile, so these tests share a few sizes and variants."""

import os

import numpy as np
import pytest
import torch

os.environ["KERAS_BACKEND"] = "torch"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def random():
    generator = np.random.default_rng(0)
    return lambda *shape: generator.uniform(-0.5, 0.5, shape).astype(np.float32)
