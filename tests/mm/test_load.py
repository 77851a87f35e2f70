"""A run describes itself, runs no code, and is refused by a config that it does not fit."""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from PIL import Image

import mmcanon
from mmcanon.canon import Canonicalizer, scorers
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.evaluation import counting_metrics
from mmcanon.files import read_image
from mmcanon.mm.config import evaluation_pipeline, load_config, stored_config, stored_settings
from mmcanon.mm.crowd.datasets import PointFolder
from mmcanon.mm.crowd.transforms import in_file_pixels
from mmcanon.mm.inference import find_checkpoint
from mmcanon.mm.models import CanonicalizerNeck
from tests.mm.reid.released import CHECKPOINT as EMBEDDER
from tests.support import ROOT, tiny_config, train

FIRST = ROOT / "tests/fixtures/0.1.0"
CLASSIFIER = FIRST / "epoch_40.pth"
MOTH = FIRST / "specimens/val/species_00/000.png"
SIZE = "test_dataloader.dataset.pipeline.1.size"


@pytest.fixture(autouse=True)
def _away_from_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(checkpoint=CLASSIFIER):
    return torch.load(checkpoint, weights_only=True)


def changed_config(changes, checkpoint=CLASSIFIER):
    """Writes the checkpoint's own config to config.py, with these changes."""
    config = Config(stored_settings(stored(checkpoint)))
    config.merge_from_dict(changes)
    Path("config.py").write_text("\n".join(f"{key} = {value!r}" for key, value in config.to_dict().items()))
    return "config.py"


def with_text(text, checkpoint=CLASSIFIER):
    contents = stored(checkpoint)
    contents["meta"]["cfg"] = text
    torch.save(contents, "changed.pth")
    return "changed.pth"


def holding(changes):
    return with_text(Path(changed_config(changes)).read_text())


