"""Taking a model's output back onto the original images, whatever containers it comes in."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert, clip_boxes_to_image

from mmcanon.errors import InputError

from ._turn import Turn

_STRIDES = (1, 2, 4, 8, 14, 16, 32)
_NAMES_OF_SEQUENCES = ("hidden_state", "logits")


def unwarp_output(output: Any, turn: Turn, name: str = "") -> Any:
    """Detections and maps move. Scores, and all else that has no place in the image, stay as they are."""
    if _has_an_item_an_image(output):
        return [_unwarp_detections(item, turn.row(row)) for row, item in enumerate(output)]
    if isinstance(output, Mapping):
        return _like(output, [unwarp_output(part, turn, str(key)) for key, part in output.items()])
    if isinstance(output, tuple | list):
        return _like(output, [unwarp_output(part, turn, name) for part in output])
    if not isinstance(output, Tensor) or name.endswith("attentions"):
        return output
    if name == "pred_boxes":
        return _relative_boxes_back(output, turn)
    if not _is_map(output, turn.upright_size, name):
        return output
    return turn.maps_back(output) if output.ndim == 4 else turn.maps_back(output[:, None])[:, 0]


def unwarp_item(item: Any, turn: Turn) -> Any:
    """One image's part of the output, from a model that takes a list of images."""
    return unwarp_output(item[None], turn)[0] if isinstance(item, Tensor) else _unwarp_detections(item, turn)


def _unwarp_detections(found: Any, turn: Turn) -> Any:
    """What a torchvision detector found in one image."""
    if not isinstance(found, Mapping) or not isinstance(found.get("boxes"), Tensor):
        return found
    moved = {"boxes": clip_boxes_to_image(turn.boxes_back(found["boxes"][None])[0], turn.size)}
    if "keypoints" in found:
        points = found["keypoints"]
        xy = turn.points_back(points[..., :2].flatten(0, -2)[None]).reshape(*points.shape[:-1], 2)
        moved["keypoints"] = torch.cat([xy, points[..., 2:]], dim=-1)
    if "masks" in found:
        masks = found["masks"]
        planes = turn.maps_back(masks.flatten(0, -3)[None]) if len(masks) else masks
        moved["masks"] = planes.reshape(*masks.shape[:-2], *turn.size)
    return _like(found, [moved.get(key, part) for key, part in found.items()])


def gather_outputs(outputs: Sequence[Any], rows: Tensor) -> Any:
    """Put the outputs of several calls end to end, and keep these rows."""
    first = outputs[0]
    if _has_an_item_an_image(first):
        items = [item for output in outputs for item in output]
        return [items[row] for row in rows.tolist()]
    if isinstance(first, Mapping):
        return _like(first, [gather_outputs([output[key] for output in outputs], rows) for key in first])
    if isinstance(first, tuple | list):
        return _like(first, [gather_outputs(parts, rows) for parts in zip(*outputs, strict=True)])
    if not isinstance(first, Tensor):
        return first
    if first.ndim == 0 or any(output.shape[1:] != first.shape[1:] for output in outputs):
        raise InputError("The model's outputs for differently turned images do not stack: pass one image at a time")
    return torch.cat(list(outputs))[rows]


def class_scores(output: Any) -> Tensor:
    scores = output.get("logits") if isinstance(output, Mapping) else output
    if not isinstance(scores, Tensor) or scores.ndim != 2:
        raise InputError("model_vote needs a classifier, whose output is (batch, classes) logits")
    return scores


def _has_an_item_an_image(output: Any) -> bool:
    return isinstance(output, list) and not any(isinstance(item, Tensor | tuple | list) for item in output)


def _is_map(tensor: Tensor, size: tuple[int, int], name: str) -> bool:
    """Whether it has the image's proportions. Sequences have three dimensions too, so these must fit a usual stride."""
    if tensor.ndim not in (3, 4):
        return False
    shape, (height, width) = tuple(tensor.shape[-2:]), size
    if any(shape == (height // patch * patch, width // patch * patch) for patch in _STRIDES):
        return True
    if tensor.ndim == 4:
        return abs(shape[0] * width - shape[1] * height) < max(size)
    rounded_down = [(height // stride, width // stride) for stride in _STRIDES]
    rounded_up = [(-(-height // stride), -(-width // stride)) for stride in _STRIDES]
    return shape in rounded_down + rounded_up and not any(word in name for word in _NAMES_OF_SEQUENCES)


def _relative_boxes_back(boxes: Tensor, turn: Turn) -> Tensor:
    """DETR's: centres and sizes, as shares of the frame."""
    upright, original = (boxes.new_tensor(size[::-1] * 2) for size in (turn.upright_size, turn.size))
    corners = turn.boxes_back(box_convert(boxes * upright, "cxcywh", "xyxy"))
    return box_convert(corners, "xyxy", "cxcywh") / original


def _like(container: Any, parts: list[Any]) -> Any:
    if isinstance(container, Mapping):
        named = dict(zip(container, parts, strict=True))
        kind: Any = type(container)
        return kind(**named) if is_dataclass(container) else kind(named)
    return container._make(parts) if hasattr(container, "_make") else type(container)(parts)
