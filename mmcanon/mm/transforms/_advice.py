"""Spotting pipeline steps that work against a canonicalizer."""

import re
from collections.abc import Sequence

from ._circular_mask import CircularMask
from ._pose_step import Step

# Matched against a step's repr, which also shows what is nested in it: policies, choices, wrapped transforms.
_HARMS = {
    "turns or shears images that the prior then calls upright. Remove it.": [
        r"Rotat|Shear|Affine|Transpose|Perspective|torchvision.*Augment",
        r"RandomSquareResize.*?degrees=(?!0(\.0)?[,)])",
    ],
    "flips images upside down. Flip horizontally only.": [r"VerticalFlip|RandomFlip\([^)]*(vertical|diagonal)"],
    "squashes images, which bends their angles. Use mmcanon.SquareResize or mmcanon.RandomSquareResize.": [
        r"\bResize\(.*keep_ratio=False|\bResize\(size=[\[(]\d+, \d+",
        r"Random(Choice)?Resize\((?!.*keep_ratio\W+True)",
        r"(RandomResizedCrop\w*|EfficientNetRandomCrop)\(.*\b(aspect_ratio_range|ratio)=(?!.1(\.0)?, 1(\.0)?[\])])",
    ],
}
_ZOOMS = r"RandomSquareResize.*?zoom=(?!\(1(\.0)?, 1(\.0)?\))|RandomResizedCrop"
_MOVES_THE_CENTRE = r"Crop|Translate|Pad\b|RandomSquareResize"


def advice_on(steps: Sequence[Step], predicts_scale: bool = False) -> list[str]:
    """One sentence for each thing in a canonicalizer's pipeline that should change."""
    advice = [
        f"{_name(step)} fights the pose prior: it {harm}"
        for step in steps
        for harm, patterns in _HARMS.items()
        if re.search("|".join(patterns), _shown(step), re.DOTALL)
    ]
    zooming = [step for step in steps if predicts_scale and re.search(_ZOOMS, _shown(step))]
    advice += [f"{_name(step)} zooms images that the prior then calls the usual size. Do not zoom." for step in zooming]
    masks = [index for index, step in enumerate(steps) if isinstance(step, CircularMask)]
    if not masks:
        return [*advice, "the corners give each pose away. Add mmcanon.CircularMask just before PackInputs."]
    late = [step for step in steps[masks[-1] :] if re.search(_MOVES_THE_CENTRE, _shown(step))]
    return advice + [f"{_name(step)} moves the CircularMask off centre. Put the mask last." for step in late]


def _name(step: Step) -> str:
    return type(_unwrapped(step)).__name__


def _shown(step: Step) -> str:
    inner = _unwrapped(step)
    prefix = "torchvision " if type(inner).__module__.startswith("torchvision") else ""
    # Our own internal steps hold tables, and have nothing to show.
    return "" if _name(step).startswith("_") else prefix + repr(inner)


def _unwrapped(step: Step) -> object:
    return getattr(step, "t", step)  # where MMPretrain keeps a `torchvision/` transform
