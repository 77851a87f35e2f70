import numpy as np
import pytest
import torch
from mmpretrain import ImageClassificationInferencer
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample

from mmcanon.errors import InputError
from mmcanon.evaluation import write_specimens
from mmcanon.geometry import Pose
from mmcanon.mm.engine import build_runner
from tests.support import arc, log_of, specimen_batch, tiny_config, train

NECK = {"type": "mmcanon.CanonicalizerNeck", "scorer": {"type": "mmcanon.PolarScorer", "width": 4}}
STOCK = {
    "type": "ImageClassifier",
    "backbone": {"type": "ResNet", "depth": 18, "stem_channels": 4, "base_channels": 4},
    "neck": {"type": "GlobalAveragePooling"},
    "head": {"type": "LinearClsHead", "num_classes": 3, "in_channels": 32},
}
TINY_VIT = {"embed_dims": 16, "num_layers": 1, "num_heads": 2, "feedforward_channels": 16}


def canon(**changes):
    return MODELS.build({**STOCK, "type": "mmcanon.CanonClassifier", "canonicalizer": NECK, **changes})


def labelled(count):
    return [DataSample().set_gt_label(index % 3) for index in range(count)]


def test_the_objective_is_nll_plus_lambda_times_the_prior():
    model, images = canon(canonicalizer={**NECK, "prior_weight": 2.5}).eval(), specimen_batch([0, 70, 200])
    total, _ = model.parse_losses(model(images, labelled(3), mode="loss"))
    nll = torch.nn.functional.cross_entropy(model(images), torch.arange(3))
    prior = -model.canonicalizer.scorer(images).log_softmax(dim=1)[:, 0].mean()
    torch.testing.assert_close(total, nll + 2.5 * prior)


@pytest.mark.parametrize(
    "scorer", [NECK["scorer"], *({"type": f"mmcanon.{name}ResNet", "width": 2} for name in ("Group", "Steerable"))]
)
def test_the_class_loss_alone_trains_the_scorer(scorer):
    model = canon(canonicalizer={**NECK, "scorer": scorer})
    model(specimen_batch([0, 70, 200]), labelled(3), mode="loss")["loss_cls"].backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.canonicalizer.parameters())


@pytest.mark.parametrize(
    "head",
    [
        STOCK["head"],
        {**STOCK["head"], "loss": {"type": "LabelSmoothLoss", "label_smooth_val": 0.1}},
        {**STOCK["head"], "type": "MultiLabelLinearClsHead"},
    ],
)
def test_each_samples_loss_is_what_it_would_be_alone(head):
    model, images, samples = canon(head=head).eval(), specimen_batch([0, 70, 200]), labelled(3)
    alone = [model.parse_losses(model.loss(images[[row]], [samples[row]]))[0] for row in range(3)]
    torch.testing.assert_close(model.sample_losses(images, samples)[1], torch.stack(alone))


@pytest.mark.parametrize(
    ("backbone", "neck", "channels"),
    [
        ({"type": "VisionTransformer", "img_size": 64, "arch": TINY_VIT}, None, 16),
        ({"type": "TIMMBackbone", "model_name": "resnet10t"}, STOCK["neck"], 512),
    ],
)
def test_any_backbone_gives_one_answer_at_all_quarter_turns(backbone, neck, channels):
    model = canon(backbone=backbone, neck=neck, head={**STOCK["head"], "in_channels": channels}).eval()
    images = specimen_batch([20, 140])
    torch.testing.assert_close(model(images.rot90(1, (2, 3))), model(images), atol=1e-3, rtol=0)


def test_the_fill_is_the_pipelines_black():
    model = canon(data_preprocessor={"mean": [100, 110, 120], "std": [50, 60, 70], "to_rgb": True})
    black = model.data_preprocessor({"inputs": torch.zeros(1, 3, 32, 32, dtype=torch.uint8)})["inputs"]
    torch.testing.assert_close(model.canonicalizer.undo(black, Pose.from_degrees([45.0])), black)


