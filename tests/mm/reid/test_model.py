import json
import math
import sys

import open_clip
import pytest
import torch
from mmengine.registry import MODELS, DefaultScope
from mmpretrain.structures import DataSample
from open_clip.transformer import QuickGELU
from safetensors.torch import save_file
from torch import nn

from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.reid import ClipReIdent, OpenClipTower


def labelled(*identities):
    return [DataSample().set_gt_label(identity) for identity in identities]


def build(config):
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        return MODELS.build(config)


def test_the_loss_is_open_clips_and_smoothing_is_as_worked_by_hand():
    features, samples = torch.randn(6, 5), labelled(4, 4, 9, 9, 1, 1)
    unit = nn.functional.normalize(features)
    expected = open_clip.ClipLoss()(unit[0::2], unit[1::2], 1 / 0.07)
    torch.testing.assert_close(
        ClipReIdent(nn.Identity(), label_smoothing=0)(features, samples, "loss")["loss"], expected
    )
    # Two pairs at right angles: logits of 2 and 0, against targets of 0.95 and 0.05.
    losses = ClipReIdent(nn.Identity(), temperature=0.5)(torch.eye(2)[[0, 0, 1, 1]], samples[:4], "loss")
    assert losses["loss"].item() == pytest.approx(math.log(math.e**2 + 1) - 0.95 * 2)


def test_the_loss_keeps_full_precision_and_the_temperature_learns_at_its_limit():
    model, features, samples = ClipReIdent(nn.Identity()), torch.randn(4, 5), labelled(0, 0, 1, 1)
    nn.init.constant_(model.logit_scale, 9)
    with torch.autocast("cpu"):
        losses = model(features, samples, "loss")
    assert losses["loss"] == model(features, samples, "loss")["loss"]
    assert losses["temperature"].item() == pytest.approx(0.01)
    losses["loss"].backward()
    assert model.logit_scale.grad != 0


def test_batches_that_are_not_pairs_are_refused():
    with pytest.raises(InputError, match="PairBatchSampler"):
        ClipReIdent(nn.Identity())(torch.randn(4, 5), labelled(0, 1, 0, 1), "loss")


def timm(name, **options):
    return {"type": "TIMMBackbone", "model_name": name, **options}


_VIT = {"embed_dims": 12, "num_layers": 1, "num_heads": 2, "feedforward_channels": 8}
_SWIN = {"img_size": 32, "embed_dim": 6, "depths": (1, 1), "num_heads": (1, 1), "window_size": 4}


@pytest.mark.parametrize(
    "backbone",
    [
        {"type": "ResNet", "depth": 18, "stem_channels": 3, "base_channels": 3, "out_indices": (0, 2)},
        {"type": "VisionTransformer", "arch": _VIT, "img_size": 32},
        timm("vit_tiny_patch16_224", img_size=32, embed_dim=12, depth=1),
        timm("swin_tiny_patch4_window7_224", **_SWIN),
        timm("swin_tiny_patch4_window7_224", features_only=True, out_indices=(1,), **_SWIN),
    ],
)
def test_every_kind_of_backbone_gives_one_unit_vector_of_its_channels(backbone):
    embeddings = build({"type": "mmcanon.ClipReIdent", "backbone": backbone})(torch.randn(2, 3, 32, 32))
    assert embeddings.shape == (2, 12)
    torch.testing.assert_close(embeddings.norm(dim=1), torch.ones(2))


