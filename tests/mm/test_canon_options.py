import json

import pytest
import torch
from mmengine.registry import init_default_scope
from mmpretrain.registry import MODELS

from mmcanon.canon import Canonicalizer
from mmcanon.cli import main
from mmcanon.evaluation import write_specimens
from mmcanon.geometry import Pose
from tests.mm.test_canon_classifier import NECK, STOCK, canon
from tests.support import arc, bootstrap_hook, log_of, specimen_batch, tiny_config, train


def test_top_poses_gives_the_mean_score_weighted_by_confidence():
    model, images = canon(top_poses=3).eval(), specimen_batch([0, 70])
    samples, candidates = model.predict(images), model.canonicalizer.candidates(images, 3)
    with model.bypassed():
        each = [mass[:, None] * model(model.canonicalizer.undo(images, pose)).softmax(1) for pose, mass in candidates]
    expected = sum(each) / sum(mass for _, mass in candidates)[:, None]
    torch.testing.assert_close(torch.stack([sample.pred_score for sample in samples]), expected)
    assert [sample.pred_label.item() for sample in samples] == expected.argmax(dim=1).tolist()


def test_classifier_size_shrinks_what_the_backbone_sees():
    model, seen = canon(classifier_size=32).eval(), []
    model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[2:]))
    model.predict(torch.rand(1, 3, 64, 96))
    assert seen == [(32, 48)]


def test_an_orbit_scorer_takes_a_backbone_config_and_its_weights(tmp_path):
    init_default_scope("mmpretrain")
    weights = MODELS.build(STOCK["backbone"]).state_dict()
    torch.save(weights, tmp_path / "backbone.pth")
    backbone = {**STOCK["backbone"], "init_cfg": {"type": "Pretrained", "checkpoint": str(tmp_path / "backbone.pth")}}
    model = canon(canonicalizer={**NECK, "scorer": {"type": "mmcanon.OrbitScorer", "backbone": backbone}})
    model.init_weights()
    torch.testing.assert_close(model.canonicalizer.scorer.backbone.state_dict(), weights)
    assert len(model.eval().predict(specimen_batch([0, 70]))) == 2


def test_a_canonicalizer_trains_without_labels_before_a_frozen_classifier_and_moves_to_another(
    specimens, trained, tmp_path
):
    weights = torch.load(trained / "epoch_2.pth", weights_only=True)["state_dict"]
    stock = {name: value for name, value in weights.items() if not name.startswith("canonicalizer.")}
    torch.save({"state_dict": stock}, tmp_path / "stock.pth")
    config = tiny_config(specimens, tmp_path, model__frozen_classifier=True, load_from=str(tmp_path / "stock.pth"))
    unlabelled = {"type": "CustomDataset", "data_root": str(specimens / "train"), "with_label": False}
    config.train_dataloader.dataset = {**unlabelled, "pipeline": config.train_dataloader.dataset.pipeline}
    config.model.head.num_classes = 3
    model = train(config).model
    torch.testing.assert_close({name: model.state_dict()[name] for name in stock}, stock, rtol=0, atol=0)
    assert "Bootstrap after epoch" in log_of(tmp_path)

    run = [str(tmp_path / "tiny_specimens_boot.py"), str(tmp_path / "epoch_2.pth")]
    assert main(["export", "canonicalizer", *run]) == 0
    path, images = tmp_path / "canonicalizer.safetensors", specimen_batch([0, 70])
    other = canon(
        canonicalizer={"type": "mmcanon.CanonicalizerNeck", "pretrained": str(path)},
        init_cfg={"type": "Kaiming", "layer": "Conv2d"},
    )
    other.init_weights()
    for copy in (Canonicalizer.load(path), other.canonicalizer.eval()):
        assert arc(copy(images)[1], model.eval().canonicalizer(images)[1]).max() < 1e-3


def test_match_first_aligns_a_training_set_whose_poses_are_uniform(tmp_path):
    truth = write_specimens(tmp_path / "data/train", per_class=12, turned_share=1, seed=0, classes=3)
    write_specimens(tmp_path / "data/val", per_class=1, turned_share=0, seed=1, classes=3)
    config = tiny_config(tmp_path / "data", tmp_path / "run", train_cfg__max_epochs=1)
    config.custom_hooks = [{"type": "mmcanon.BootstrapHook", "match_first": True}]
    table = bootstrap_hook(train(config)).table
    left = table[:].inverse() @ Pose.from_degrees([truth[key[2:]] for key in table.keys()])  # noqa: SIM118
    assert arc(left, left[0]).max() < 12


def test_a_run_with_scales_bounds_its_table_and_has_a_rotoscale_report(specimens, tmp_path, capsys):
    config = tiny_config(specimens, tmp_path)
    config.model.canonicalizer.update(scorer={**NECK["scorer"], "scales": 5, "scale_ratio": 1.5}, turned_copies=1)
    config.custom_hooks = [{"type": "mmcanon.BootstrapHook", "interval": 1, "fraction": 1, "max_scale": 1.001}]
    config.train_dataloader.dataset.pipeline[1] = {"type": "mmcanon.RandomSquareResize", "size": 64, "zoom": (1, 2)}
    zooms = bootstrap_hook(train(config)).table[:].scale.log().abs().exp()
    assert zooms.max().item() == pytest.approx(1.001)
    assert "scales mean" in log_of(tmp_path)
    assert "RandomSquareResize zooms images" in log_of(tmp_path)

    run = ["robustness", str(tmp_path / "tiny_specimens_boot.py"), str(tmp_path / "epoch_2.pth"), "--angles", "2"]
    assert main([*run, "--suite", "rotoscale", "--scales", "0.8:1.25:3", "--out", str(tmp_path)]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert [condition["zoom_out"] for condition in results["conditions"]] == [0.8, 0.8, 1, 1, 1.25, 1.25]
    assert results["clean"] == results["conditions"][2]["top1"]
    assert f"within {results['scale_error']:.1f}%" in capsys.readouterr().out
    assert main([*run, "--scales", "1,2"]) == 2
    assert "--scales belongs to --suite rotoscale" in capsys.readouterr().err
