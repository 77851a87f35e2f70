import json

import pytest
import torch

from mmcanon.cli import main
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import pipeline_samples
from tests.crowds import SIZE, tiny_counter
from tests.support import train, train_in_two_processes


def validations(work_dir):
    (log,) = work_dir.glob("*/vis_data/scalars.json")
    return [row for row in map(json.loads, log.read_text().splitlines()) if "crowd/mae" in row]


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def test_from_a_folder_to_a_score(counter, tmp_path):
    (best,) = counter.glob("best_crowd_mae_epoch_*.pth")
    saving = f"--out {tmp_path}/m.json --out-item metrics --show-dir {tmp_path}/shown --work-dir {tmp_path}".split()
    assert main(["test", str(counter / "p2pnet_resnet18_folder.py"), str(best), *saving]) == 0
    metrics = json.loads((tmp_path / "m.json").read_text())
    assert metrics["crowd/mae"] < 1.5  # of about 6 heads
    assert metrics["crowd/f1@4"] > 70
    assert "crowd/threshold" not in metrics
    assert len(list((tmp_path / "shown").glob("*.png"))) == 5


def test_each_checkpoint_holds_the_threshold_of_its_own_validation(counter):
    chosen = [row["crowd/threshold"] for row in validations(counter)]
    stored = [weights(counter / f"epoch_{epoch}.pth")["stored_threshold"].item() for epoch in (6, 12)]
    assert stored == pytest.approx(chosen)
    assert chosen != [0.5, 0.5]


@pytest.mark.parametrize("priority", ["ABOVE_NORMAL", "LOW"])
def test_with_averaged_weights_a_checkpoint_scores_as_it_was_validated(crowds, counter, tmp_path, priority):
    config = tiny_counter(crowds, tmp_path, load_from=str(counter / "epoch_12.pth"), train_cfg__max_epochs=1)
    config.custom_hooks.append({"type": "EMAHook", "momentum": 0.05, "priority": priority})
    train(config)
    (validated,) = validations(tmp_path)
    config.update(work_dir=str(tmp_path / "test"), load_from=str(tmp_path / "epoch_1.pth"), custom_hooks=[])
    config.test_dataloader.dataset.split = "val"
    tested = build_runner(config).test()
    assert tested == pytest.approx({name: validated[name] for name in tested})
    assert weights(tmp_path / "epoch_1.pth")["stored_threshold"].item() == pytest.approx(validated["crowd/threshold"])


def test_a_resumed_run_is_the_unbroken_one(crowds, tmp_path):
    train(tiny_counter(crowds, tmp_path / "whole"))
    train(tiny_counter(crowds, tmp_path / "resumed", resume=True, load_from=str(tmp_path / "whole/epoch_1.pth")))
    torch.testing.assert_close(
        *(weights(tmp_path / run / "epoch_2.pth") for run in ("whole", "resumed")), rtol=0, atol=0
    )


def test_two_processes_train_and_validate_each_image_once(crowds, counter, tmp_path):
    """Five validation images, so one process is given a repeat."""
    config = tiny_counter(crowds, tmp_path / "two", load_from=str(counter / "epoch_12.pth"), train_cfg__max_epochs=1)
    train_in_two_processes(config, tmp_path)
    config.work_dir, config.load_from = str(tmp_path / "one"), str(tmp_path / "two/epoch_1.pth")
    config.test_dataloader.dataset.split = "val"
    alone, (together,) = build_runner(config).test(), validations(tmp_path / "two")
    assert alone["crowd/f1@8"] > 50
    assert alone == pytest.approx({name: together[name] for name in alone})


def test_the_preview_shows_each_crop_with_its_own_heads(crowds, tmp_path):
    config = tiny_counter(crowds, tmp_path)
    panels = pipeline_samples(config, "train", 3, seed=0)
    assert len(panels) == 6
    assert len({len(panel.points) for panel in panels}) > 1
    assert pipeline_samples(config, "test", 1, seed=0)[0].image.shape == (SIZE[0] * 1.5, SIZE[1] * 1.5, 3)


def test_averaging_class_scores_is_refused(counter, capsys):
    assert main(["test", str(counter / "p2pnet_resnet18_folder.py"), str(counter / "epoch_12.pth"), "--tta"]) == 2
    assert "no classifier" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "names"), [("--tilts 30", ["30-edge"]), ("--suite perspective", ["PD-TI", "PD-BI", "PD-LI", "PD-RI"])]
)
def test_robustness_moves_the_heads_with_the_picture(counter, tmp_path, capsys, flags, names):
    assert main(["robustness", str(counter), "--out", str(tmp_path), *flags.split()]) == 0
    assert "MAE" in capsys.readouterr().out
    results = json.loads((tmp_path / "results.json").read_text())
    assert [condition["name"] for condition in results["conditions"]] == names
    assert results["clean"] == results["original"]["mae"] < 1.5
    assert all(condition["precision@8"] > 80 for condition in results["conditions"])
    assert any(condition["f1@8"] != results["original"]["f1@8"] for condition in results["conditions"])


@pytest.mark.parametrize("flags", ["--suite rotation", "--canonicalizer everyday", "--d 1"])
def test_robustness_refuses_what_does_not_apply_to_a_counter(counter, tmp_path, capsys, flags):
    assert main(["robustness", str(counter), "--out", str(tmp_path / "out"), *flags.split()]) == 2
    assert "perspective" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
