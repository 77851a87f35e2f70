"""One of Lightly's views, with a Möbius distortion of its own."""

from collections.abc import Callable
from typing import Any

import torch
from lightly.transforms.byol_transform import BYOLView1Transform, BYOLView2Transform
from lightly.transforms.simclr_transform import SimCLRViewTransform
from lightly.transforms.simsiam_transform import SimSiamViewTransform
from lightly.transforms.vicreg_transform import VICRegViewTransform
from torchvision.transforms import InterpolationMode, v2

from mmcanon.geometry import MobiusDistribution
from mmcanon.vision import RandomMobius, RandomMobiusResizedCrop

View = Callable[[Any], Any]

# Calling one of these is calling its `.transform`. That need not hold for a subclass, or for a user's own view.
_PLAIN_VIEWS = (BYOLView1Transform, BYOLView2Transform, SimCLRViewTransform, SimSiamViewTransform, VICRegViewTransform)


class DistortedView:
    """With probability `p` the image is distorted before `view`; otherwise it gets `view` as it is."""

    def __init__(self, view: View, p: float, **options: Any) -> None:
        self.view = view
        self._prob = MobiusDistribution(p).prob
        first, *rest = _steps(view)
        if type(first) is v2.RandomResizedCrop and first.interpolation in ("bilinear", InterpolationMode.BILINEAR):
            # One resampling for both is sharper, and takes no longer than the crop alone.
            self._distorted = [RandomMobiusResizedCrop(first.size, first.scale, first.ratio, p=1, **options), *rest]
        else:
            self._distorted = [RandomMobius(p=1, **options), view]

    def __call__(self, image: Any) -> Any:
        # At probability 0 nothing is drawn, so that the same seed gives Lightly's own views.
        if self._prob == 0 or torch.rand((), device="cpu") >= self._prob:
            return self.view(image)
        for step in self._distorted:
            image = step(image)
        return image


def _steps(view: Any) -> list[Any]:
    chain = view.transform if type(view) in _PLAIN_VIEWS else view
    return list(chain.transforms) if type(chain) is v2.Compose else [view]
