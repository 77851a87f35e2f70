"""What the scorers on a frozen, pretrained backbone share: its tokens, and a file that holds the heads alone."""

import math
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from mmcanon.backbones import IMAGENET_MEAN, IMAGENET_STD, BackboneSource, as_tokens, create_backbone
from mmcanon.errors import InputError

from ._base import BLACK, Scorer

_Self = TypeVar("_Self", bound="BackboneScorer")
_SKETCH_PERIOD = 4099  # a prime, so that no network's width is a multiple of it
_SKETCH_TOLERANCE = 0.01  # which weights that were stored in bfloat16 still meet


class BackboneScorer(Scorer):
    """Takes RGB images that are normalised by ImageNet's mean and deviation. `blocks` cuts a transformer short."""

    needs_copies = is_pretrained = is_costly = True
    _black: Tensor
    _gain: Tensor
    _offset: Tensor
    _grid: Tensor  # (tokens, 2): each token's x and y, from -1 to 1 across the view

    def __init__(
        self, backbone: str | Path, input_size: int, bins: int, pretrained: bool, blocks: int | None = None
    ) -> None:
        super().__init__(bins, input_size, continuous=True)
        self._blocks = blocks
        self.backbone_name = BackboneSource.find(backbone).location
        self.backbone = self._network(pretrained)
        own, mean, std = self.backbone.pretrained_cfg, torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_STD)
        own_mean, own_std = torch.tensor(own["mean"]), torch.tensor(own["std"])
        for name, values in {
            "_black": BLACK.clone(),
            "_gain": std / own_std,
            "_offset": (mean - own_mean) / own_std,
        }.items():
            self.register_buffer(name, values[:, None, None], persistent=False)
        try:
            _, count, self._channels = self._all_tokens(torch.zeros(1, 3, input_size, input_size)).shape
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"{backbone} cannot take RGB images of {input_size} px: {error}") from error
        side = math.isqrt(count)
        if side < 3 or side * side != count:
            raise InputError(f"At {input_size} px, {backbone} gives {count} tokens, not a grid of 3 x 3 or more")
        steps = (torch.arange(side) + 0.5) * 2 / side - 1
        self.register_buffer("_grid", torch.cartesian_prod(steps, steps).flip(1), persistent=False)

    def train(self: _Self, mode: bool = True) -> _Self:
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.read(images).logits

    def score(self, views: Tensor) -> Tensor:
        return self.read(views).logits

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"backbone": self.backbone_name, "pretrained": True}

    def heads(self) -> dict[str, Tensor]:
        """The state dict without the backbone."""
        return {key: value for key, value in self.state_dict().items() if not key.startswith("backbone.")}

    def as_backbone_expects(self, images: Tensor) -> Tensor:
        """From ImageNet's normalisation to the backbone's own."""
        return images * self._gain + self._offset

    def fetch_backbone(self) -> None:
        """Load the pretrained weights, if the scorer was built without them."""
        self.backbone.load_state_dict(self._network(True).state_dict())

    def _network(self, pretrained: bool) -> Any:
        network = create_backbone(self.backbone_name, pretrained=pretrained, img_size=self.input_size)
        if self._blocks is not None:
            if not hasattr(network, "pos_embed") or not hasattr(network, "blocks"):
                raise InputError(f"{type(self).__name__} needs a vision transformer, not {self.backbone_name}")
            network.blocks = network.blocks[: self._blocks]
        return network.requires_grad_(False).eval()

    def _stored_weights(self) -> dict[str, Tensor]:
        size, sketch = self._fingerprint()
        return self.heads() | {"backbone_size": size, "backbone_sketch": sketch}

    def _load_stored_weights(self, weights: dict[str, Tensor]) -> None:
        heads, (size, sketch) = dict(weights), self._fingerprint()
        stored = heads.pop("backbone_sketch", sketch)  # files of 0.2.0 have the size alone
        is_alike = stored.shape == sketch.shape and torch.allclose(stored, sketch, rtol=0, atol=_SKETCH_TOLERANCE)
        if not is_alike or not torch.isclose(heads.pop("backbone_size", torch.zeros(())), size, rtol=1e-4):
            raise InputError(f"The canonicalizer was fitted on other weights than those of {self.backbone_name}")
        self.load_state_dict(heads | self.backbone.state_dict(prefix="backbone."))

    def _fingerprint(self) -> tuple[Tensor, Tensor]:
        """Unlike a hash, it survives another CPU's rounding of the position table.

        The first part is the weights' summed mean size. The second projects each weight, scaled to unit length, on a
        few fixed patterns, so it also changes with the order and the signs of the values.
        """
        places = torch.arange(_SKETCH_PERIOD, dtype=torch.float64)
        patterns = (places[:, None].square() * torch.arange(1, 5)).cos()
        sizes, sketches = [], []
        for _, weight in sorted(self.backbone.named_parameters()):
            values = weight.detach().cpu().double().flatten()
            folded = F.pad(values, (0, -len(values) % _SKETCH_PERIOD)).view(-1, _SKETCH_PERIOD).sum(dim=0)
            sizes.append(values.abs().mean())
            sketches.append(folded @ patterns / values.norm().clamp(min=1e-3))  # in a weight near zero, rounding is all
        return torch.stack(sizes).sum().float(), torch.stack(sketches).float()

    def _all_tokens(self, views: Tensor) -> Tensor:
        features = self.backbone.forward_features(self.as_backbone_expects(views))
        return as_tokens(features, self.backbone)[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
