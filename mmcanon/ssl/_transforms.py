"""Lightly's multi-view transforms, with Möbius views or a camera's tilt."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from lightly.transforms import AddGridTransform, DetConSTransform, DINOTransform, MultiViewTransformV2, SimCLRTransform
from lightly.transforms.byol_transform import BYOLView1Transform, BYOLView2Transform
from lightly.transforms.multi_view_transform import MultiViewTransform
from lightly.transforms.simclr_transform import SimCLRViewTransform
from lightly.transforms.simsiam_transform import SimSiamViewTransform
from lightly.transforms.vicreg_transform import VICRegViewTransform
from torchvision.transforms import InterpolationMode, v2

from mmcanon.errors import InputError
from mmcanon.geometry import checked_probability
from mmcanon.vision import RandomHomography, RandomHomographyResizedCrop, RandomMobius, RandomMobiusResizedCrop

View = Callable[..., Any]

# Calling one of these is calling its `.transform`. That need not hold for a subclass, or for a user's own view.
_PLAIN_VIEWS = (BYOLView1Transform, BYOLView2Transform, SimCLRViewTransform, SimSiamViewTransform, VICRegViewTransform)
_PREFIX = "mobius_"
_OPTIONS = ("magnitude", "d", "padding_mode", "fill", "views")


class _Kind(NamedTuple):
    """A distortion, alone and fused with a crop."""

    alone: Callable[..., Any]
    cropped: Callable[..., Any]


_MOBIUS = _Kind(RandomMobius, RandomMobiusResizedCrop)
_HOMOGRAPHY = _Kind(RandomHomography, RandomHomographyResizedCrop)


class DistortedView:
    """With probability `p` the image and its labels are distorted before `view`; otherwise they get `view` as it is."""

    def __init__(self, view: View, p: float, kind: _Kind = _MOBIUS, **options: Any) -> None:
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


class MobiusSimCLRTransform(SimCLRTransform):
    """Lightly's `SimCLRTransform` with the Möbius views of Chhipa et al. Each view is distorted before its crop.

    It takes a PIL image, and returns a list of two (3, h, w) tensors.

    Args:
        *args: Lightly's arguments.
        mobius_prob: The probability that a view is distorted.
        **kwargs: Lightly's arguments, and those of `mmcanon.vision.RandomMobius` as `mobius_magnitude`, `mobius_d`,
            `mobius_padding_mode` (`'edge'` is MPD-IB), `mobius_fill` and `mobius_views`.

    Examples:
        >>> from PIL import Image
        >>> [view.shape[1:].numel() for view in MobiusSimCLRTransform(input_size=8)(Image.new("RGB", (64, 48)))]
        [64, 64]
    """

    def __init__(self, *args: Any, mobius_prob: float = 0.8, **kwargs: Any) -> None:
        options = _pop_mobius_options(kwargs)
        super().__init__(*args, **kwargs)
        self.transforms = [DistortedView(view, mobius_prob, **options) for view in self.transforms]


class MobiusDINOTransform(DINOTransform):
    """Lightly's `DINOTransform` with the Möbius views of Chhipa et al. All views are cut from one distorted image.

    It takes a PIL image, and returns a list of (3, h, w) tensors: two global views, and then the local ones.

    Args:
        *args: Lightly's arguments.
        mobius_prob: The probability that the image is distorted.
        **kwargs: Lightly's arguments, and the `mobius_` ones of `MobiusSimCLRTransform`.
    """

    def __init__(self, *args: Any, mobius_prob: float = 0.4, **kwargs: Any) -> None:
        self._mobius = RandomMobius(mobius_prob, **_pop_mobius_options(kwargs))
        super().__init__(*args, **kwargs)

    def __call__(self, image: Any) -> Any:
        return super().__call__(self._mobius(image))


def with_mobius(
    transform: Callable[..., Any], p: float = 0.8, *, shared: bool | None = None, **options: Any
) -> Callable[..., Any]:
    """Any of Lightly's transforms with the Möbius views of Chhipa et al. `transform` stays as it is.

    Args:
        transform: If it has Möbius views already, the new settings take the place of the old ones.
        p: The probability of a distortion.
        shared: Distort once before all views, not each view on its own. That is the default for DINO and DetCon, and
            the only way for a transform that is no `MultiViewTransform` or `MultiViewTransformV2`, such as VICRegL's.
        **options: `magnitude`, `d`, `padding_mode`, `fill`, `views` and `mask_fill`, as in
            `mmcanon.vision.RandomMobius`.

    Returns:
        A new transform that takes and returns what `transform` does.
    """
    return _with_distortion(transform, _MOBIUS, p, shared, options)


def with_homography(
    transform: Callable[..., Any], p: float = 0.8, *, shared: bool | None = None, **options: Any
) -> Callable[..., Any]:
    """Any of Lightly's transforms with a camera's tilt. It can be nested with `with_mobius`.

    Args:
        transform: If it has tilts already, the new settings take the place of the old ones.
        p: The probability of a tilt.
        shared: Tilt once before all views, not each view on its own. The default is as in `with_mobius`.
        **options: Those of `mmcanon.vision.RandomHomography`.

    Returns:
        A new transform that takes and returns what `transform` does.
    """
    return _with_distortion(transform, _HOMOGRAPHY, p, shared, options)


def _with_distortion(transform: Any, kind: _Kind, p: float, shared: bool | None, options: dict[str, Any]) -> Any:
    if isinstance(transform, type) or not callable(transform):
        name = "with_mobius" if kind == _MOBIUS else "with_homography"
        raise InputError(f"{name} takes a transform such as BYOLTransform(), not {transform!r}")
    if isinstance(transform, _DistortedFirst):
        if transform.kind != kind:
            return dataclasses.replace(transform, plain=_with_distortion(transform.plain, kind, p, shared, options))
        return _with_distortion(transform.plain, kind, p, shared is not False, options)
    separable = isinstance(transform, MultiViewTransform | MultiViewTransformV2)
    plain = _without(transform, kind) if separable else transform
    if shared or (shared is None and (not separable or isinstance(plain, DINOTransform | DetConSTransform))):
        return _DistortedFirst(kind, kind.alone(p, **options), plain)
    if not separable:
        raise InputError(f"The views of {type(plain).__name__} cannot be distorted one by one: leave out shared=False")
    return _with_views(plain, [DistortedView(view, p, kind, **options) for view in plain.transforms])


@dataclasses.dataclass(eq=False)
class _DistortedFirst:
    kind: _Kind
    distortion: Callable[..., Any]
    plain: Any

    @property
    def transforms(self) -> Sequence[Any]:
        return self.plain.transforms

    def __call__(self, *inputs: Any) -> Any:
        return self.plain(*self.distortion(inputs))


def _pop_mobius_options(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: arguments.pop(_PREFIX + name) for name in _OPTIONS if _PREFIX + name in arguments}


def _without(transform: Any, kind: _Kind) -> Any:
    plain = _with_views(transform, [_view_without(view, kind) for view in transform.transforms])
    if kind == _MOBIUS and isinstance(plain, MobiusDINOTransform):
        plain._mobius = RandomMobius(p=0)
    return plain


def _view_without(view: Any, kind: _Kind) -> Any:
    if not isinstance(view, DistortedView):
        return view
    return view.view if view.kind == kind else view.around(_view_without(view.view, kind))


def _with_views(transform: Any, views: list[Any]) -> Any:
    """A copy with a new list: Lightly lists one view object several times, so views are never edited."""
    changed = copy.copy(transform)
    changed.transforms = views
    return changed
