"""Small heads on a frozen, pretrained backbone."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.geometry import Pose, disc

from ._base import Reading, Scorer, middle_square, require_positive, round_view
from ._feature_heads import AngleHead, as_logits, centre_and_radius, turned
from ._frozen_backbone import DEFAULT_BACKBONE, frozen_backbone

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_MARGIN = 1.75  # a subject's disc, in units of its root mean square radius
_MOST_ZOOM = 2.5


class FeatureScorer(Scorer):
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
    """

    needs_copies = True
    is_fitted: Tensor
    positions: Tensor
    token_mean: Tensor
    token_spread: Tensor
    _inside: Tensor
    _black: Tensor
    _gain: Tensor
    _offset: Tensor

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
    ) -> None:
        super().__init__(bins, input_size, continuous=True)
        require_positive(turns=turns, looks=looks, memory_mb=memory_mb)
        self.turns, self.looks, self.locates, self.memory_mb = turns, looks, centre, memory_mb
        self.backbone, self.backbone_name = frozen_backbone(str(backbone), input_size, pretrained)
        own, mean, std = self.backbone.pretrained_cfg, torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_STD)
        own_mean, own_std = torch.tensor(own["mean"]), torch.tensor(own["std"])
        for name, values in {
            "_black": -mean / std,
            "_gain": std / own_std,
            "_offset": (mean - own_mean) / own_std,
        }.items():
            self.register_buffer(name, values[:, None, None], persistent=False)
        try:
            _, count, channels = self._all_tokens(torch.zeros(1, 3, input_size, input_size)).shape
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"{backbone} cannot take RGB images of {input_size} px: {error}") from error
        side = math.isqrt(count)
        if side < 3 or side * side != count:
            raise InputError(f"At {input_size} px, {backbone} gives {count} places, not a grid of 3 x 3 or more")
        steps = (torch.arange(side) + 0.5) * 2 / side - 1
        grid = torch.cartesian_prod(steps, steps).flip(1)
        self.register_buffer("_inside", (grid.norm(dim=1) < 1).nonzero()[:, 0], persistent=False)
        self.register_buffer("positions", grid[self._inside], persistent=False)
        self.register_buffer("token_mean", torch.zeros(channels))
        self.register_buffer("token_spread", torch.ones(()))
        self.register_buffer("is_fitted", torch.tensor(False))
        self.head = AngleHead(channels)
        self.foreground = nn.Linear(channels, 1).requires_grad_(False)
        nn.init.zeros_(self.foreground.weight)

    def train(self, mode: bool = True) -> "FeatureScorer":
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.read(images).logits

    def score(self, views: Tensor) -> Tensor:
        return self.read(views).logits

    def read(self, images: Tensor) -> Reading:
        view = round_view(images, self._disc)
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
            waves, place = self._averaged(seen)
            frame = place.replace(angle=_likeliest(as_logits(waves, self.bins)))
            seen = [self._look(round_view(frame.inverse().warp_batch(square, self._black), self._disc), frame)]
            closer += seen
        return self._mean(closer)

    @torch.no_grad()
    def tokens(self, views: Tensor) -> Tensor:
        """(n, places, channels): the backbone's features within the disc of each view."""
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
        return super().arguments() | {"backbone": self.backbone_name, "centre": self.locates, "pretrained": True}

    def heads(self) -> dict[str, Tensor]:
        """The state dict without the backbone."""
        return {key: value for key, value in self.state_dict().items() if not key.startswith("backbone.")}

    def fetch_backbone(self) -> None:
        """Load the pretrained weights, if the scorer was built without them."""
        self.backbone.load_state_dict(frozen_backbone(self.backbone_name, self.input_size, True)[0].state_dict())

    def _stored_weights(self) -> dict[str, Tensor]:
        return self.heads() | {"backbone_size": self._backbone_size()}

    def _load_stored_weights(self, weights: dict[str, Tensor]) -> None:
        heads = dict(weights)
        if not torch.isclose(heads.pop("backbone_size", torch.zeros(())), self._backbone_size(), rtol=1e-4):
            raise InputError(f"The canonicalizer was fitted on other weights than those of {self.backbone_name}")
        self.load_state_dict(heads | self.backbone.state_dict(prefix="backbone."))

    def _backbone_size(self) -> Tensor:
        """A fingerprint that, unlike a hash, survives another CPU's rounding of the position embedding."""
        return (
            torch.stack([weight.detach().double().abs().mean().cpu() for weight in self.backbone.parameters()])
            .sum()
            .float()
        )

    def _all_tokens(self, views: Tensor) -> Tensor:
        features = self.backbone.forward_features(views * self._gain + self._offset)
        if features.ndim == 3:
            return features[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
        is_channels_last = getattr(self.backbone, "output_fmt", None) == "NHWC"
        return (features if is_channels_last else features.permute(0, 2, 3, 1)).flatten(1, 2)

    def _look(self, view: Tensor, frame: Pose) -> tuple[Tensor, Tensor]:
        """What one view says about the image in which it has the pose `frame`."""
        tokens = self.standardised(self.tokens(view))
        with torch.autocast(view.device.type, enabled=False):
            return turned(self.head(tokens, self.positions), frame.angle), self.place_in(tokens, frame)

    def _averaged(self, looks: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Pose]:
        waves, places = (torch.stack(parts).mean(dim=0) for parts in zip(*looks, strict=True))
        return waves, as_place(places)

    def _mean(self, looks: list[tuple[Tensor, Tensor]]) -> Reading:
        waves, place = self._averaged(looks)
        return Reading(as_logits(waves, self.bins), place if self.locates else None)


def as_place(places: Tensor) -> Pose:
    """Poses from what `place_in` gives. Undoing them enlarges, within a bound, and never shrinks."""
    return Pose(torch.zeros_like(places[..., 2]), places[..., 2].clamp(1 / _MOST_ZOOM, 1.0), places[..., :2])


def _likeliest(logits: Tensor) -> Tensor:
    """The angle of the peak, between the bins too."""
    angles = torch.arange(logits.shape[-1], device=logits.device) * math.tau / logits.shape[-1]
    weights = (8 * logits).softmax(dim=-1)
    return torch.atan2((weights * angles.sin()).sum(dim=-1), (weights * angles.cos()).sum(dim=-1))
