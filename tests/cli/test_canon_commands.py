import json
import pickle
import shutil

import pytest
import torch
from PIL import Image

from mmcanon.cli import main
from mmcanon.mm.config import load_config
from mmcanon.mm.inference import ClassifierEvaluator
from tests.support import ROOT, log_of, python


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    """The config and checkpoint of a finished run, as arguments."""
    monkeypatch.chdir(tmp_path)
    return [str(trained / "tiny_specimens_boot.py"), str(trained / "epoch_2.pth")]


def test_robustness_writes_a_table_json_and_pictures(run, tmp_path, capsys):
    assert main(["test", *run, "--work-dir", "test", "--out", "metrics.json", "--out-item", "metrics"]) == 0
    assert main(["robustness", *run, "--suite", "rotation", "--out", "out"]) == 0
    results = json.loads((tmp_path / "out/results.json").read_text())
    top1 = [condition["top1"] for condition in results["conditions"]]
    assert (len(top1), results["samples"]) == (17, 6)
    assert results["clean"] == pytest.approx(json.loads((tmp_path / "metrics.json").read_text())["accuracy/top1"])
    assert results["mean"] == pytest.approx(sum(top1) / 17)
    assert results["follows"] > 50
    assert f"never changes for {results['stable']:.1f}%" in capsys.readouterr().out
    assert all(Image.open(tmp_path / "out" / name).width > 500 for name in ("polar.png", "aligned.png"))


def test_test_saves_predictions_with_their_poses_and_pictures(run, tmp_path):
    assert (
        main(["test", *run, "--work-dir", "test", "--out", "pred.pkl", "--show-dir", "shown", "--interval", "6"]) == 0
    )
    predictions = pickle.loads((tmp_path / "pred.pkl").read_bytes())
    assert len(predictions) == 6
    evaluator = ClassifierEvaluator(load_config(run[0]), run[1])
    expected = evaluator.predict(torch.stack([sample["inputs"] for sample in evaluator.dataset])).pose.degrees.tolist()
    assert len(set(expected)) == 6
    assert [sample["pred_pose"].degrees.item() for sample in predictions] == pytest.approx(expected, abs=0.01)
    assert len(list((tmp_path / "shown").glob("*.png"))) == 1


def test_test_time_augmentation(run, tmp_path):
    options = ["--work-dir", "test", "--out", "metrics.json", "--out-item", "metrics"]
    assert main(["test", *run, "--tta", *options, "--cfg-options", "model.head.num_classes=None"]) == 0
    assert "accuracy/top1" in json.loads((tmp_path / "metrics.json").read_text())


def test_the_flags_of_train(run, tmp_path):
    flags = ["--no-validate", "--no-pin-memory", "--no-persistent-workers", "--auto-scale-lr", "--work-dir", "run"]
    assert (
        main(["train", run[0], *flags, "--cfg-options", "auto_scale_lr.base_batch_size=8", "train_cfg.max_epochs=1"])
        == 0
    )
    assert torch.load(tmp_path / "run/epoch_1.pth")["optimizer"]["param_groups"][0]["initial_lr"] == 3e-3 / 2


def error_of(capsys, *arguments):
    assert main(list(map(str, arguments))) == 2
    line = capsys.readouterr().err.splitlines()[-1]  # loggers of earlier runs in this process may write before it
    assert line.startswith(f"mmcanon {arguments[0]}: error: ")
    return line


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("train_dataloader.batch_size=0", "batch_size should be a positive"),
        ("train_dataloader.batch_size=99 train_dataloader.drop_last=True", "21 training samples fill no batch"),
        ("train_cfg.max_epochs=0", "max_epochs must be 1 or more"),
        ("optim_wrapper.optimizer.lr=-1", "learning rate"),
        ("model.head.in_channels=7", "Set in_channels"),
        ("model.pretrained=cut.safetensors", "cut.safetensors is not a checkpoint"),
    ],
)
def test_settings_that_cannot_train_are_named(run, tmp_path, capsys, options, cause):
    (tmp_path / "cut.safetensors").write_bytes(b"\xff" * 9)
    assert cause in error_of(capsys, "train", run[0], "--work-dir", "run", "--cfg-options", *options.split())


