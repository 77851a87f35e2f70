"""--size, and every other length in pixels that must follow it."""

from typing import Any

from mmengine.config import Config

from mmcanon.errors import InputError
from mmcanon.mm.tasks import task_of

from ._parts import type_name, typed_parts

# The pipeline steps that settle an image's size, and the argument that does it.
_SIZES = {
    "CenterCrop": "crop_size",
    "CrowdCrops": "size",
    "EfficientNetCenterCrop": "crop_size",
    "EfficientNetRandomCrop": "scale",
    "Letterbox": "size",
    "Pad": "size",
    "RandomCrop": "crop_size",
    "RandomHomographyResizedCrop": "scale",
    "RandomMobiusResizedCrop": "scale",
    "RandomResizedCrop": "scale",
    "RandomSquareResize": "size",
    "Resize": "scale",
    "ResizeEdge": "scale",
    "SquareResize": "size",
    **{f"torchvision/{name}": "size" for name in ("CenterCrop", "RandomCrop", "RandomResizedCrop", "Resize")},
}
_MARGINS = ("crop_padding", "least_side", "padding")
_SIGNS_OF_A_SIZE = ("crop_size", "height", "input_size", "scales", "size")
_LEAST_SIZE = 16


def training_size(config: Config) -> int | None:
    """The longer side of the images that the training pipeline gives, if its steps are known."""
    return _last_size(config.get("train_dataloader"))


def set_size(config: Config, size: int) -> None:
    """Lengths keep their proportions: a test image that is resized to 256 and cut to 224 still loses its rim."""
    if size < _LEAST_SIZE:
        raise InputError(f"--size must be {_LEAST_SIZE} pixels or more, not {size}")
    ratio = size / _resizable_size(config)
    steps = typed_parts([config[key] for key in config if key != "model"])
    for step in steps:
        if type_name(step) in _SIZES or type_name(step) == "LoadImage":
            _scale(step, (_SIZES.get(type_name(step), ""), *_MARGINS), ratio)
    _scale(config.model, ("classifier_size",), ratio)
    backbone = config.model.get("backbone") or {}
    _scale(backbone, ("img_size", "image_size"), ratio)
    if type_name(backbone) == "OpenClipTower" and not backbone.get("image_size"):
        backbone["image_size"] = _last_shape(config.train_dataloader)
    if type_name(backbone).startswith("SwinTransformer") and ratio < 1:
        backbone["pad_small_map"] = True  # its last maps may now be smaller than a window


def _resizable_size(config: Config) -> int:
    def refusal(reason: str) -> InputError:
        return InputError(f"--size cannot apply to {config.filename}: {reason}. Set the sizes in the config")

    loaders = {name: config.get(f"{name}_dataloader") for name in ("train", "val", "test")}
    for step in typed_parts([*loaders.values(), config.get("tta_pipeline")]):
        is_step = "pipeline" not in step and not type_name(step).endswith("Sampler")
        if is_step and type_name(step) not in _SIZES and any(key in step for key in _SIGNS_OF_A_SIZE):
            raise refusal(f"mmcanon does not know how to resize its step {type_name(step)}")
    for part in typed_parts([config.model.get("neck"), config.model.get("head")]):
        if "patch_size" in part or "num_patches" in part:
            raise refusal(f"its {type_name(part)} is built for one number of patches")
    if (size := training_size(config)) is None:
        raise refusal("no step of its train pipeline sets a size")
    if not task_of(config.model).trains_on_crops:
        for name in (name for name, loader in loaders.items() if loader and _last_size(loader) is None):
            raise refusal(f"no step of its {name} pipeline sets a size")
    return size


def _last_size(loader: Any) -> int | None:
    shape = _last_shape(loader)
    return max(shape) if isinstance(shape, list | tuple) else shape


def _last_shape(settings: Any) -> Any:
    """Of several views of an image, the first counts."""
    steps = typed_parts(settings)
    if views := [step["transforms"][0] for step in steps if type_name(step) == "MultiView"]:
        steps = typed_parts(views[0]) if _last_shape(views[0]) else steps
    shapes = [step.get(_SIZES[type_name(step)]) for step in steps if type_name(step) in _SIZES]
    return next(filter(None, reversed(shapes)), None)


def _scale(part: dict[str, Any], keys: tuple[str, ...], ratio: float) -> None:
    def scaled(length: int) -> int:
        return max(round(length * ratio), 1) if length > 0 else length  # -1 leaves a side free

    for key in keys:
        if (value := part.get(key)) is not None:
            part[key] = tuple(map(scaled, value)) if isinstance(value, list | tuple) else scaled(value)
