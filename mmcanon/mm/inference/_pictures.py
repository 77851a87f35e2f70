"""Showing what a pipeline packed."""

from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS, init_default_scope
from mmengine.runner import set_random_seed
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.reports import Panel


def as_picture(inputs: Tensor, model: nn.Module) -> np.ndarray:
    """One packed (channels, h, w) image as (h, w, 3) RGB bytes."""
    image = inputs.detach().cpu().float()
    if image.min() < 0 or image.max() <= 1 or image.max() > 255:  # not bytes, so stretch it
        image = (image - image.min()) / (image.max() - image.min()).clamp(min=1e-6) * 255
    if len(image) != 3:
        image = image[:1].expand(3, -1, -1)
    elif getattr(getattr(model, "data_preprocessor", None), "to_rgb", False):
        image = image.flip(0)
    return image.permute(1, 2, 0).round().byte().numpy()


def caption(pose: Pose) -> str:
    """A single pose in a few characters."""
    scale = pose.scale.item()
    extras = ("" if scale == 1 else f" x{scale:.2f}") + (" mirrored" if pose.mirror else "")
    return f"{round(pose.degrees.item()):+}°{extras}"


def pipeline_samples(config: Config, split: str, count: int, seed: int) -> list[Panel]:
    """A panel for each view of `count` random samples. A smaller data set is drawn from again."""
    loader = config.get(f"{split}_dataloader")
    if not loader:
        raise InputError(f"{config.filename} has no {split}_dataloader")
    init_default_scope(config.get("default_scope", "mmpretrain"))
    dataset = DATASETS.build(loader["dataset"])
    if len(dataset) == 0:
        raise InputError(f"The {split} data of {config.filename} is empty")
    set_random_seed(seed)
    picks = np.resize(np.random.permutation(len(dataset)), count).tolist()
    return [panel for index in picks for panel in _panels(dataset[index], dataset.metainfo.get("classes") or ())]


def _panels(packed: dict[str, Any], classes: tuple[str, ...]) -> list[Panel]:
    if "inputs" not in packed:
        raise InputError("The pipeline must end with a step that packs its sample, such as PackInputs")
    sample, inputs = packed["data_samples"], packed["inputs"]
    if isinstance(sample, list):  # crops, each with its own labels
        crops = ({"inputs": crop, "data_samples": own} for crop, own in zip(inputs, sample, strict=True))
        return [panel for crop in crops for panel in _panels(crop, classes)]
    labels = np.ravel(sample.get("gt_label", [])).tolist()
    caption = ", ".join(classes[label] if 0 <= label < len(classes) else str(label) for label in labels)
    points, instances = sample.get("gt_points"), sample.get("gt_instances")
    boxes = None if instances is None else instances.get("bboxes")
    return [
        Panel(
            as_picture(view, nn.Identity())[..., ::-1],  # pipelines carry BGR
            caption,
            None if points is None else np.asarray(points),
            None if boxes is None else np.asarray(getattr(boxes, "tensor", boxes)) - 0.5,
        )
        for view in (inputs if isinstance(inputs, list) else [inputs])
    ]
