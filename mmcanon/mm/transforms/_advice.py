"""Spotting pipeline steps that work against a canonicalizer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._framing import CircularMask
from ._pose_step import Step

Options = Mapping[str, Any]

# Where a step keeps others: MM's wrappers and policies, MMPretrain's `torchvision/` steps, and random resizes.
_INNER_STEPS = ("transforms", "t", "resize")
_TURNING_WORDS = ("Rotat", "Shear", "Affine", "Transpose", "Perspective")
_TORCHVISION_POLICIES = ("AutoAugment", "RandAugment", "TrivialAugmentWide")


def advice_on(steps: Sequence[Step], predicts_scale: bool = False) -> list[str]:
    """One sentence for each thing in a canonicalizer's pipeline that should change."""
    harms = {
        _turns: "fights the pose prior: it turns or shears images that the prior then calls upright. Remove it.",
        _flips: "fights the pose prior: it flips images upside down. Flip horizontally only.",
        _squashes: "fights the pose prior: it squashes images, which bends their angles. "
        "Use mmcanon.SquareResize or mmcanon.RandomSquareResize.",
    }
    advice = [f"{_name(step)} {harm}" for step in steps for test, harm in harms.items() if _does(test, step)]
    zooming = [step for step in steps if predicts_scale and _does(_zooms, step)]
    advice += [f"{_name(step)} zooms images that the prior then calls the usual size. Do not zoom." for step in zooming]
    masks = [index for index, step in enumerate(steps) if isinstance(step, CircularMask)]
    if not masks:
        return [*advice, "the corners give each pose away. Add mmcanon.CircularMask just before PackInputs."]
    late = [step for step in steps[masks[-1] :] if _does(_moves_the_centre, step)]
    return advice + [f"{_name(step)} moves the CircularMask off centre. Put the mask last." for step in late]


def _turns(name: str, options: Options) -> bool:
    if name == "RandomSquareResize":
        return options["degrees"] != 0
    if name in _TORCHVISION_POLICIES:
        return "transforms" not in options  # MMPretrain's namesakes list their steps
    return any(word in name for word in _TURNING_WORDS)


def _flips(name: str, options: Options) -> bool:
    if name == "RandomFlip":
        return not {"vertical", "diagonal"}.isdisjoint(np.ravel(options.get("direction", ())))
    return "VerticalFlip" in name


def _squashes(name: str, options: Options) -> bool:
    if name == "Resize":  # MMCV's has keep_ratio, and torchvision's keeps the ratio if given one side
        return not options.get("keep_ratio", np.size(options.get("size", 1)) == 1)
    if "RandomResizedCrop" in name or name == "EfficientNetRandomCrop":
        return tuple(options.get("aspect_ratio_range", options.get("ratio", ()))) != (1, 1)
    return False


def _zooms(name: str, options: Options) -> bool:
    return "RandomResizedCrop" in name or (name == "RandomSquareResize" and options["zoom"] != (1, 1))


def _moves_the_centre(name: str, options: Options) -> bool:
    return any(word in name for word in ("Crop", "Translate", "RandomSquareResize")) or name.endswith("Pad")


def _does(test: Callable[[str, Options], bool], step: Step) -> bool:
    return any(test(name, options) for name, options in _parts(step))


def _parts(step: Any) -> Iterator[tuple[str, Options]]:
    """The class name and the options of a step, and of every step inside it. Albumentations' are still configs."""
    if isinstance(step, list | tuple):
        inner = step
    else:
        options = step if isinstance(step, Mapping) else getattr(step, "__dict__", {})
        yield str(options.get("type", type(step).__name__)), options
        inner = [options[key] for key in _INNER_STEPS if key in options]
    for part in inner:
        yield from _parts(part)


def _name(step: Step) -> str:
    return type(getattr(step, "t", step)).__name__
