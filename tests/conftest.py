import gc
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from yapf.yapflib import yapf_api

settings.register_profile("mmcanon", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("mmcanon")

# Tests run side by side, and bit-for-bit comparisons need the same thread count in every process.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def _remembering(format_code):
    """MMEngine has yapf format the same config for the log, for two files and for every checkpoint."""
    formatted = {}

    def format_once(text, **options):
        if text not in formatted:
            formatted[text] = format_code(text, **options)
        return formatted[text]

    return format_once


yapf_api.FormatCode = _remembering(yapf_api.FormatCode)  # before MMEngine imports it


def pytest_collection_finish():
    """MMEngine collects garbage for each dataset. Walking all the imported frameworks took half of a small run."""
    gc.collect()
    gc.freeze()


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


@pytest.fixture(scope="session")
def specimens(tmp_path_factory):
    """Drawn moths of 3 classes: 21 to train on, half of them turned, and 6 upright ones to validate on."""
    from mmcanon.evaluation import write_specimens

    root = tmp_path_factory.mktemp("specimens")
    write_specimens(root / "train", per_class=7, turned_share=0.5, seed=0, classes=3)
    write_specimens(root / "val", per_class=2, turned_share=0, seed=1, classes=3)
    return root


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A folder with a tiny, random vision transformer, as timm saves one."""
    import timm
    from timm.models._hub import save_for_hf

    folder, shape = tmp_path_factory.mktemp("backbone"), {"embed_dim": 48, "depth": 1, "patch_size": 14}
    torch.manual_seed(0)
    network = timm.create_model("vit_tiny_patch16_224", **shape)
    save_for_hf(network, folder, model_args=shape, safe_serialization=True)
    return folder


@pytest.fixture
def short_fit(monkeypatch):
    """For tests of what surrounds the fitting of a `FeatureScorer`."""
    monkeypatch.setattr("mmcanon.canon.fitting._from_features._STEPS_A_ROUND", 4)
    monkeypatch.setattr("mmcanon.canon.fitting._from_features._LAST_STEPS", 20)


@pytest.fixture(scope="session")
def trained(specimens, tmp_path_factory):
    """The work folder of a two-epoch run: `tiny_specimens_boot.py`, `epoch_2.pth` and the log."""
    from tests.support import tiny_config, train

    work_dir = tmp_path_factory.mktemp("trained")
    train(tiny_config(specimens, work_dir))
    return work_dir


@pytest.fixture(scope="session")
def crowds(tmp_path_factory):
    """Drawn crowds for `PointFolder`: 25 images in `train/` and 5 in `test/`."""
    from tests.crowds import write_crowds

    root = tmp_path_factory.mktemp("crowds")
    write_crowds(root / "train", 25, seed=0)
    write_crowds(root / "test", 5, seed=1)
    return root


@pytest.fixture(scope="session")
def counter(crowds, tmp_path_factory):
    """The work folder of a run that learnt to count them: `p2pnet_resnet18_folder.py` and `epoch_12.pth`."""
    from tests.crowds import tiny_counter
    from tests.support import train

    work_dir = tmp_path_factory.mktemp("counter")
    halfway = {"train_cfg__val_interval": 6, "default_hooks__checkpoint__interval": 6}
    train(tiny_counter(crowds, work_dir, train_cfg__max_epochs=12, **halfway))
    return work_dir
