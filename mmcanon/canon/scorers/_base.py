"""What all scorers share: a small, round view of the image in, one logit a pose out."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.backbones import IMAGENET_MEAN, IMAGENET_STD
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, disc

BLACK = -torch.tensor(IMAGENET_MEAN) / torch.tensor(IMAGENET_STD)  # once normalised


class Reading(NamedTuple):
    """A scorer's logits and, if it finds them, each subject's shift, size and mirroring, as poses without a turn."""

    logits: Tensor
    place: Pose | None = None


class Scorer(nn.Module):
    """Maps (n, channels, h, w) images to (n, bins) logits. Subclasses write `score`.

    Logit k says that the image is turned counter-clockwise by `k * 360 / bins` degrees. Only the centred disc is
    looked at, since a frame's corners would give its pose away.

    With several `scales`, which rise by a constant factor, the logits are (n, scales, bins), and row s says that the
    image is also enlarged by `scales[s]`.

    A scorer that also finds where the subject is, or whether it is mirrored, sets `locates` and overrides `read`.

    For a scorer to export with any batch size, `score` must write `views.shape[0]`: `len(views)` is traced as fixed.

    Args:
        bins: How many evenly spaced angles are scored.
        input_size: The side of the view that `score` gets.
        continuous: Whether the bins sample a density over all angles, or are the only angles there are.
        scales: The enlargements that are scored.
    """

    # What a scorer declares about itself.
    fitted_on = "prior"  # or "features" or "scenes", as in `fit_scorer`: those do not learn along with a classifier
    needs_copies = False  # it is not equivariant by its build, and learns to be from turned copies
    is_pretrained = False  # it has a `backbone` that has learnt from other images
    is_costly = False  # an image costs about as much as a classifier's pass, so checks take a smaller sample
    reads_corners = False  # for quarter turns, it looks beyond the disc
    reads_whole_picture = False  # it also looks outside the middle square, at up to `ZOOM` times `input_size`
    locates = False  # it also finds the subject's place, size or mirroring

    _disc: Tensor
    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> "Scorer":
        scorer = super().__new__(cls)
        # Networks are left out: a copy of the scorer would otherwise copy them twice.
        plain = [... if isinstance(value, nn.Module) else value for value in (*args, *kwargs.values())]
        scorer.__dict__["_given"] = tuple(plain[: len(args)]), dict(zip(kwargs, plain[len(args) :], strict=True))
        return scorer

    def __init__(self, bins: int, input_size: int, continuous: bool, scales: Sequence[float] = (1.0,)) -> None:
        super().__init__()
        require_positive(bins=bins, input_size=input_size)
        self.bins = bins
        self.input_size = input_size
        self.continuous = continuous
        self.scales = tuple(scales)
        self.register_buffer("_disc", torch.from_numpy(disc((input_size, input_size))), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.score(self.round_view(images))

    @property
    def device(self) -> torch.device:
        """Where the scorer is."""
        return self._disc.device

    @property
    def view_size(self) -> int:
        """The side of the square images that it needs, so that there is room to turn them."""
        return max(self.input_size, 96)

    def round_view(self, images: Tensor) -> Tensor:
        """What `score` gets: the middle square of each image at `input_size`, and zero outside its disc."""
        return round_view(images, self._disc)

    def read(self, images: Tensor) -> Reading:
        """All that the scorer finds in (n, channels, h, w) images."""
        return Reading(self(images))

    def read_quarter_turns(self, images: Tensor) -> Reading:
        """For images that can only be turned by quarters. A scorer that looks at their corners sets `reads_corners`."""
        return self.read(images)

    def score(self, views: Tensor) -> Tensor:
        """The logits of (n, channels, input_size, input_size) views that are zero outside their disc."""
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        """What builds this scorer again, ready to take its weights. Defaults are spelt out, since they may change."""
        bound = inspect.signature(self.__init__).bind(*self._given[0], **self._given[1])  # type: ignore[misc]
        bound.apply_defaults()
        return dict(bound.arguments)

    def fetch_backbone(self) -> None:
        """Load the weights of a pretrained backbone, if the scorer has one and was built without them."""

    def freeze_for_export(self) -> None:
        """Make it traceable, for good, if it is not so by its build."""

    def _stored_weights(self) -> dict[str, Tensor]:
        """What a canonicalizer file holds."""
        return self.state_dict()

    def _load_stored_weights(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict(weights)


def middle_square(images: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    top, left = max(height - width, 0) // 2, max(width - height, 0) // 2
    return images[..., top : height - top, left : width - left]


def round_view(images: Tensor, mask: Tensor) -> Tensor:
    """The middle square of each image, at the size of a square `mask` and multiplied by it."""
    if images.ndim != 4 or not images.is_floating_point():
        raise InputError(f"A scorer takes (n, channels, h, w) floats, not {tuple(images.shape)} {images.dtype}")
    small = F.interpolate(middle_square(images).float(), mask.shape, mode="bilinear", antialias=True)
    return (small * mask).to(mask.dtype)


def scale_steps(count: int, ratio: float) -> tuple[float, ...]:
    """`count` scales around 1, each `ratio` times the last. An even count has one more below 1 than above."""
    require_positive(scales=count)
    if not isinstance(ratio, int | float) or not 1 < ratio < math.inf:
        raise InputError(f"The ratio between scales must be above 1, not {ratio!r}")
    return tuple(ratio ** (step - count // 2) for step in range(count))


def normalise_for_scorer(pixels: Tensor) -> Tensor:
    """From (n, 1 or 3, h, w) pixels between 0 and 1."""
    mean, std = (pixels.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
    return (pixels - mean) / std


def is_traced() -> bool:
    """Whether a graph is being recorded, which cannot depend on the pixels."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def require_positive(**options: int | None) -> None:
    """None stands for an option that was not given."""
    for name, value in options.items():
        if value is not None and (not isinstance(value, int) or value < 1):
            raise InputError(f"{name} must be a positive whole number, not {value!r}")
