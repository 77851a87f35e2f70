import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("mmcanon", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("mmcanon")

# Tests run side by side, and bit-for-bit comparisons need the same thread count in every process.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; tests that need it are skipped without it."""
    folder = os.environ.get("MMCANON_DATA")
    if not folder:
        pytest.skip("MMCANON_DATA is not set")
    return Path(folder)
