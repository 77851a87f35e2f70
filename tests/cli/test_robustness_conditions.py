"""The perspective, tilt, ImageNet-E and ImageNet-X suites, on a model whose answer shows which picture it got."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import timm
import torch
from mmpretrain.registry import MODELS
from PIL import Image

from mmcanon.cli import main
from mmcanon.evaluation import TiltRecipe
from mmcanon.evaluation._imagenet import _FACTORS
from mmcanon.geometry import Pose
from mmcanon.mm.config import load_config, timm_config
from mmcanon.mm.inference import ClassifierEvaluator

CONFIG = """
model = dict(
    type="ImageClassifier",
    backbone=dict(type="MeanColour"),
    head=dict(type="LinearClsHead", num_classes=2, in_channels=3),
)
data_preprocessor = dict(mean=[128] * 3, std=[1] * 3)
test_dataloader = dict(
    batch_size=4,
    dataset=dict(
        type="CustomDataset",
        data_root="val",
        pipeline=[dict(type="LoadImageFromFile"), dict(type="Resize", scale=16), dict(type="PackInputs")],
    ),
)
"""
MODEL = ["config.py", "bright_is_1.pth"]
WITHOUT_DOWNLOAD = ["--model", "timm/resnet18", "--cfg-options", "model.pretrained=False"]


@MODELS.register_module()
class MeanColour(torch.nn.Module):
    def forward(self, images):
        return (images.mean(dim=(2, 3)),)


def save_grey(path, level):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 30), (level,) * 3).save(path)


@pytest.fixture(autouse=True)
def _work_in_a_folder_with_a_model_and_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.py").write_text(CONFIG)
    torch.save({"head.fc.weight": torch.tensor([[-1.0] * 3, [1.0] * 3]), "head.fc.bias": torch.zeros(2)}, MODEL[1])
    for name, level in {"0/a.png": 40, "0/b.png": 90, "1/c.png": 135, "1/d.png": 255}.items():
        save_grey(f"val/{name}", level)


def measure(*arguments):
    assert main(["robustness", *arguments, "--out", "out"]) == 0
    return json.loads(Path("out/results.json").read_text())


def top1(results):
    return {condition["name"]: condition["top1"] for condition in results["conditions"]}


def test_on_the_fly_and_from_a_built_set_a_black_background_darkens_one_image(capsys):
    results = measure(*MODEL, "--suite", "perspective", "--magnitude", "0.2")
    assert top1(results) == {f"PD-{view}{mark}": 100 if mark else 75 for view in "TBLR" for mark in ("", "I")}
    assert (results["clean"], results["mean"], results["stable"], results["settings"]["d"]) == (100, 87.5, 75, 0.75)
    rows = [line.split()[2:] for line in capsys.readouterr().out.splitlines() if "Top-1" in line]
    assert rows == [["100.00", *["75.00"] * 5], ["100.00"] * 6]
    main(["make-pd", "val", "--out", "pd", "--magnitude", "0.2"])
    assert measure(*MODEL, "--suite", "perspective", "--pd-set", "pd")["conditions"] == results["conditions"]


def test_a_tilt_darkens_the_bright_images_only_on_a_black_background(capsys):
    results = measure(*MODEL, "--suite", "tilt", "--tilts", "0", "75", "--focal-length", "3", "--seed", "1")
    assert top1(results) == {"0-black": 100, "75-black": 50, "0-edge": 100, "75-edge": 100}
    assert (results["suite"], results["settings"]) == ("tilt", {"degrees": [0, 75], "focal_length": 3, "seed": 1})
    rows = [line.split()[2:] for line in capsys.readouterr().out.splitlines() if "Top-1" in line]
    assert rows == [["100.00", "100.00", "50.00", "75.00"], ["100.00"] * 4]


def test_a_work_folder_or_a_checkpoint_stands_for_its_config_too(trained, specimens):
    checkpoint, options = str(trained / "epoch_2.pth"), ["--angles", "2"]
    expected = measure(str(trained / "tiny_specimens_boot.py"), checkpoint, *options)
    assert measure(checkpoint, *options) == expected
    Path("copied").mkdir()
    shutil.copy(checkpoint, "copied")
    shutil.copytree(specimens, "moved", ignore=shutil.ignore_patterns("001.png"))
    assert (expected["samples"], measure("copied", "--data-root", "moved", *options)["samples"]) == (6, 3)


def test_each_condition_has_a_test_set_of_its_own_that_can_be_sent_to_a_worker():
    save_grey("val/0/a.png", 0)
    shutil.copytree("val", "other")
    save_grey("other/0/a.png", 7)
    evaluator = ClassifierEvaluator(load_config(MODEL[0]), MODEL[1])
    loaders = [
        evaluator.read_from({"other": Path("other")})("other"),
        evaluator.turned(Pose.from_degrees(30)),
        evaluator.quarter_turned(Pose.from_degrees(90)),
        evaluator.distorted(TiltRecipe(), "30-edge"),
        evaluator.batches(),
    ]
    sent = [pickle.loads(pickle.dumps(loader.dataset)) for loader in loaders]
    assert [dataset[0]["inputs"].max() for dataset in sent] == [7, 0, 0, 0, 0]


def test_the_authors_folder_names(capsys):
    for side in ("left", "down"):
        shutil.copytree("val", f"theirs/val_skew_{side}")
    save_grey("theirs/val_skew_down/0/a.png", 255)
    assert top1(measure(*MODEL, "--suite", "perspective", "--pd-set", "theirs")) == {"PD-B": 75, "PD-L": 100}
    Path("theirs/val_skew_left/1/d.png").unlink()
    assert main(["robustness", *MODEL, "--suite", "perspective", "--pd-set", "theirs"]) == 2
    assert "val_skew_left should hold one version of val/1/d.png" in capsys.readouterr().err


def test_imagenet_e():
    for name, level in {"ori/a.JPEG": 9, "ori/b.JPEG": 200, "full/a.JPEG": 9, "full/b.JPEG": 200}.items():
        save_grey(f"e/{name}", level)
    for name in ("a", "b"):
        save_grey(f"e/rp/{name}.png", 9)
    Path("e/labels.txt").write_text("a.JPEG\t0\r\nb.JPEG\t1\r\n")
    results = measure(*MODEL, "--suite", "imagenet-e", "--data-root", "e")
    assert results["conditions"] == [{"name": "full", "top1": 100, "drop": 0}, {"name": "rp", "top1": 50, "drop": 50}]


def test_imagenet_x():
    save_grey("val/1/d.png", 9)
    tops = {"a.png": "pose", "b.png": "pose", "c.png": "darker", "d.png": "darker"}
    records = [{"file_name": name, **{each: each == top for each in _FACTORS}} for name, top in tops.items()]
    Path("x.jsonl").write_text("\n".join(map(json.dumps, records)))
    results = measure(*MODEL, "--suite", "imagenet-x", "--annotations", "x.jsonl")
    assert [(each["name"], each["error_ratio"]) for each in results["conditions"]] == [("pose", 0), ("darker", 2)]


def test_a_timm_model_is_tested_on_wordnet_folders():
    state = timm.create_model("test_resnet.r160_in1k").state_dict()
    state["fc.weight"].zero_()
    state["fc.bias"] = torch.eye(1000)[1]  # always a goldfish
    torch.save(state, "goldfish.pth")
    Path("val/0").rename("val/n01443537")
    Path("val/1").rename("val/n02123045")
    Path("val/n02123045/c.png").unlink()
    local = ["model.pretrained_cfg_overlay.file=goldfish.pth", "test_dataloader.num_workers=0"]
    model = ["--model", "timm/test_resnet.r160_in1k", "--data-root", ".", "--cfg-options", *local]
    assert measure(*model, "--suite", "perspective")["clean"] == pytest.approx(200 / 3)


def test_a_timm_model_gets_its_own_preprocessing():
    config = timm_config("timm/resnet50.tv_in1k", "val")
    _, resize, crop, _ = config.test_dataloader.dataset.pipeline
    assert (resize.scale, resize.interpolation, crop.crop_size) == (256, "bilinear", 224)
    assert config.data_preprocessor.mean == pytest.approx([123.675, 116.28, 103.53])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a run"),
        ([*MODEL, "--model", "timm/resnet18"], "either a run"),
        (["config.py"], "add its checkpoint"),
        (["--model", "timm/resnet19", "--data-root", "val"], "not one of timm's pretrained models"),
        (["--model", "timm/resnet18.a9", "--data-root", "val"], "not one of timm's pretrained models"),
        (["--model", "timm/resnet18"], "needs --data-root"),
        ([*WITHOUT_DOWNLOAD, "--data-root", "val/0"], "do not match the model's 1000 outputs"),
        ([*MODEL, "--suite", "tilt", "--d", "1"], "--d belongs to --suite perspective"),
        ([*MODEL, "--tilts", "30"], "--tilts belongs to --suite tilt"),
        ([*MODEL, "--suite", "tilt", "--tilts", "90"], "less than 90"),
        ([*MODEL, "--suite", "perspective", "--pd-set", "val", "--seed", "1"], "already built"),
        ([*MODEL, "--suite", "perspective", "--pd-set", "val"], "holds no subset"),
        ([*MODEL, "--suite", "imagenet-e"], "needs --data-root"),
        ([*MODEL, "--suite", "imagenet-e", "--data-root", "val"], "labels.txt does not exist"),
    ],
)
def test_mistakes_are_named(arguments, message, capsys):
    assert main(["robustness", *arguments]) == 2
    assert message in capsys.readouterr().err
