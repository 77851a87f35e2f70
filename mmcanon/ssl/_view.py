"""One of Lightly's views, with a distortion of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from lightly.transforms import AddGridTransform
from lightly.transforms.byol_transform import BYOLView1Transform, BYOLView2Transform
from lightly.transforms.simclr_transform import SimCLRViewTransform
from lightly.transforms.simsiam_transform import SimSiamViewTransform
from lightly.transforms.vicreg_transform import VICRegViewTransform
from torchvision.transforms import InterpolationMode, v2

from mmcanon.geometry import checked_probability
from mmcanon.vision import RandomHomography, RandomHomographyResizedCrop, RandomMobius, RandomMobiusResizedCrop

View = Callable[..., Any]

# Calling one of these is calling its `.transform`. That need not hold for a subclass, or for a user's own view.
_PLAIN_VIEWS = (BYOLView1Transform, BYOLView2Transform, SimCLRViewTransform, SimSiamViewTransform, VICRegViewTransform)


class DistortionKind(NamedTuple):
    """A distortion, alone and fused with a crop."""

    alone: Callable[..., Any]
    cropped: Callable[..., Any]


MOBIUS = DistortionKind(RandomMobius, RandomMobiusResizedCrop)
HOMOGRAPHY = DistortionKind(RandomHomography, RandomHomographyResizedCrop)


class DistortedView:
    """With probability `p` the image and its labels are distorted before `view`; otherwise they get `view` as it is."""

    def __init__(self, view: View, p: float, kind: DistortionKind = MOBIUS, **options: Any) -> None:
        self.view, self.kind = view, kind
        self._prob, self._options = checked_probability(p), options
        first, *rest = _steps(view)
        if type(first) is v2.RandomResizedCrop and first.interpolation in ("bilinear", InterpolationMode.BILINEAR):
            # One resampling for both is sharper, and takes no longer than the crop alone.
            steps = [kind.cropped(first.size, first.scale, first.ratio, p=1, **options), *rest]
        elif isinstance(first, AddGridTransform):
            # DetCon matches the grid's cells across views, so the grid is drawn on the undistorted image.
            steps = [first, kind.alone(p=1, **options), *rest]
        else:
            steps = [kind.alone(p=1, **options), view]
        self._distorted = v2.Compose(steps)

    def __call__(self, *inputs: Any) -> Any:
        # At probability 0 nothing is drawn, so that the same seed gives Lightly's own views.
        if self._prob == 0 or torch.rand((), device="cpu") >= self._prob:
            return self.view(*inputs)
        return self._distorted(*inputs)

    def around(self, view: View) -> "DistortedView":
        """The same distortion before another view."""
        return DistortedView(view, self._prob, self.kind, **self._options)


def _steps(view: Any) -> list[Any]:
    chain = view.transform if type(view) in _PLAIN_VIEWS else view
    return list(chain.transforms) if type(chain) is v2.Compose else [view]
