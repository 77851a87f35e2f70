"""`robustness` with a canonicalizer in front of a trained model, and `explain`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mmpretrain.registry import MODELS
from PIL import Image
from torchvision.transforms.functional import to_pil_image

from mmcanon.canon import Canonicalizer
from mmcanon.canon.scorers import SHIPPED
from mmcanon.cli import main
from tests.landmark_models import red_is_up, spotted

CONFIG = """
model = dict(
    type="ImageClassifier",
    backbone=dict(type="RedAtTheTop"),
    head=dict(type="LinearClsHead", num_classes=2, in_channels=1),
)
data_preprocessor = dict(mean=[0] * 3, std=[255] * 3, to_rgb=True)
test_dataloader = dict(
    batch_size=4,
    dataset=dict(
        type="CustomDataset",
        data_root="val",
        pipeline=[dict(type="LoadImageFromFile"), dict(type="CenterCrop", crop_size=64), dict(type="PackInputs")],
    ),
)
"""
MODEL = ["config.py", "weights.pth"]


@MODELS.register_module()
class RedAtTheTop(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = torch.nn.MaxPool2d(4)

    def forward(self, images):
        return (self.pool(images)[:, :1, :5].amax(dim=(2, 3)),)


@pytest.fixture(autouse=True)
def _work_with_a_model_that_is_right_only_on_upright_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.py").write_text(CONFIG)
    torch.save({"head.fc.weight": torch.tensor([[1.0], [0]]), "head.fc.bias": torch.tensor([0, 0.5])}, MODEL[1])
    Path("val/red").mkdir(parents=True)
    for seed in range(3):
        to_pil_image(spotted(seed=seed)).save(f"val/red/{seed}.png")


def top1(*options):
    assert main(["robustness", *MODEL, "--out", "out", *options]) == 0
    return [condition["top1"] for condition in json.loads(Path("out/results.json").read_text())["conditions"]]


def test_a_canonicalizer_wins_back_what_turns_lose(monkeypatch):
    kind = type(red_is_up().scorer)
    monkeypatch.setitem(SHIPPED, kind.__name__, kind)
    red_is_up().save("red.safetensors")
    assert Canonicalizer.load("red.safetensors").turns is None
    assert top1("--suite", "quarter") == [100, 0, 0, 0]
    assert top1("--suite", "quarter", "--canonicalizer", "red.safetensors") == [100] * 4
    assert top1("--angles", "5", "--canonicalizer", "red.safetensors") == [100] * 5


def test_explain_draws_a_sheet_for_each_usable_photo_and_keeps_earlier_ones(capsys):
    Path("val/red/broken.png").write_bytes(b"no picture")
    assert main(["explain", *MODEL, "val"]) == 2
    said = capsys.readouterr()
    assert "broken.png" in said.err
    assert "maps of backbone.pool" in said.out
    first = np.asarray(Image.open("explanations/0.png"))
    assert main(["explain", *MODEL, "val/red/0.png", "--degrees", "10"]) == 0
    assert np.array_equal(np.asarray(Image.open("explanations/earlier-runs/1/0.png")), first)


def test_explain_takes_a_canonicalized_classifier(trained, specimens):
    photo = next((specimens / "val").rglob("*.png"))
    assert main(["explain", str(trained / "tiny_specimens_boot.py"), str(trained / "epoch_2.pth"), str(photo)]) == 0
    assert Image.open(f"explanations/{photo.name}").width > 5 * 240


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["explain", *MODEL], "and images"),
        (["explain", *MODEL, "val", "--layer", "neck"], "no layer neck"),
        (["explain", *MODEL, "val", "--magnitude", "3"], "pole"),
        (["robustness", *MODEL, "--canonicalizer", "evryday"], "called 'everyday'"),
    ],
)
def test_mistakes_end_in_one_line(arguments, cause, capsys):
    assert main(arguments) == 2
    assert cause in capsys.readouterr().err