@pytest.fixture(scope="module")
def tiny_clip(tmp_path_factory):
    """A whole OpenCLIP model called `tiny-clip`, and the file of its weights."""
    folder = tmp_path_factory.mktemp("clip")
    config = {
        "embed_dim": 6,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 28, "patch_size": 14, "layers": 1, "width": 16, "head_width": 8},
        "text_cfg": {"context_length": 4, "vocab_size": 9, "width": 8, "heads": 1, "layers": 1},
    }
    (folder / "tiny-clip.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder)
    clip = open_clip.create_model("tiny-clip")
    save_file(clip.state_dict(), folder / "weights.safetensors")
    return clip, str(folder / "weights.safetensors")


@pytest.mark.parametrize("projection", [True, False])
def test_a_tower_computes_what_open_clip_does_and_trains_all_its_weights(tiny_clip, projection):
    (clip, weights), images = tiny_clip, torch.randn(4, 3, 28, 28)
    model = ClipReIdent(OpenClipTower("tiny-clip", weights, projection, grad_checkpointing=True))
    model.init_weights()
    (features,) = model.backbone(images)
    torch.testing.assert_close(features if projection else features @ clip.visual.proj, clip.encode_image(images))
    model(images, labelled(0, 0, 1, 1), "loss")["loss"].backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []  # or DDP would fail


def test_a_tower_takes_its_weights_at_another_size(tiny_clip):
    clip, weights = tiny_clip
    tower = OpenClipTower("tiny-clip", weights, image_size=(56, 28))
    tower.init_weights()
    assert tower(torch.randn(2, 3, 56, 28))[0].shape == (2, 6)
    assert torch.equal(tower.visual.conv1.weight, clip.visual.conv1.weight)


def test_mistakes_about_a_tower_are_named(tiny_clip, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="did you mean ViT-L-14"):
        OpenClipTower("ViT-L14")
    with torch.device("meta"), pytest.raises(InputError, match="no separate projection"):
        OpenClipTower("RN50", projection=False)
    with pytest.raises(InputError, match="neither a file nor a tag"):
        OpenClipTower("tiny-clip", "openai").init_weights()
    for name in ("broken.safetensors", "broken.pt"):
        (tmp_path / name).write_bytes(b"not weights")
        with pytest.raises(InputError, match="Cannot load"):
            OpenClipTower("tiny-clip", str(tmp_path / name)).init_weights()
    monkeypatch.setitem(sys.modules, "open_clip", None)
    with pytest.raises(InputError, match="pip install open_clip_torch"):
        OpenClipTower("tiny-clip")


def activations(tower):
    return {type(module) for module in tower.modules() if isinstance(module, nn.GELU | QuickGELU)}


def test_openais_weights_bring_quick_gelu_with_them():
    with torch.device("meta"):
        assert activations(OpenClipTower("ViT-B/32", "openai")) == {QuickGELU}
        assert activations(OpenClipTower("ViT-B-32", "laion2b_s34b_b79k")) == {nn.GELU}


@pytest.mark.parametrize(
    ("name", "width", "magnitude"), [("vit_l14", 1024, (0.2, 0.6)), ("resnet50x16", 768, (0.4, 0.6))]
)
def test_the_papers_configs_build_openais_towers(name, width, magnitude):
    plain, config = (load_config(f"reid/{name}_deepsportradar{suffix}") for suffix in ("", "_mpd"))
    step = config.train_dataloader.dataset.pipeline.pop(1)
    assert step == {"type": "mmcanon.RandomMobius", "prob": 0.1, "magnitude": magnitude}
    assert config.to_dict() == plain.to_dict()
    assert open_clip.get_pretrained_cfg(config.model.backbone.model_name, config.model.backbone.pretrained)
    assert config.data_preprocessor.mean == pytest.approx([255 * v for v in open_clip.OPENAI_DATASET_MEAN], abs=1e-3)
    assert config.data_preprocessor.std == pytest.approx([255 * v for v in open_clip.OPENAI_DATASET_STD], abs=1e-3)
    (size,) = {config[f"{part}_dataloader"].dataset.pipeline[1].size for part in ("train", "val", "test")}
    with torch.device("meta"):
        model = build(config.model)
        assert model(torch.empty(2, 3, size, size)).shape == (2, width)
    if name == "vit_l14":
        assert (size, model.backbone.visual.conv1.kernel_size) == (224, (14, 14))
        assert activations(model) == {QuickGELU}
