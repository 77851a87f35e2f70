"""Small heads on a frozen, pretrained backbone."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmcanon.backbones import DEFAULT_BACKBONE
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, disc

from ._base import Reading, middle_square, require_positive
from ._feature_heads import AngleHead, as_logits, centre_and_radius, phase_shift
from ._on_backbone import BackboneScorer

_MARGIN = 1.75  # a subject's disc, in units of its root mean square radius
_MOST_ZOOM = 2.5


class FeatureScorer(BackboneScorer):
    """Finds the angle, place and size of the subject in an ordinary photo. `fit_scorer` trains it without labels.

    It takes RGB images that are normalised by ImageNet's mean and deviation.

    Args:
        backbone: A timm model's name, or a folder that holds the `config.json` and `model.safetensors` of one.
        input_size: The side of the view that the backbone sees.
        turns: The first look averages this many evenly turned copies.
        looks: Each further look is at the subject as found so far: upright, centred and enlarged. Their mean is the
            answer. An image costs `turns + looks - 1` passes of the backbone.
        centre: Report the subject's place and size, and not only its angle.
        memory_mb: The most that the kept features may take while fitting. A larger set lends a random share.
        bins: How many angles are scored.
        pretrained: Fetch the backbone's weights now. Otherwise they must come from a checkpoint.
        margin: Report the subject this many times as large, so that undoing its pose leaves more room around it.
    """

    fitted_on = "features"
    is_fitted: Tensor
    positions: Tensor
    token_mean: Tensor
    token_spread: Tensor
    _inside: Tensor

    def __init__(
        self,
        backbone: str | Path = DEFAULT_BACKBONE,
        input_size: int = 112,
        turns: int = 1,
        looks: int = 3,
        centre: bool = True,
        memory_mb: int = 512,
        bins: int = 72,
        pretrained: bool = True,
        *,
        margin: float = 1.0,
    ) -> None:
        require_positive(turns=turns, looks=looks, memory_mb=memory_mb)
        if not isinstance(margin, int | float) or not 1 <= margin <= _MOST_ZOOM:
            raise InputError(f"margin must lie between 1 and {_MOST_ZOOM}, not {margin!r}")
        super().__init__(backbone, input_size, bins, pretrained)
        self.turns, self.looks, self.locates, self.memory_mb = turns, looks, centre, memory_mb
        self.margin = margin
        self.register_buffer("_inside", (self._grid.norm(dim=1) < 1).nonzero()[:, 0], persistent=False)
        self.register_buffer("positions", self._grid[self._inside], persistent=False)
        self.register_buffer("token_mean", torch.zeros(self._channels))
        self.register_buffer("token_spread", torch.ones(()))
        self.register_buffer("is_fitted", torch.tensor(False))
        self.head = AngleHead(self._channels)
        self.foreground = nn.Linear(self._channels, 1).requires_grad_(False)
        nn.init.zeros_(self.foreground.weight)

    @property
    def view_size(self) -> int:
        return self.input_size * 3 // 2  # with room to enlarge the subject

    def read(self, images: Tensor) -> Reading:
        view = self.round_view(images)
        frames = [Pose(view.new_full(view.shape[:1], math.tau * turn / self.turns)) for turn in range(self.turns)]
        seen = [self._look(view, frames[0])]
        if self.training:
            return self._mean(seen)
        seen += [self._look(frame.inverse().warp_batch(view), frame) for frame in frames[1:]]
        if self.looks == 1:
            return self._mean(seen)
        square = middle_square(images).float()
        square = (square - self._black) * square.new_tensor(disc((square.shape[-2], square.shape[-1]))) + self._black
        closer = []
        for _ in range(self.looks - 1):
            coefficients, places = _averaged(seen)
            frame = as_place(places).replace(angle=_likeliest(as_logits(coefficients, self.bins)))
            seen = [self._look(self.round_view(frame.inverse().warp_batch(square, self._black)), frame)]
            closer += seen
        return self._mean(closer)

    @torch.no_grad()
    def tokens(self, views: Tensor) -> Tensor:
        """(n, tokens, channels): the backbone's features within the disc of each view."""
        return self._all_tokens(views).index_select(1, self._inside).float()

    def standardised(self, tokens: Tensor) -> Tensor:
        return (tokens.float() - self.token_mean) / self.token_spread

    def subject_weights(self, tokens: Tensor) -> Tensor:
        """How far each standardised token lies on the subject. With no subject in view, all count alike."""
        return self.foreground(tokens)[..., 0].sigmoid() + 0.002

    def place_in(self, tokens: Tensor, frame: Pose) -> Tensor:
        """(..., 3): the subject's x, y and size in the image, from the standardised tokens of its view `frame`."""
        centre, radius = centre_and_radius(self.subject_weights(tokens), self.positions)
        found = frame @ Pose(torch.zeros_like(radius), _MARGIN * radius, centre / 2)
        return torch.cat([found.shift, found.scale[..., None]], dim=-1)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"centre": self.locates}

    def _look(self, view: Tensor, frame: Pose) -> tuple[Tensor, Tensor]:
        """What one view says about the image in which it has the pose `frame`."""
        tokens = self.standardised(self.tokens(view))
        with torch.autocast(view.device.type, enabled=False):
            return phase_shift(self.head(tokens, self.positions), frame.angle), self.place_in(tokens, frame)

    def _mean(self, looks: list[tuple[Tensor, Tensor]]) -> Reading:
        coefficients, places = _averaged(looks)
        return Reading(as_logits(coefficients, self.bins), as_place(places, self.margin) if self.locates else None)


def _averaged(looks: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
    return [torch.stack(parts).mean(dim=0) for parts in zip(*looks, strict=True)]


def as_place(places: Tensor, margin: float = 1.0) -> Pose:
    """Poses from what `place_in` gives. Undoing them enlarges, within a bound, and never shrinks."""
    scale = (margin * places[..., 2]).clamp(1 / _MOST_ZOOM, 1.0)
    return Pose(torch.zeros_like(scale), scale, places[..., :2])


def _likeliest(logits: Tensor) -> Tensor:
    """The angle of the peak, between the bins too."""
    angles = torch.arange(logits.shape[-1], device=logits.device) * math.tau / logits.shape[-1]
    weights = (8 * logits).softmax(dim=-1)
    return torch.atan2((weights * angles.sin()).sum(dim=-1), (weights * angles.cos()).sum(dim=-1))
