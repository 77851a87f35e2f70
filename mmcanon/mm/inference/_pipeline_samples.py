"""What a config's pipeline makes of its data, ready to draw."""

from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS, init_default_scope
from mmengine.runner import set_random_seed
from torch import nn

from mmcanon.errors import InputError
from mmcanon.reports import Panel

from ._pictures import as_picture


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