def test_a_stock_checkpoint_loads_and_predicts_the_same_when_bypassed():
    stock, model, images = MODELS.build(STOCK).eval(), canon().eval(), specimen_batch([20, 140])
    assert not model.load_state_dict(stock.state_dict(), strict=False).unexpected_keys
    with model.bypassed():
        assert torch.equal(model(images), stock(images))
    assert not torch.equal(model(images), stock(images))


def test_the_inferencer_gives_pose_and_confidence(trained, specimens):
    inferencer = ImageClassificationInferencer(str(trained / "tiny_specimens_boot.py"), str(trained / "epoch_2.pth"))
    assert inferencer(str(specimens / "val/species_00/000.png"))[0]["pred_class"].startswith("species_")
    image = np.random.default_rng(0).integers(0, 256, (80, 100, 3), dtype=np.uint8)
    upright, turned = inferencer([image, np.rot90(image).copy()], return_datasamples=True)
    assert arc(turned.pred_pose, Pose.from_degrees(90) @ upright.pred_pose) < 0.1
    assert turned.pose_confidence == pytest.approx(upright.pose_confidence, abs=1e-3)
    assert upright.pose_confidence < 0.99  # after two epochs


@pytest.mark.parametrize(
    "misplace",
    [lambda: MODELS.build({**STOCK, "neck": NECK})(torch.zeros(2, 3, 32, 32)), lambda: canon(neck=NECK)],
    ids=["stock classifier", "ours"],
)
def test_the_neck_in_neck_shows_the_right_form(misplace):
    with pytest.raises(InputError, match=r"type='mmcanon.CanonClassifier', canonicalizer=dict"):
        misplace()


def test_mixup_is_refused_with_the_prior_and_allowed_without():
    mixing = {"augments": [{"type": "Mixup", "alpha": 0.8}, {"type": "CutMix", "alpha": 1.0}]}
    with pytest.raises(InputError, match=r"Mixup and CutMix .* model.train_cfg=None"):
        canon(train_cfg=mixing)
    assert canon(train_cfg=mixing, canonicalizer={**NECK, "prior_weight": 0}).data_preprocessor.batch_augments


def test_validation_logs_bypassed_accuracy_without_a_false_alarm(specimens, tmp_path):
    runner = train(tiny_config(specimens, tmp_path, default_hooks__bypass__tolerance=100, train_cfg__max_epochs=1))
    assert "bypassed/accuracy/top1: " in log_of(tmp_path)
    assert "hurts" not in log_of(tmp_path)
    metrics = runner.val()
    with runner.model.bypassed():
        assert runner.val()["accuracy/top1"] == metrics["bypassed/accuracy/top1"]


def test_validation_warns_when_the_canonicalizer_hurts(tmp_path):
    """A classifier that has only seen upright images, behind a canonicalizer that was never trained."""
    write_specimens(tmp_path / "data", per_class=20, turned_share=0, seed=0, classes=4)
    options = {"train_cfg__max_epochs": 12, "train_dataloader__batch_size": 8}
    train(tiny_config(tmp_path / "data", tmp_path / "plain", "canon/tiny_specimens_vanilla", **options))
    config = tiny_config(tmp_path / "data", tmp_path / "canon")
    plain = torch.load(tmp_path / "plain/epoch_12.pth")["state_dict"]
    torch.save(build_runner(config).model.state_dict() | plain, tmp_path / "both.pth")
    config.load_from = str(tmp_path / "both.pth")
    metrics = build_runner(config).val()
    assert metrics["bypassed/accuracy/top1"] > metrics["accuracy/top1"] + 1
    assert "The canonicalizer hurts" in log_of(tmp_path / "canon")
    config.update(work_dir=str(tmp_path / "ranked"))
    config.val_evaluator = {"type": "AveragePrecision"}
    build_runner(config).val()
    assert "hurts after epoch 0: multi-label/mAP" in log_of(tmp_path / "ranked")
