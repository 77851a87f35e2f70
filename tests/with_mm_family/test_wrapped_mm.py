"""Wrapped MMDetection and MMSegmentation models answer in the frame of the photo before its pipeline resized it."""

import pytest
import torch
from mmengine import ConfigDict, DefaultScope
from mmengine.hub import get_config
from mmengine.registry import MODELS
from mmengine.structures import InstanceData

import mmcanon.mm  # noqa: F401  (it lets MMPretrain load beside Transformers 5)
from mmcanon.canon import Canonicalized
from mmcanon.errors import InputError
from tests.landmark_models import red_is_up, spotted, turned, turned_boxes

mmdet = pytest.importorskip("mmdet.structures")
mmseg = pytest.importorskip("mmseg.structures")

RESNET = {"type": "ResNet", "depth": 18, "stem_channels": 4, "base_channels": 4}


def built(scope, settings):
    with DefaultScope.overwrite_default_scope(scope):
        model = MODELS.build(ConfigDict(settings)).eval()
    return model, Canonicalized(model, red_is_up(turns=4))


def packed(photo, kind, **metainfo):
    """As if the pipeline had halved the photo."""
    height, width = photo.shape[1:]
    shapes = {"img_shape": (height, width), "ori_shape": (2 * height, 2 * width), "scale_factor": (0.5, 0.5)}
    return {"inputs": [(255 * photo.flip(0)).byte()], "data_samples": [kind(metainfo=shapes | metainfo)]}


@torch.no_grad()
def test_a_detector():
    settings = get_config("mmdet::detr/detr_r18_8xb2-500e_coco.py").model
    settings.backbone, settings.neck.in_channels = RESNET | {"out_indices": (3,)}, [32]
    settings.encoder.num_layers = settings.decoder.num_layers = 1
    model, robust = built("mmdet", settings)
    (upright,), data = (
        model.test_step(packed(spotted(), mmdet.DetDataSample)),
        packed(turned(spotted(), 90), mmdet.DetDataSample),
    )
    data["data_samples"][0].gt_instances = InstanceData(bboxes=torch.tensor([[1.0, 2, 3, 4]]))
    (found,) = robust.test_step(data)
    assert torch.equal(found.pred_instances.bboxes, turned_boxes(upright.pred_instances.bboxes, 192))
    assert torch.equal(found.pred_instances.scores, upright.pred_instances.scores)
    assert (found.ori_shape, found.gt_instances.bboxes.tolist()) == ((192, 128), [[1, 2, 3, 4]])
    with pytest.raises(InputError, match="padded"):
        robust.test_step(packed(spotted(), mmdet.DetDataSample, ori_shape=(100, 192)))
    with pytest.raises(InputError, match="targets in gt_instances"):
        robust(**model.data_preprocessor(data), mode="loss")


@torch.no_grad()
def test_a_segmenter():
    steps = {"type": "SegDataPreProcessor", "mean": [120] * 3, "std": [60] * 3, "bgr_to_rgb": True}
    head = {"type": "FCNHead", "in_channels": 4, "in_index": 0, "channels": 4, "num_classes": 5}
    parts = {"data_preprocessor": steps, "backbone": RESNET, "decode_head": head, "test_cfg": {"mode": "whole"}}
    model, robust = built("mmseg", {"type": "EncoderDecoder", **parts})
    level, sideways = (packed(photo, mmseg.SegDataSample) for photo in (spotted(), turned(spotted(), 90)))
    (upright,), (found,) = model.test_step(level), robust.test_step(sideways)
    assert torch.equal(found.seg_logits.data, turned(upright.seg_logits.data, 90))
    assert torch.equal(found.pred_sem_seg.data, turned(upright.pred_sem_seg.data, 90))
    images = model.data_preprocessor(level)["inputs"]
    torch.testing.assert_close(robust(turned(images, 90)), turned(model(images), 90))
