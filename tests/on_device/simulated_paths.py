"""The main paths on the simulated device. `test_simulated.py` runs these in a process of their own."""

import copy

import numpy as np
import pytest
import torch

from mmcanon.canon import (
    Canonicalized,
    Canonicalizer,
    FeatureScorer,
    GroupResNet,
    PolarScorer,
    PolarStudent,
    RotoScaleResNet,
    SceneScorer,
    SteerableResNet,
    fit_scorer,
)
from mmcanon.cli import main
from mmcanon.geometry import Pose
from mmcanon.mm.config import load_config
from mmcanon.practice import write_people
from mmcanon.vision import warp_batch, warp_batch_homography
from tests.crowds import tiny_counter
from tests.on_device.simulation import DEVICE, NAME, Literals, Operators
from tests.support import log_of, specimen_batch, tiny_config

pytestmark = pytest.mark.usefixtures("short_fit")


@pytest.fixture(autouse=True)
def _simulated(monkeypatch):
    """Each test must also use the device."""
    monkeypatch.setattr("mmengine.device.utils.DEVICE", NAME)
    with torch.autograd.set_multithreading_enabled(False), Literals(), Operators() as operators:
        yield
    assert operators.have_used_the_device


def run(*arguments):
    assert main([*map(str, arguments), "--device", NAME]) == 0


def train(config, *flags):
    config.dump(file := f"{config.work_dir}.py")
    run("train", file, "--no-pin-memory", *flags)
    assert "Could not make" not in log_of(config.work_dir)
    return config.work_dir


def test_the_device_has_a_gpus_rules():
    there = torch.ones(1, 1, 2, 2, device=DEVICE, requires_grad=True)
    for mistake, error in {
        lambda: there + torch.ones(2): RuntimeError,
        lambda: torch.ones(2)[torch.zeros(1, device=DEVICE).long()]: RuntimeError,
        lambda: there.detach().numpy(): RuntimeError,
        lambda: there.double(): TypeError,
        lambda: torch.nn.functional.grid_sample(there, there, align_corners=True): NotImplementedError,
    }.items():
        with pytest.raises(error):
            mistake()


@pytest.mark.parametrize(
    "warp",
    [
        lambda images: Pose.from_degrees([33.0, -140.0], [1.2, 0.9]).warp_batch(images, fill=0.5),
        lambda images: warp_batch(images, c=[0.3, 0], fill=0.5),
        lambda images: warp_batch(images, c=0.2j, padding_mode="edge"),
        lambda images: warp_batch_homography(images, [[1, 0, 0], [0, 0.5, 0], [0, 0.4, 1]]),
    ],
)
def test_warps_and_their_gradients_equal_the_cpus(warp):
    images = torch.rand(2, 3, 16, 16, requires_grad=True)
    torch.testing.assert_close(warp(images.detach().to(DEVICE)).cpu(), warp(images))
    here, there = (torch.autograd.grad(warp(batch).square().sum(), images) for batch in (images, images.to(DEVICE)))
    torch.testing.assert_close(there, here)


@pytest.mark.parametrize(
    "scorer",
    [
        lambda: PolarScorer(width=4),
        lambda: GroupResNet(width=2, input_size=33),
        lambda: SteerableResNet(width=2, input_size=49, augment=True),
        lambda: RotoScaleResNet(width=2, order=4, scales=2),
    ],
)
def test_a_scorer_learns_and_the_wrapper_answers_as_on_the_cpu(scorer):
    canonicalizer, images = Canonicalizer(scorer()), specimen_batch([20, 130])
    copy.deepcopy(canonicalizer).to(DEVICE).estimate(images.to(DEVICE)).prior_loss.mean().backward()
    here = Canonicalized(torch.nn.Conv2d(3, 2, 1), canonicalizer, outputs="map").eval()
    there = copy.deepcopy(here).to(DEVICE)
    torch.testing.assert_close(there(images.to(DEVICE)).cpu(), here(images), atol=1e-3, rtol=0)