def test_files_of_the_wrong_kind_are_named(run, specimens, tmp_path, capsys):
    (tmp_path / "cut.safetensors").write_bytes(b"\xff" * 9)
    (tmp_path / "loop").symlink_to("loop")
    assert "epoch_2.pth is not a config" in error_of(capsys, "predict", *run[::-1], specimens)
    assert "cut.safetensors is damaged" in error_of(capsys, "probe", "cut.safetensors", "--data", specimens)
    assert "loop" in error_of(capsys, "make-pd", specimens / "val", "--out", "loop")


def test_mistakes_end_in_one_line(run, tmp_path, capsys):
    config, checkpoint = run
    assert "did you mean canon/folder_boot?" in error_of(capsys, "train", "canon/folder_bot")
    assert "Download the cropped images" in error_of(capsys, "train", "canon/resnet18_eumoths_fast")
    assert "KEY=VALUE" in error_of(capsys, "train", config, "--cfg-options", "epochs")
    assert "leave out --tta" in error_of(capsys, "test", *run, "--tta", "--show-dir", "shown")
    dicts = ("dict(type=Accuracy,topk=1)", "dict(type=Accuracy)", "[dict(type=Accuracy)]", "{'type':'Accuracy'}")
    for option in ("model.head.topk=(1,5", *(f"val_evaluator={value}" for value in dicts)):
        assert f"cannot read {option!r}" in error_of(capsys, "train", config, "--cfg-options", option)
    assert "fraction must lie" in error_of(capsys, "train", config, "--cfg-options", "custom_hooks.0.fraction=5")
    assert "gone.pth" in error_of(capsys, "robustness", config, "gone.pth")
    assert "is not a checkpoint" in error_of(capsys, "robustness", config, config)
    assert "--out must end in" in error_of(capsys, "test", *run, "--out", "pred.csv")
    for command in ("test", "robustness"):
        line = error_of(capsys, command, config, checkpoint, "--cfg-options", "model.head.num_classes=4", "work_dir=x")
        assert "does not fit this config's model: size mismatch for head.fc.weight" in line


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("train_cfg.max_epoch=1", "max_epoch"),
        ("custom_hooks.0.fractoin=0.1", "fractoin"),
        ("model.canonicalizer.prior.concentraton=3", "concentraton"),
        ("model.canonicalizer.scorer.type=mmcanon.PolarScorrer", "PolarScorrer is not in"),
        ("model.backbone.depth=19", "19"),
    ],
)
def test_a_typo_in_an_option_ends_in_one_line(run, capsys, option, named):
    assert named in error_of(capsys, "train", run[0], "--work-dir", "run", "--cfg-options", option)


def test_weights_that_would_not_load_are_refused(run, capsys):
    config, checkpoint = run
    torch.save({"other.weight": torch.ones(1)}, "other.pth")
    train = ["train", config, "--work-dir", "run"]
    pretrained = ["model.backbone.init_cfg.type=Pretrained", f"model.backbone.init_cfg.checkpoint={checkpoint}"]
    assert "prefix='backbone'" in error_of(capsys, *train, "--cfg-options", *pretrained)
    deeper = ["model.backbone.init_cfg.prefix=backbone", "model.backbone.depth=34"]
    assert "does not fit this config's backbone" in error_of(capsys, *train, "--cfg-options", *pretrained, *deeper)
    assert "does not fit" in error_of(capsys, *train, "--cfg-options", f"load_from={checkpoint}", deeper[1])
    assert "other.pth has no weights for" in error_of(capsys, *train, "--cfg-options", "load_from=other.pth")
    assert "is not a checkpoint" in error_of(capsys, *train, "--cfg-options", f"load_from={config}")
    assert "cannot be resumed" in error_of(capsys, *train, "--resume", "other.pth")
    assert "device 'gpu'" in error_of(capsys, "robustness", *run, "--device", "gpu")


