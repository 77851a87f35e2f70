"""--backbone: one of timm's pretrained networks in place of the config's own."""

from typing import Any

import numpy as np
from mmengine.config import Config, ConfigDict

from mmcanon.errors import InputError
from mmcanon.mm.tasks import task_of

from ._parts import type_name, typed_parts
from ._size import training_size
from ._timm import pretrained_config

_POOLING_NECKS = ("", "GeneralizedMeanPooling", "GlobalAveragePooling")
_PROJECTING_NECKS = ("MoCoV2Neck", "NonLinearNeck", "SwAVNeck")
_LINEAR_HEADS = ("LinearClsHead", "MultiLabelLinearClsHead", "StackedLinearClsHead", "VisionTransformerClsHead")
_MOST_RATE_WITHOUT_BATCH_NORM = 1e-4  # the usual rate for fine-tuning a transformer or a ConvNeXt with Adam


def set_backbone(config: Config, name: str, size: int | None = None) -> None:
    """`size` is the `--size` that will be applied next, at which the network is tried."""
    from mmcanon.mm.models import TimmBackbone

    model, known = config.model, pretrained_config(name, "--backbone")
    task = task_of(model)
    if not isinstance(model.get("backbone"), dict):
        raise InputError(f"--backbone cannot apply to {config.filename}: its model has no backbone")
    if "Decay" in str((config.get("optim_wrapper") or {}).get("constructor")):
        raise InputError(f"--backbone cannot apply to {config.filename}: its optimizer decays the rate layer by layer")
    backbone = ConfigDict(type="mmcanon.TimmBackbone", model_name=name.removeprefix("timm/"))
    if (frozen := model.backbone.get("frozen_stages", -1)) >= 0:
        backbone.frozen_stages = frozen
    if model.backbone.get("norm_eval"):
        backbone.norm_eval = True
    if task.backbone_strides:
        backbone.strides = task.backbone_strides
    own_side = model.get("classifier_size") or training_size(config) or known.input_size[-1]
    side = round(own_side * size / (training_size(config) or size)) if size else own_side
    network = TimmBackbone(backbone.model_name, False, strides=backbone.get("strides"), img_size=side)
    if network.needs_size:
        backbone.img_size = own_side
    elif task.needs_feature_map(model):
        backbone.pooled = False
    _fit_the_rest(config, network.widths(side))
    _normalise(config, backbone, known)
    if not network.has_batch_norm:
        _slow_down(config.get("optim_wrapper") or {})
    model.backbone = backbone
    if hooks := config.get("custom_hooks"):  # it would look for the old backbone's file
        config.custom_hooks = [hook for hook in hooks if type_name(hook) != "BackboneCheckHook"]


def _fit_the_rest(config: Config, widths: tuple[int, ...]) -> None:
    """The new backbone pools its own features, in the way that it was trained to."""
    model, task = config.model, task_of(config.model)
    neck, head = model.get("neck"), model.get("head")
    if task.backbone_strides:
        model.in_channels = widths
    elif not isinstance(neck, dict | None):
        raise InputError(f"--backbone cannot fit the several necks of {config.filename}: set model.backbone there")
    elif neck and type_name(neck) in _PROJECTING_NECKS:
        neck.update(in_channels=widths[0], with_avg_pool=False)
    elif type_name(neck) in _POOLING_NECKS and type_name(head) in _LINEAR_HEADS:
        model.neck, model.head.in_channels = None, widths[0]
    elif type_name(neck) in _POOLING_NECKS and task.measures_its_backbone:
        model.neck = None
    else:
        part = type_name(head if type_name(neck) in _POOLING_NECKS else neck) or type_name(model)
        raise InputError(f"--backbone cannot fit the {part} of {config.filename}: set model.backbone there")


def _normalise(config: Config, backbone: ConfigDict, known: Any) -> None:
    steps = config.model.get("data_preprocessor") or config.get("data_preprocessor")
    if steps is None:
        config.data_preprocessor = {}
        steps = config.data_preprocessor
    wanted = {name: [round(255 * value, 4) for value in getattr(known, name)] for name in ("mean", "std")}
    if "canonicalizer" in config.model and steps.get("mean") is not None:  # a pretrained scorer needs the present one
        if not all(np.allclose(steps[name], values) for name, values in wanted.items()):
            backbone.update(input_mean=steps["mean"], input_std=steps["std"])
    else:
        steps.update(wanted)
    loaders = [config.get("train_dataloader"), config.get("test_dataloader")]
    if any(type_name(step).startswith("LoadImage") for step in typed_parts(loaders)):  # files load as BGR
        steps["bgr_to_rgb" if "bgr_to_rgb" in steps else "to_rgb"] = True


def _slow_down(wrapper: dict[str, Any]) -> None:
    optimizer = wrapper.get("optimizer") or {}
    if type_name(optimizer).startswith("Adam") and optimizer.get("lr", 0) > _MOST_RATE_WITHOUT_BATCH_NORM:
        by_part = wrapper["paramwise_cfg"] = wrapper.get("paramwise_cfg") or ConfigDict()
        own = by_part.setdefault("custom_keys", ConfigDict()).setdefault("backbone", ConfigDict())
        own["lr_mult"] = min(own.get("lr_mult", 1), _MOST_RATE_WITHOUT_BATCH_NORM / optimizer["lr"])
