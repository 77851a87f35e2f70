"""Telling apart the pictures and labels of a sample, and refusing those that would be left behind."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import TreeSpec, tree_flatten_with_path
from torchvision import tv_tensors

from mmcanon.errors import InputError
from mmcanon.geometry import Size, Warp

_COORDINATE_KEYS = {
    **dict.fromkeys(("bbox", "bboxes", "box", "boxes", "gt_bboxes", "gt_boxes", "proposals"), "BoundingBoxes"),
    **dict.fromkeys(("gt_keypoints", "gt_points", "keypoints", "landmarks", "points", "polygons"), "KeyPoints"),
    "segmentation": "Mask",
}
_MAP_KEYS = frozenset(("annotation", "gt_seg_map", "label", "labels", "mask", "masks", "seg_map", "segmentation"))
_WHOLE_IMAGE_KEYS = frozenset(("image_id", "img_id", "orig_size", "size"))
_INDEX_MODES = ("P", "1")
_GREY_MODES = ("L", "I", "I;16")


class Sample(NamedTuple):
    """A flattened sample, and the places of each kind of leaf."""

    leaves: list[Any]
    nesting: TreeSpec
    size: Size
    images: list[int]
    label_maps: list[int]  # PIL images that hold classes
    records: list[int]  # where the warp is to be recorded
    targets: list[int]  # what may describe instances or hold a mask


def read_sample(sample: Any) -> Sample:
    paths_and_leaves, nesting = tree_flatten_with_path(sample)
    leaves = [leaf for _, leaf in paths_and_leaves]
    keys = [_innermost_key(path) for path, _ in paths_and_leaves]
    named_maps = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Image.Image) and keys[at] in _MAP_KEYS]
    pictures = _picture_places(leaves, keys, named_maps)
    label_maps = named_maps + _unnamed_maps(leaves, pictures)
    images = [at for at in pictures if at not in label_maps]
    size = image_size(leaves[images[0]])
    for at, leaf in enumerate(leaves):
        if at in images or at in label_maps or isinstance(leaf, tv_tensors.TVTensor):
            _check_canvas(leaf, size)
        else:
            _check_unmarked(leaf, keys[at], size)
            _check_container(leaf, keys[at], size)
    records = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Warp) or (leaf is None and keys[at] == "warp")]
    targets = [at for at, key in enumerate(keys) if at not in images and key not in _WHOLE_IMAGE_KEYS]
    return Sample(leaves, nesting, size, images, label_maps, records, targets)


def is_picture(leaf: Any) -> bool:
    return _is_marked(leaf) or _is_plain(leaf)


def image_size(image: Any) -> Size:
    if isinstance(image, Image.Image):
        return image.height, image.width
    return (image.shape[-2], image.shape[-1]) if isinstance(image, Tensor) else image.shape[:2]


def _innermost_key(path: tuple[Any, ...]) -> Any:
    names = [step.key if hasattr(step, "key") else step.name for step in path if not hasattr(step, "idx")]
    return names[-1] if names else None


def _is_marked(leaf: Any) -> bool:
    return isinstance(leaf, Image.Image | tv_tensors.Image | tv_tensors.Video)


def _is_plain(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | np.ndarray) and not isinstance(leaf, tv_tensors.TVTensor) and leaf.ndim >= 2


def _picture_places(leaves: list[Any], keys: list[Any], named_maps: list[int]) -> list[int]:
    """torchvision's rule: a plain tensor is the image only if it is the first, and nothing is marked as one."""
    marked = [at for at, leaf in enumerate(leaves) if _is_marked(leaf) and at not in named_maps]
    plain = [at for at, leaf in enumerate(leaves) if _is_plain(leaf) and keys[at] not in _COORDINATE_KEYS]
    if not marked and not plain:
        found = ", ".join(type(leaf).__name__ for leaf in leaves) or "nothing"
        raise InputError(f"The sample holds no PIL image, image tensor or array besides its labels; found {found}")
    return marked or [min(plain, key=lambda at: keys[at] in _MAP_KEYS)]


def _unnamed_maps(leaves: list[Any], pictures: list[int]) -> list[int]:
    """Beside a picture, a palette image holds classes. So does a grey one, unless the picture is just as grey."""
    modes = {at: leaves[at].mode if isinstance(leaves[at], Image.Image) else None for at in pictures}
    main = min(pictures, key=lambda at: (modes[at] in _INDEX_MODES, modes[at] in _GREY_MODES))
    return [
        at
        for at, mode in modes.items()
        if at != main and (mode in _INDEX_MODES or (mode in _GREY_MODES and mode != modes[main]))
    ]


def _check_canvas(leaf: Any, size: Size) -> None:
    if is_picture(leaf):
        if image_size(leaf) != size:
            raise InputError(f"The images of a sample must have one size, not {size} and {image_size(leaf)}")
        return
    canvas = leaf.shape[-2:] if isinstance(leaf, tv_tensors.Mask) else getattr(leaf, "canvas_size", size)
    if tuple(canvas) != size:
        raise InputError(f"The {type(leaf).__name__} belongs to an image of size {tuple(canvas)}, not {size}")


def _check_unmarked(leaf: Any, key: Any, size: Size) -> None:
    if _is_plain(leaf) and size in (leaf.shape[:2], leaf.shape[-2:], leaf.shape[-3:-1]):
        raise InputError(
            "A plain tensor or array of the image's size would not move with it: "
            "wrap each picture in tv_tensors.Image, and each mask in tv_tensors.Mask"
        )
    if key == "xmin":  # Pascal VOC's boxes, whose numbers are still text
        raise InputError("The boxes under 'xmin' would not move with the image: give them as tv_tensors.BoundingBoxes")
    if key in _COORDINATE_KEYS and isinstance(leaf, Tensor | np.ndarray | np.number | int | float):
        raise InputError(
            f"The plain numbers under {key!r} would not move with the image, since their format is unknown: "
            f"give them as tv_tensors.{_COORDINATE_KEYS[key]}"
        )


def _check_container(leaf: Any, key: Any, size: Size) -> None:
    """torchvision takes a dataclass, or a dict or list of the user's own class, for one value."""
    contents: Any
    if isinstance(leaf, Mapping):
        contents = dict(leaf)
    elif isinstance(leaf, list | tuple):
        contents = list(leaf)
    elif dataclasses.is_dataclass(leaf) and not isinstance(leaf, Warp):
        contents = {field.name: getattr(leaf, field.name, None) for field in dataclasses.fields(leaf)}
    else:
        return
    for path, hidden in tree_flatten_with_path(contents)[0]:
        if isinstance(hidden, tv_tensors.TVTensor):
            raise InputError(
                f"The {type(hidden).__name__} inside the {type(leaf).__name__} would not move with the image: "
                "use a plain dict, list or tuple"
            )
        _check_unmarked(hidden, _innermost_key(path) or key, size)
