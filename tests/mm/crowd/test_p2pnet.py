import math
from unittest.mock import ANY

import pytest
import torch
from mmengine.registry import MODELS, init_default_scope
from mmengine.structures import BaseDataElement
from mmpretrain.models import VGG

from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.config._loading import shipped_names
from mmcanon.mm.crowd.models import P2PNet, UnpooledVGG
from mmcanon.mm.crowd.models._head import Proposals
from mmcanon.mm.crowd.models._loss import MatchingLoss, heatmap_loss

STAGES = {"num_stages": 3, "strides": (1, 2, 2), "dilations": (1, 1, 1), "out_indices": (1, 2)}
BACKBONE = {"type": "mmpretrain.ResNet", "depth": 18, "stem_channels": 4, "base_channels": 4, **STAGES}


def tiny(**options):
    return P2PNet(**{"backbone": BACKBONE, "in_channels": (8, 16), "channels": 8, **options}).eval()


def predict(model, image, **metainfo):
    with torch.no_grad():
        return model.test_step({"inputs": [image], "data_samples": [BaseDataElement(metainfo=metainfo)]})[0]


def test_four_anchors_stand_two_pixels_from_each_cell_centre_and_none_in_the_padding():
    proposals = tiny(offset_scale=0)(torch.zeros(1, 3, 8, 18))
    assert proposals.points[0].tolist() == [[[x, y] for x in (1.5, 5.5, 9.5, 13.5, 17.5)] for y in (1.5, 5.5)]
    torch.testing.assert_close(proposals.logits.sigmoid(), torch.full((1, 2, 5), 0.01), atol=1e-3, rtol=0)


def test_the_loss_worked_by_hand():
    """The second proposal is 3 px farther from the head, which costs 0.15, but is 0.3 likelier."""
    logits = torch.tensor([0.5, 0.8, 0.1]).logit().view(1, 1, 3)
    points = torch.tensor([[1.0, 0], [4, 0], [40, 0]]).view(1, 1, 3, 2)
    losses = MatchingLoss(0.05, 0.5, 2e-4)(Proposals(logits, points), [torch.zeros(1, 2)])
    assert losses["loss_cls"].item() == pytest.approx(-(math.log(0.8) + math.log(0.5 * 0.9) / 2) / 2)
    assert losses["loss_point"].item() == pytest.approx(2e-4 * 16)


@pytest.mark.parametrize("heads", [0, 3, 100])  # 64 anchors
@pytest.mark.parametrize("half", [False, True])
def test_every_parameter_gets_a_finite_gradient(heads, half):
    model = tiny(heatmap_weight=1).train()
    samples = [BaseDataElement(gt_points=torch.rand(heads, 2) * 32) for _ in range(2)]
    with torch.autocast("cpu", torch.bfloat16, enabled=half):
        losses = model(torch.randn(2, 3, 32, 32), samples, mode="loss")
    sum(losses.values()).backward()
    assert {loss.dtype for loss in losses.values()} == {torch.float32}
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert model.head.offset[0].weight.grad.any() == (heads > 0)


def test_the_heatmaps_target_is_a_gaussian_around_the_nearest_head():
    heat = torch.zeros(2, 2, 3, requires_grad=True)  # anchors at x = 1.5, 5.5, 9.5 and y = 1.5, 5.5
    heatmap_loss(heat, [torch.tensor([[9.5, 1.5], [9.5, 1.5], [1.5, 5.5]]), torch.zeros(0, 2)], spread=4).backward()
    targets, near = 0.5 - heat.grad * heat.numel(), math.exp(-0.5)
    torch.testing.assert_close(targets[0], torch.tensor([[near, near, 1], [1, near, near]]))
    torch.testing.assert_close(targets[1], torch.zeros(2, 3))


def test_the_heatmap_adds_a_loss_and_no_weights():
    plain, helped = tiny(), tiny(heatmap_weight=2)
    helped.load_state_dict(plain.state_dict())
    batch = torch.randn(1, 3, 20, 36), [BaseDataElement(gt_points=torch.tensor([[9.0, 12]]))]
    losses = helped(*batch, mode="loss")
    assert losses.pop("loss_heatmap") > 0
    assert losses == plain(*batch, mode="loss")


def test_tiles_change_nothing_and_bound_what_the_backbone_sees():
    model, image = tiny(prior=0.5, threshold=0.01), torch.randint(0, 256, (3, 150, 701), dtype=torch.uint8)
    for branch in (model.head.score, model.head.offset):
        torch.nn.init.normal_(branch[-2].weight, std=0.1)
    whole, widths = predict(model, image), []
    model.tile_size = 96
    model.backbone.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[-1]))
    tiled = predict(model, image)
    assert (len(widths), max(widths)) == (16, 96 + 2 * 192)
    assert len(tiled.pred_points) == len(whole.pred_points) == 38 * 176
    for ours, theirs in zip(*([*sample.pred_points.T, sample.pred_scores] for sample in (tiled, whole)), strict=True):
        torch.testing.assert_close(ours.sort().values, theirs.sort().values, atol=1e-3, rtol=0)


def test_points_come_back_in_the_pixels_of_the_file():
    sample = predict(tiny(prior=0.9, offset_scale=0), torch.zeros(3, 4, 5), scale_factor=(0.5, 0.25))
    assert sample.pred_points.tolist() == [[3.5, 7.5], [9, 7.5]]  # the second would lie outside


def test_vgg_features_come_before_the_pooling():
    stock, ours = VGG(11, out_indices=(3, 4)), UnpooledVGG(11)
    ours.load_state_dict(stock.state_dict())
    image = torch.randn(1, 3, 32, 32)
    for before, after in zip(ours(image), stock(image), strict=True):
        assert torch.equal(torch.max_pool2d(before, 2), after)


def test_a_backbone_of_other_strides_is_refused():
    with pytest.raises(InputError, match=r"backbone gives \[\(4, 4.0\), \(8, 8.0\)\]"):
        tiny(backbone={**BACKBONE, "out_indices": (0, 1)})(torch.zeros(1, 3, 32, 32))


@pytest.mark.parametrize(
    "options", [{"threshold": 1}, {"tile_size": 100}, {"in_channels": (8,)}, {"heatmap_spread": 0}]
)
def test_bad_options_are_refused_at_construction(options):
    with pytest.raises(InputError, match=next(iter(options))):
        tiny(**options)


@pytest.mark.parametrize("name", ["vgg16_shtech_a", "resnet50_ucf_cc_50", "resnet18_shtech_b_fast"])
def test_the_shipped_models_run(name):
    init_default_scope("mmpretrain")
    model = MODELS.build(load_config(f"crowd/p2pnet_{name}").model)
    assert model(torch.zeros(1, 3, 32, 32)).points.shape == (1, 8, 8, 2)


@pytest.mark.parametrize("name", [name for name in shipped_names() if name.startswith("crowd/")])
def test_each_config_distorts_as_its_name_says_and_never_validates_on_its_test_set(name):
    config = load_config(name)
    distortion = config.train_dataloader.dataset.pipeline[2]
    assert distortion.type == "mmcanon.CrowdMobius"
    assert distortion.prob == (0.1 if name.endswith(("_mpd", "_autocrowd")) else 0)
    assert distortion.get("auto_crowd", False) == name.endswith("_autocrowd")
    assert config.val_dataloader.dataset == {**config.train_dataloader.dataset, "split": "val", "pipeline": ANY}
    assert config.val_dataloader.dataset != config.test_dataloader.dataset