def rows(name):
    with Path("predictions", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def in_every_form(path):
    """Also as a camera stores a photo that it took sideways."""
    (exif := Image.Exif())[0x0112] = 6
    Image.open(path).rotate(90, expand=True).save("sideways.png", exif=exif)
    return [path, str(path), Image.open(path), read_image(path), "sideways.png", Image.open("sideways.png")]


def test_a_classifier_of_the_first_release_gives_the_commands_answer_for_every_form_of_a_photo():
    assert main(["predict", str(CLASSIFIER), "--no-pictures", str(MOTH)]) == 0
    (row,), model = rows("labels.csv"), mmcanon.load(CLASSIFIER)
    assert list(model.classes) == ["species_00", "species_01"]
    for result in model.predict(in_every_form(MOTH)):
        assert result.label == row["label"] == "species_00"
        assert result.scores.tolist() == pytest.approx([0.6212, 0.3788], abs=2e-2)
        found = result.score, result.pose.degrees.item(), result.confidence
        assert found == pytest.approx([float(row[name]) for name in ("score", "angle", "confidence")], abs=6e-3)
    right, swapped = model.predict([read_image(MOTH), read_image(MOTH)[..., ::-1]])
    assert right.score == pytest.approx(float(row["score"]), abs=1e-4) != swapped.score


def test_a_counter_gives_the_commands_answer_for_every_form_of_a_photo(counter, crowds):
    image = crowds / "test/3.png"
    assert main(["predict", str(counter), str(image), "--no-pictures"]) == 0
    points = [[float(row["x"]), float(row["y"])] for row in rows("points.csv")]
    for result in mmcanon.load(counter).predict(in_every_form(image)):
        assert result.count == len(points) > 2
        np.testing.assert_allclose(result.points, points, atol=0.006)


def test_points_are_in_the_files_pixels_behind_a_square_resize(counter, crowds):
    image, steps = crowds / "test/3.png", evaluation_pipeline(mmcanon.load(counter).config)
    steps[1] = {"type": "mmcanon.SquareResize", "size": 72}  # the counter's own scale, less 8 px on either side
    (found,) = mmcanon.load(counter, options={"test_dataloader.dataset.pipeline": steps}).predict(image)
    sample = PointFolder(crowds, "test", pipeline=steps)[3]["data_samples"]
    heads = np.loadtxt(image.with_suffix(".csv"), delimiter=",", skiprows=1)
    heads = heads[(heads[:, 0] >= 8) & (heads[:, 0] < 56)]
    np.testing.assert_allclose(in_file_pixels(sample.gt_points, sample), heads, atol=1e-4)
    assert counting_metrics([found.points], [heads])["f1@4"] > 70


def test_an_embedder_gives_one_unit_vector_for_every_form_of_a_photo():
    embeddings = np.stack([result.embedding for result in mmcanon.load(EMBEDDER).predict(in_every_form(MOTH))])
    np.testing.assert_allclose(embeddings @ embeddings.T, 1, atol=1e-6)


def test_one_image_a_batch_and_what_is_no_image():
    model, pixels = mmcanon.load(CLASSIFIER), read_image(MOTH)
    given = [MOTH, Image.open(MOTH), pixels, pixels[..., 0], np.stack([pixels] * 3), []]
    assert [len(model.predict(images)) for images in given] == [1, 1, 1, 1, 3, 0]
    causes = {"missing": "no.jpg", "folder": ".", "float64": pixels / 255, "shape": pixels.T, "not int": [3]}
    for cause, wrong in causes.items():
        with pytest.raises(InputError, match=cause):
            model.predict(wrong)


def test_a_work_folder_stands_for_its_best_checkpoint_or_else_its_last(tmp_path):
    with pytest.raises(InputError, match="holds no checkpoint"):
        find_checkpoint(tmp_path)
    for name in ("epoch_9.pth", "epoch_10.pth"):
        Path(name).touch()
    assert find_checkpoint(".") == "epoch_10.pth"
    Path("last_checkpoint").write_text("/where/it/was/trained/epoch_9.pth")
    assert find_checkpoint(".") == "epoch_9.pth"
    Path("best_crowd_mae_epoch_3.pth").touch()
    assert find_checkpoint(".") == "best_crowd_mae_epoch_3.pth"


def test_a_users_own_best_file_is_not_taken_for_the_runs(tmp_path):
    for name in ("best_model.pth", "best_so_far_v2.pth", "epoch_3.pth"):
        (tmp_path / name).touch()
    assert find_checkpoint(tmp_path) == str(tmp_path / "epoch_3.pth")


def test_the_commands_take_a_run(trained, specimens, capsys):
    Path("run").mkdir()
    shutil.copy(trained / "epoch_2.pth", "run")
    Path("run/tiny_specimens_boot.py").write_text("raise SystemExit")
    for name, run in {"own": ["run"], "given": [str(trained / "tiny_specimens_boot.py"), "--verbose", "run"]}.items():
        assert main(["test", *run, "--out", f"{name}.json", "--out-item", "metrics", "--work-dir", name]) == 0
    assert Path("own.json").read_text() == Path("given.json").read_text()
    assert main(["explain", "run", str(MOTH), "--degrees", "90"]) == 0
    assert main(["export", "canonicalizer", "run"]) == main(["export", "poses", "run"]) == 0
    assert all(Path(name).exists() for name in ("explanations/000.png", "run/canonicalizer.safetensors"))
    for command, cause in [
        (["predict", "run"], "and images"),
        (["test", "canon/folder_boot"], "add its checkpoint"),
        (["test", "run", "run/epoch_2.pth"], "is a run"),
        (["test", "run/epoch_7.pth"], "no work folder or checkpoint"),
    ]:
        assert main(command) == 2
        assert cause in capsys.readouterr().err


def test_statements_imports_and_hooks_in_a_checkpoint_are_not_run(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("intruder.py").write_text("open('ran', 'w')")
    lines = [
        stored()["meta"]["cfg"],
        "open('ran', 'w')",
        "log_level = open('ran', 'w')",
        "custom_imports = dict(imports=['intruder'])",
        "custom_hooks = [dict(type='intruder.Hook')]",
    ]
    checkpoint = with_text("\n".join(lines))
    assert mmcanon.load(checkpoint).predict(MOTH)[0].label == "species_00"
    assert main(["test", checkpoint, "--data-root", str(FIRST / "specimens")]) == 0
    assert not Path("ran").exists()
    assert "intruder" not in sys.modules


@pytest.mark.parametrize(
    "changes",
    [
        {"model.neck": {"type": "builtins.open", "file": "ran", "mode": "w"}},
        {"model.neck": {"type": "intruder"}},
        {"model.neck": {"type": "mmcanon.files.write_text", "path": "ran", "text": ""}},
        {"model.neck._scope_": "intruder"},
        {"default_scope": "intruder"},
        {"model.backbone": {"type": "TIMMBackbone", "norm_layer": "builtins.print"}},
        {"model.backbone": {"type": "HuggingFaceClassifier"}},
        {"test_dataloader.dataset.pipeline.1": {"type": "torchvision/ConvertImageDtype", "dtype": "x(open('ran'))"}},
        {"test_dataloader.dataset.ann_file": "labels.pkl"},
        {"test_dataloader.dataset.ann_file": "labels.yaml"},
    ],
)
def test_names_that_mmengine_would_import_evaluate_or_unpickle_are_refused(changes):
    with pytest.raises(InputError, match="is not taken from a checkpoint"):
        stored_config(stored(holding(changes)), "changed.pth", with_test_set=True)


def test_the_files_that_training_started_from_are_not_needed():
    start = {"type": "Pretrained", "checkpoint": "gone.pkl"}
    changes = {"model.backbone.init_cfg": start, "model.pretrained": "gone", "model.canonicalizer.pretrained": "gone"}
    assert mmcanon.load(holding(changes)).predict(MOTH)[0].score == mmcanon.load(CLASSIFIER).predict(MOTH)[0].score


@pytest.mark.parametrize("kind", ["PolarScorer", "PolarStudent", "ResNetStudent", "SceneScorer"])
def test_nor_is_the_file_that_a_canonicalizer_was_built_from(kind, specimens, backbone):
    options = {
        "ResNetStudent": {"input_size": 32, "pretrained": False},
        "SceneScorer": {"backbone": backbone, "input_size": 56, "blocks": 1},
    }
    Canonicalizer(getattr(scorers, kind)(**options.get(kind, {"width": 4}))).save("start.safetensors")
    neck = {"_delete_": True, "type": "mmcanon.CanonicalizerNeck", "pretrained": "start.safetensors"}
    brief = {"custom_hooks": [], "default_hooks__verdict": None, "train_cfg__max_epochs": 1}
    train(tiny_config(specimens, "run", model__canonicalizer=neck, **brief))
    (expected,) = mmcanon.load("run", config="run/tiny_specimens_boot.py").predict(MOTH)
    Path("start.safetensors").unlink()
    assert mmcanon.load("run").predict(MOTH)[0].score == expected.score


def test_a_scorer_that_training_cannot_fit_must_come_from_a_file():
    with pytest.raises(InputError, match="give its file as pretrained"):
        CanonicalizerNeck({"type": "mmcanon.PolarStudent"}).init_weights()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict work_dirs/misspelt IMAGE", "work_dirs/misspelt is no work folder"),
        ("predict work_dirs/misspelt . IMAGE", "work_dirs/misspelt is neither a file"),
        ("predict RUN IMAGE --cfg-options model.top_pose=2", "unexpected keyword argument 'top_pose'"),
        ("predict RUN IMAGE --cfg-options model.canonicalizer.turn=4", "unexpected keyword argument 'turn'"),
        ("predict RUN IMAGE --cfg-options test_dataloader.batch_size=0", "batch_size must be a positive"),
        ("robustness RUN --cfg-options val_dataloader.dataset.data_root=other", "has no effect"),
        ("test RUN --cfg-options test_dataloader=None", "has no test_dataloader"),
        ("train canon/tiny_specimens_boot --resume .", ". is a folder"),
    ],
)
def test_a_slip_ends_in_a_line_that_names_it(line, cause, capsys):
    assert main([{"RUN": str(CLASSIFIER), "IMAGE": str(MOTH)}.get(word, word) for word in line.split()]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_a_tilde_that_the_shell_left_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    data = f"--data-root={FIRST / 'specimens'}"
    assert main(["robustness", str(CLASSIFIER), data, "--angles=2", "--out=~/turns"]) == 0
    assert (tmp_path / "home/turns/results.json").exists()


@pytest.mark.parametrize(
    ("key", "value"), [("canonicalizer.scorer.input_size", 40), ("backbone.strides", (1, 1, 2, 2))]
)
def test_a_config_is_refused_for_a_setting_that_changes_no_weight(key, value):
    checkpoint = with_text(Path(changed_config({"runner_type": "mmcanon.Runner"})).read_text())
    with pytest.raises(InputError, match=f"was trained with model.{key}="):
        mmcanon.load(checkpoint, config=changed_config({f"model.{key}": value}))


@pytest.mark.parametrize("text", [None, "not Python (", "model = dict()\ndata_preprocessor = make()"])
def test_a_checkpoint_that_does_not_describe_itself_needs_a_config(text):
    with pytest.raises(InputError, match="does not describe its model"):
        mmcanon.load(with_text(text))
    assert mmcanon.load("changed.pth", config=changed_config({})).predict(MOTH)[0].label == "species_00"


@pytest.mark.parametrize(
    "name", ["canon/folder_photos", "crowd/p2pnet_vgg16_jhu", "mobius/resnet50_in1k_mpd", "reid/vit_l14_deepsportradar"]
)
def test_the_parts_of_shipped_recipes_are_taken_from_a_checkpoint(name):
    config = load_config(name)
    described = stored_config({"meta": {"cfg": config.pretty_text}}, name, with_test_set=True)
    assert described.test_dataloader == config.test_dataloader
    assert described.model.backbone.type == config.model.backbone.type


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model.backbone.depth": 34}, r"it has no backbone\.layer1\.2"),
        ({"data_preprocessor.mean": [0, 0, 0], "model.data_preprocessor": None}, "trained with mean="),
        ({"data_preprocessor.to_rgb": False, "model.data_preprocessor": None}, "trained with to_rgb=True"),
        ({SIZE: 96}, r"SquareResize\(size=64\), but this config's has SquareResize\(size=96\)"),
        ({"test_dataloader.dataset.pipeline.2": {"type": "PackInputs"}}, "CircularMask"),
        ({"model.classifier_size": 32}, "classifier_size=None"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        mmcanon.load(CLASSIFIER, config=changed_config(changes))


@pytest.mark.parametrize(
    ("dropped", "added", "cause"),
    [
        ("canonicalizer.", None, "has no canonicalizer"),
        ("backbone.bn1.running", None, "has no backbone.bn1.running_mean"),
        ("nothing", "backbone.layer1.2.conv1.weight", "no place for 1 of its weights, such as backbone.layer1.2"),
    ],
)
def test_missing_and_surplus_weights_are_refused(dropped, added, cause):
    contents = stored()
    weights = {name: value for name, value in contents["state_dict"].items() if not name.startswith(dropped)}
    torch.save(contents | {"state_dict": weights | ({added: torch.ones(1)} if added else {})}, "changed.pth")
    with pytest.raises(InputError, match=cause):
        mmcanon.load("changed.pth")


def test_options_for_testing_and_a_distorted_test_set_are_allowed():
    steps = evaluation_pipeline(stored_settings(stored()))
    steps.insert(1, {"type": "mmcanon.MobiusView", "view": "left", "magnitude": 0.3})
    plain = mmcanon.load(CLASSIFIER).predict(MOTH)[0].score
    for config, options in [(None, {SIZE: 96}), ({}, {SIZE: 96}), ({"test_dataloader.dataset.pipeline": steps}, {})]:
        model = mmcanon.load(CLASSIFIER, config=None if config is None else changed_config(config), options=options)
        assert model.predict(MOTH)[0].score != plain


def test_a_counter_is_refused_at_another_scale(counter):
    changes = {"test_dataloader.dataset.pipeline.1.factor": 1}
    with pytest.raises(InputError, match=r"CrowdScale\(factor=1.5\)"):
        mmcanon.load(counter, config=changed_config(changes, find_checkpoint(counter)))
