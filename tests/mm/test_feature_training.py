import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from timm.models import VisionTransformer

import mmcanon
from mmcanon.backbones import create_backbone
from mmcanon.canon import Canonicalizer, FeatureScorer, PoseTable, poses_of, read_poses
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.inference import ClassifierEvaluator
from tests.support import assert_same_checkpoints, bootstrap_hook, log_of, tiny_config, train, train_in_two_processes


@pytest.fixture(scope="module")
def config_for(specimens, backbone):
    def config(work_dir, **options):
        small = {"model.classifier_size": 40, "train_dataloader.batch_size": 4, "train_cfg.max_epochs": 2}
        small |= {"work_dir": str(work_dir), "model.canonicalizer.scorer.backbone": str(backbone)}
        small |= {"default_hooks.checkpoint.interval": 1, "custom_hooks.0.upright": "photo"}
        small |= {key.replace("__", "."): value for key, value in options.items()}
        config = load_config("canon/folder_photos", str(specimens), small)
        for loader, size in (("train", 40), ("val", 64), ("test", 64)):
            config[f"{loader}_dataloader"].dataset.pipeline[1].size = size
        return config

    return config


@pytest.fixture(scope="module")
def run(config_for, tmp_path_factory):
    train(config_for(work_dir := tmp_path_factory.mktemp("photos")))
    return work_dir


def table_of(checkpoint):
    return PoseTable.from_state_dict(torch.load(checkpoint, weights_only=True)["pose_table"])[:]


def test_the_table_centres_the_training_images_and_the_verdict_is_kept(run, backbone):
    assert table_of(run / "epoch_1.pth").shift.any()
    assert (run / "bootstrap/epoch_0.png").exists()
    assert "pipeline, " not in log_of(run)
    assert "scorer.backbone.norm.weight is skipped" not in log_of(run)
    assert json.loads((run / "verdict.json").read_bytes())["evidence"] == "a check needs 30 photos, and has 21"
    weights = torch.load(run / "epoch_2.pth", weights_only=True)["state_dict"]
    for key, value in FeatureScorer(backbone).backbone.state_dict().items():
        assert torch.equal(weights[f"canonicalizer.scorer.backbone.{key}"], value)


