import csv
import json

import pytest
import torch

import mmcanon
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.evaluation import TiltRecipe, score_ranking, squared_distances
from mmcanon.files import read_image
from mmcanon.mm.config import load_config
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import ClassifierEvaluator
from mmcanon.mm.reid import Market1501
from tests.support import log_of, train, train_in_two_processes

FIGURES = {f"reid/{way}{name}" for way in ("", "reranked/") for name in ("mAP", "rank1", "rank5", "rank10")}


def tiny(layout, data_root, work_dir, **overrides):
    backbone = {"type": "ResNet", "depth": 18, "stem_channels": 4, "base_channels": 4, "_delete_": True}
    options = {
        "work_dir": str(work_dir),
        "model": {"backbone": backbone},
        "train_dataloader.batch_size": 6,
        "train_cfg.max_epochs": 2,
        "train_cfg.val_interval": 2,
        **{key.replace("__", "."): value for key, value in overrides.items()},
    }
    config = load_config(f"reid/resnet18_{layout}_fast", str(data_root), options)
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        next(step for step in loader.dataset.pipeline if "size" in step).size = (32, 16)
        loader.dataset.serialize_data = False  # which spares a slow garbage collection
    return config


def scores(config, checkpoint, out, *flags):
    assert not main(["test", str(config), str(checkpoint), "--out", str(out), "--out-item", "metrics", *flags])
    return json.loads(out.read_text())


def test_deepsportradar_from_a_folder_to_a_score_in_one_epoch(sportradar, tmp_path):
    tiny("deepsportradar", "elsewhere", tmp_path, train_cfg__max_epochs=1).dump(config := tmp_path / "config.py")
    assert not main(["train", str(config), "--data-root", str(sportradar)])
    found = scores(config, tmp_path / "epoch_1.pth", tmp_path / "out.json", "--data-root", str(sportradar), "--tta")
    assert found.keys() == FIGURES
    assert found["reid/rank10"] == 100


def test_the_classifiers_suites_say_that_they_need_one(market, tmp_path):
    with pytest.raises(InputError, match="needs a classifier"):
        ClassifierEvaluator(tiny("market1501", market, tmp_path), None).predict(torch.zeros(1, 3, 32, 16))


def test_with_persistent_workers_epochs_differ_and_a_resumed_run_is_the_same_run(market, tmp_path):
    workers = {"train_dataloader__num_workers": 2, "train_dataloader__persistent_workers": True}
    runner, seen = build_runner(tiny("market1501", market, tmp_path / "whole", **workers)), ([], [])
    runner.model.register_forward_pre_hook(
        lambda model, _, batch: seen[runner.epoch].extend(batch["data_samples"]) if model.training else None,
        with_kwargs=True,
    )
    runner.train()
    first, second = ([sample.sample_idx for sample in samples] for samples in seen)
    assert len(first) == len(second) == 30
    assert first != second
    assert "folder.jpg" in log_of(tmp_path / "whole")
    assert runner.optim_wrapper.get_lr()["lr"][0] == pytest.approx(1e-5)

    resume = {"resume": True, "load_from": str(tmp_path / "whole/epoch_1.pth")}
    resumed = train(tiny("market1501", market, tmp_path / "resumed", **workers, **resume))
    torch.testing.assert_close(resumed.model.state_dict(), runner.model.state_dict(), rtol=0, atol=0)


def test_two_processes_train_and_score_as_one_scores_their_checkpoint(market, tmp_path):
    """5 batches, so one repeats. 13 test images, so one of those does too."""
    config = tiny("market1501", market, tmp_path, val_dataloader__dataset__indices=13)
    config.test_dataloader = config.val_dataloader
    train_in_two_processes(config, tmp_path)
    log = log_of(tmp_path)
    assert "Epoch(train) [2][3/3]" in log
    for name, value in scores(tmp_path / "config.py", tmp_path / "epoch_2.pth", tmp_path / "out.json").items():
        assert f"{name}: {value:.4f}" in log


@pytest.fixture(scope="module")
def run(market, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("reid")
    train(tiny("market1501", market, work_dir))
    return work_dir


def test_robustness_tilts_the_queries_and_leaves_the_gallery(run, market, tmp_path, capsys):
    assert main(["robustness", str(run), "--tilts", "60", "--out", str(tmp_path)]) == 0
    assert "3 queries were tested" in capsys.readouterr().out
    results, model = json.loads((tmp_path / "results.json").read_text()), mmcanon.load(run)
    sides = [Market1501(market, split).load_data_list() for split in ("query", "gallery")]
    queries, gallery = ([sample["img_path"] for sample in side] for side in sides)
    tilted = [TiltRecipe(60).distort(read_image(path), "60-edge", path) for path in queries]
    labels = [[sample[key] for sample in side] for key in ("gt_label", "camera") for side in sides]
    for figures, images in ((results["original"], queries), *((one, tilted) for one in results["conditions"])):
        embeddings = ([one.embedding for one in model.predict(side)] for side in (images, gallery))
        assert figures["mAP"] == pytest.approx(score_ranking(squared_distances(*embeddings), *labels).mean_ap)
    assert [one["name"] for one in results["conditions"]] == ["60-edge"]
    assert results["clean"] == results["original"]["mAP"] != results["mean"]


def test_a_search_says_who_is_new_by_the_threshold_of_the_checkpoints_own_validation(run, market, tmp_path, capsys):
    def search(checkpoint, *flags):
        places = [market / "query", "--gallery", market / "bounding_box_test", "--out", tmp_path]
        assert main(["predict", str(checkpoint), *map(str, places), *flags]) == 0
        with (tmp_path / "matches.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file)), capsys.readouterr().out

    threshold = mmcanon.load(run).model.current_threshold
    assert f"reid/threshold: {threshold:.4f}" in log_of(run)
    rows, printed = search(run)
    assert "on 3 validation queries, with 4 individuals in the gallery" in printed
    assert {row["same"] for row in rows} == {"yes", "no"}
    assert all((row["same"] == "yes") == (float(row["similarity"]) > threshold) for row in rows)

    rows, printed = search(run, "--threshold", "0.99999")
    assert "of which 4 seem to be new" in printed
    assert "Computed the features of 0 gallery" in printed
    assert (tmp_path / "matches.html").read_text().count("Seems new") == 4

    rows, printed = search(run / "epoch_1.pth")
    assert "holds no threshold" in printed
    assert {row["same"] for row in rows} == {""}


@pytest.mark.parametrize("hooks", [[], [{"type": "EMAHook", "update_buffers": True}]])
def test_further_training_drops_the_threshold_until_it_is_validated(run, market, tmp_path, hooks):
    config = tiny("market1501", market, tmp_path, load_from=str(run / "epoch_2.pth"), train_cfg__max_epochs=4)
    config.custom_hooks += hooks
    config.default_hooks.checkpoint.max_keep_ckpts = 4
    train(config)
    thresholds = [mmcanon.load(tmp_path / f"epoch_{epoch}.pth").model.current_threshold for epoch in (1, 2, 3, 4)]
    assert [threshold is None for threshold in thresholds] == [True, False, True, False]