def test_a_last_batch_that_batch_norm_cannot_train_on_is_found_before_the_first(run, tmp_path, capsys):
    options = ["--work-dir", "run", "--cfg-options", "train_dataloader.dataset.pipeline.1.size=32"]
    assert "drop_last=True" in error_of(capsys, "train", run[0], *options, "default_hooks.logger.interval=1")
    assert "Epoch(train)" not in log_of(tmp_path / "run")


def test_mixed_precision_is_refused_on_apples_gpu(run, capsys, monkeypatch):
    monkeypatch.setattr("mmcanon.mm.engine._speed.get_device", lambda: "mps")
    assert "leave out --amp" in error_of(capsys, "train", run[0], "--amp")


def test_a_copied_run_resumes_from_its_own_checkpoint_and_a_changed_length_is_noted(run, trained, tmp_path):
    copied = shutil.copytree(trained, tmp_path / "copied")
    options = ["--work-dir", str(copied), "--resume", "--cfg-options", "train_cfg.max_epochs=3"]
    assert main(["train", run[0], *options]) == 0
    assert f"Loaded {copied / 'epoch_2.pth'}" in log_of(copied)
    assert "planned for 2 epochs, not 3" in log_of(copied)


def test_a_separate_test_folder_is_labelled_by_the_trained_classes(run, specimens, tmp_path, capsys):
    def right(*species):
        folder = tmp_path / "-".join(species)
        for name in species:
            shutil.copytree(specimens / "train" / name, folder / name)
        options = ["--data-root", str(folder), "--out", str(folder), "--angles", "2"]
        assert main(["robustness", *run, *options, "--cfg-options", "test_dataloader.dataset.split=all"]) == 0
        results = json.loads((folder / "results.json").read_text())
        assert results["samples"] == 7 * len(species)
        return round(results["clean"] * results["samples"] / 100)

    names = ["species_00", "species_01", "species_02"]
    assert sum(map(right, names)) == right(*names)
    (tmp_path / "species_00/species_00").rename(tmp_path / "species_00/unknown")
    line = error_of(capsys, "test", *run, "--data-root", "species_00", "--cfg-options", "work_dir=test")
    assert "unknown is not one of the classes" in line


def test_broken_and_missing_images_are_named_before_training(specimens, tmp_path, capsys):
    shutil.copytree(specimens / "train/species_00", tmp_path / "images/moth")
    (tmp_path / "images.txt").write_text("".join(f"{number} moth/{number:03}.png\n\n" for number in range(4)))
    (tmp_path / "labels.txt").write_text("0\n" * 4)
    (tmp_path / "tr_ID.txt").write_text("0\n1\n2\n3\n")
    (tmp_path / "class_names.txt").write_text("moth\n")
    (tmp_path / "images/moth/000.png").unlink()
    cut = tmp_path / "images/moth/002.png"
    cut.write_bytes(cut.read_bytes()[:900])
    options = ["--data-root", tmp_path, "--work-dir", tmp_path / "run", "--cfg-options", "model.backbone.init_cfg=None"]
    line = error_of(capsys, "train", "canon/resnet18_eumoths_fast", *options)
    assert f"000.png is missing (listed in {tmp_path / 'images.txt'}, line 1)" in line
    assert "002.png cannot be read" in line
    assert "line 5" in line


def test_the_train_script_says_what_to_download(tmp_path):
    done = python(ROOT / "tools/train.py", ROOT / "configs/canon/swin_b_nabirds_boot.py", cwd=tmp_path, status=2)
    (line,) = done.stderr.strip().splitlines()
    assert "data/nabirds/images.txt does not exist. Download NABirds" in line


def test_the_demo_shows_what_canonicalization_buys(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--epochs", "5"]) == 0
    printed = capsys.readouterr().out
    plain, canon = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("plain", "canonicalized"))
    assert "synthetic" in printed
    assert canon["mean"] > max(90, plain["mean"] + 10)
    assert canon["follows"] > 98
    rounds = [line.split() for line in printed.partition("variance")[2].splitlines() if len(line.split()) == 2]
    assert [name for name, _ in rounds[-6:]] == ["before", "1", "2", "3", "4", "5"]
    assert float(rounds[-1][1]) < 0.1 * float(rounds[-6][1])
    assert (tmp_path / "polar.png").is_file()