def test_one_backbone_serves_both_and_reads_the_aligned_image_as_timm_would_at_that_size(run, backbone):
    trained = mmcanon.load(run).model
    learnt = [name for name, weight in trained.named_parameters() if weight.requires_grad]
    assert learnt == [
        "head.fc.weight",
        "head.fc.bias",
    ]
    assert [key for key in trained.state_dict() if key.startswith("backbone.")] == ["backbone.pos_embed"]
    images, alone = torch.randn(2, 3, 42, 42), create_backbone(backbone, pretrained=True, img_size=42).eval()
    tokens = alone.forward_features(trained.canonicalizer.scorer.as_backbone_expects(images))
    torch.testing.assert_close(trained.backbone(images)[0], torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    assert not (run / ".feature-cache").exists()


@pytest.mark.usefixtures("short_fit")
def test_features_outlast_an_interruption_unless_a_photo_changes(config_for, specimens, tmp_path, monkeypatch):
    """21 images take 3 batches for the fit, 6 of 4 looks for their poses, and 3 for their views."""
    passes, forward = [], VisionTransformer.forward_features

    def counted(network, images):
        passes.extend([len(images)] if images.diff().any() else [])  # a new scorer is tried on a blank image
        if len(passes) == last_pass:
            raise KeyboardInterrupt
        return forward(network, images)

    def passes_to_finish(folder):
        passes.clear()
        config.work_dir = str(folder)
        train(config)
        return len(passes)

    monkeypatch.setattr(VisionTransformer, "forward_features", counted)
    config, last_pass = config_for(tmp_path), 3 + 24 + 2
    config.train_dataloader.dataset.data_root = str(shutil.copytree(specimens, tmp_path / "data"))
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    with pytest.raises(KeyboardInterrupt):
        passes_to_finish(tmp_path / "first")
    last_pass = None
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    assert passes_to_finish(tmp_path / "first") == 2
    (tmp_path / "data/train/species_00/000.png").touch()
    assert passes_to_finish(tmp_path / "second") == 3 + 24 + 3
    assert_same_checkpoints(tmp_path / "first/epoch_2.pth", tmp_path / "second/epoch_2.pth")


def test_explain_finds_a_map_in_the_borrowed_backbone(run, specimens, tmp_path):
    assert main(["explain", str(run), str(specimens / "val/species_00/000.png"), "--out", str(tmp_path)]) == 0
    assert len(list(tmp_path.glob("*.png"))) == 1


def test_resuming_is_exact_and_runs_no_scorer(run, config_for, tmp_path, monkeypatch):
    config = config_for(tmp_path, resume=True, load_from=str(run / "epoch_1.pth"))
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    monkeypatch.setattr(FeatureScorer, "tokens", None)
    train(config)
    assert_same_checkpoints(run / "epoch_2.pth", tmp_path / "epoch_2.pth")
    assert (tmp_path / "verdict.json").read_bytes() == (run / "verdict.json").read_bytes()


def test_two_processes_fit_the_same_scorer_and_table_as_one(run, config_for, tmp_path):
    """Also where each process has a seed of its own."""
    train_in_two_processes(config_for(tmp_path / "two", randomness__diff_rank_seed=True), tmp_path)
    assert "Epoch(train) [2][3/3]" in log_of(tmp_path / "two")
    one, two = (table_of(folder / "epoch_2.pth").as_tensor() for folder in (run, tmp_path / "two"))
    assert torch.equal(one, two)


def test_every_export_carries_the_whole_pose(run, tmp_path):
    config, checkpoint = str(run / "folder_photos.py"), str(run / "epoch_2.pth")
    evaluator = ClassifierEvaluator(load_config(config), checkpoint)
    images = torch.cat([images for images, _ in evaluator.batches(lambda steps: steps)])
    expected = evaluator.predict(images)
    assert (
        main(["export", "model", config, checkpoint, "--out", str(tmp_path / "model.onnx"), "--size", "64", "64"]) == 0
    )
    assert main(["export", "canonicalizer", config, checkpoint, "--out", str(tmp_path / "heads.safetensors")]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    scores, shift, mirror = session.run(["scores", "shift", "mirror"], {"images": images.flip(1).float().numpy()})
    np.testing.assert_allclose(scores, expected.scores, atol=1e-3)
    np.testing.assert_allclose(shift, expected.pose.shift, atol=1e-3)
    assert not mirror.any()
    inputs = evaluator.model.data_preprocessor({"inputs": images})["inputs"]
    found = Canonicalizer.load(tmp_path / "heads.safetensors").estimate(inputs).pose
    torch.testing.assert_close(found.matrix, expected.pose.matrix)

    assert main(["export", "poses", checkpoint, "--out", str(tmp_path / "poses.csv")]) == 0
    written = poses_of(read_poses(tmp_path / "poses.csv"))
    torch.testing.assert_close(written.matrix, table_of(checkpoint).matrix, atol=1e-3, rtol=0)


def test_predictions_list_the_shift(run, specimens, tmp_path):
    model = str(run / "folder_photos.py"), str(run / "epoch_2.pth")
    assert main(["predict", *model, str(specimens / "val"), "--out", str(tmp_path)]) == 0
    header = (tmp_path / "labels.csv").read_text(encoding="utf-8-sig").splitlines()[0]
    assert header == "image,label,score,angle,scale,confidence,shift_x,shift_y,mirror"


def test_a_fitted_scorer_is_not_fitted_again_and_known_poses_hold(run, config_for, tmp_path):
    ClassifierEvaluator(load_config(run / "folder_photos.py"), str(run / "epoch_2.pth")).model.canonicalizer.save(
        tmp_path / "c"
    )
    (tmp_path / "known.csv").write_text("path,angle,mirror\nspecies_00/000.png,40,1\n")
    config = config_for(tmp_path, model__canonicalizer__pretrained=str(tmp_path / "c"), train_cfg__max_epochs=1)
    config.custom_hooks[0].poses = str(tmp_path / "known.csv")
    poses, before = bootstrap_hook(train(config)).table[:], table_of(run / "epoch_2.pth")
    assert "Fitting" not in log_of(tmp_path)
    assert (poses[0].degrees.item(), poses[0].mirror.item()) == (pytest.approx(40, abs=1e-3), True)
    torch.testing.assert_close(poses.shift, before.shift)


@pytest.mark.parametrize("hooks", [[], [{"type": "mmcanon.FeatureCacheHook"}]])
def test_an_unfitted_scorer_asks_for_the_hook(config_for, tmp_path, hooks):
    config = config_for(tmp_path)
    config.custom_hooks = hooks
    with pytest.raises(InputError, match="BootstrapHook"):
        train(config)


def test_an_untrained_scorer_ends_in_a_warning_with_advice(tmp_path):
    from mmcanon.evaluation import write_specimens

    write_specimens(tmp_path / "data/train", per_class=2, turned_share=1, seed=0, classes=2)
    write_specimens(tmp_path / "data/val", per_class=30, turned_share=1, seed=1, classes=2)
    config = tiny_config(tmp_path / "data", tmp_path, train_cfg__max_epochs=1, optim_wrapper__optimizer__lr=0)
    config.custom_hooks, config.val_dataloader.batch_size = [], 1  # as for validation images of different sizes
    config.val_dataloader.dataset.pipeline[1] = {"type": "RandomChoiceResize", "scales": [(60, 60), (64, 64)]}
    train(config)
    (line,) = (line for line in log_of(tmp_path).splitlines() if "No common pose was found" in line)
    assert "WARNING" in line
    assert "canon/folder_photos" in line