def test_every_fit_ends_in_a_file_that_loads(backbone, tmp_path):
    def fitted(scorer, **options):
        canonicalizer = fit_scorer(scorer.to(DEVICE), specimen_batch(range(0, 360, 45)), **options).canonicalizer
        canonicalizer.save(tmp_path / "fitted.safetensors")
        assert Canonicalizer.load(tmp_path / "fitted.safetensors", scorer).scorer.device == DEVICE
        return canonicalizer

    teacher = fitted(FeatureScorer(backbone, 56), upright="subject", anchors={0: 0}, rounds=1)
    fitted(PolarStudent(), teacher=teacher, epochs=1)
    fitted(PolarScorer(width=4), epochs=1)
    fitted(SceneScorer(backbone, 56), epochs=1, views=1)


def test_align(specimens, backbone, tmp_path):
    run("align", specimens / "val", "--out", tmp_path / "a", "--backbone", backbone, "--upright", "photo")
    assert len((tmp_path / "a/poses.csv").read_text().splitlines()) == 7


def test_a_classifier_trains_resumes_and_predicts(specimens, tmp_path):
    config = tiny_config(specimens, tmp_path / "run", train_cfg__max_epochs=1, train_dataloader__batch_size=10)
    config.custom_hooks = [{"type": "mmcanon.BootstrapHook", "interval": 1, "fraction": 0.2, "match_first": True}]
    assert "Bootstrap after epoch 1" in log_of(train(config))
    config.train_cfg.max_epochs = 2
    run("predict", train(config, "--resume"), specimens / "val", "--out", tmp_path / "labels")


def test_a_classifier_trains_behind_a_fitted_scorer(specimens, backbone, tmp_path):
    small = {"model.classifier_size": 42, "train_dataloader.batch_size": 21, "train_cfg.max_epochs": 1}
    config = load_config("canon/folder_photos", str(specimens), {"work_dir": str(tmp_path / "run"), **small})
    config.model.canonicalizer.scorer.update(backbone=str(backbone), input_size=56)
    config.custom_hooks[0].upright = "photo"
    for loader in ("train", "val", "test"):
        config[f"{loader}_dataloader"].dataset.pipeline[1].size = 48
    assert "Fitted on 21 images" in log_of(train(config))


def test_a_counter_trains_and_counts(crowds, tmp_path):
    config = tiny_counter(crowds, tmp_path / "run", train_cfg__max_epochs=1, train_dataloader__batch_size=12)
    run("predict", train(config), crowds / "test", "--out", tmp_path / "counts")


def test_re_identification_trains_and_searches(tmp_path, monkeypatch):
    monkeypatch.setattr("mmcanon.practice._people._KNOWN", 2)
    monkeypatch.setattr("mmcanon.practice._people._UNSEEN", 2)
    write_people(people := tmp_path / "people", np.random.default_rng(0))
    network = ["--backbone", "timm/test_resnet.r160_in1k", "--cfg-options", "model.backbone.pretrained=False"]
    places = ["--data-root", people, "--work-dir", tmp_path / "run", "--no-pin-memory"]
    run("train", "reid/resnet18_folder", *places, "--epochs", 1, "--batch-size", 8, "--size", 48, *network)
    run("predict", tmp_path / "run", people / "query", "--gallery", people / "gallery", "--out", tmp_path / "found")


def test_the_wrapper_turns_back_a_models_float64_arrays():
    class Locator(torch.nn.Module):
        def forward(self, images):
            return np.full((len(images), 1, 2), 9.0)

    here = Canonicalized(Locator(), Canonicalizer(PolarScorer(width=4)), outputs="xy").eval()
    there, images = copy.deepcopy(here).to(DEVICE), specimen_batch([20, 130])
    np.testing.assert_allclose(there(images.to(DEVICE)), here(images), atol=1e-3)
