"""A pretrained backbone that looks at turned copies of a small image."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.backbones import as_tokens, create_backbone
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.memory import allows_channels_last

from ._base import Scorer, require_positive

_HIDDEN = 256
_FREQUENCIES = 6


class OrbitScorer(Scorer):
    """Scores every angle with a backbone that already knows what things look like. It suits cluttered photos.

    Each of `turns` evenly turned copies votes on the angle, and the votes are turned back and averaged. Training
    takes one copy in a random pose, so it costs one backbone pass an image whatever `turns` is.

    Args:
        backbone: A timm model's name, or a module that gives maps, tokens or vectors, or a tuple that ends in them.
        stage: Which of a timm model's feature maps to read; -1 is the last.
        frozen: Train only the small head or, given names such as `['conv1', 'bn1']`, all but those parts.
        pretrained: Fetch a timm model's weights.
        bins: How many evenly spaced angles are scored.
        input_size: The side of the view that the backbone sees.
    """

    needs_copies = is_pretrained = True
    _readout: Tensor

    def __init__(
        self,
        backbone: str | nn.Module = "resnet18.a1_in1k",
        turns: int = 8,
        bins: int = 72,
        input_size: int = 96,
        stage: int = -1,
        frozen: bool | Sequence[str] = False,
        pretrained: bool = True,
    ) -> None:
        super().__init__(bins, input_size, continuous=True)
        require_positive(turns=turns)
        if bins % turns:
            raise InputError(f"turns must divide bins, and {turns} does not divide {bins}")
        self.turns = turns
        self._source, self._stage = backbone if isinstance(backbone, str) else None, stage
        self.backbone: Any = self._network(backbone, pretrained) if isinstance(backbone, str) else backbone
        self._frozen = ([""] if frozen else []) if isinstance(frozen, bool) else list(frozen)  # "" names the whole
        if unknown := set(self._frozen) - dict(self.backbone.named_modules()).keys():
            raise InputError(f"frozen must list parts of the backbone, and it has none called {min(unknown)!r}")
        for name in self._frozen:
            self.backbone.get_submodule(name).requires_grad_(False)
        self._layout = torch.channels_last if allows_channels_last(self.backbone) else torch.contiguous_format
        with torch.no_grad():
            channels = self.eval()._tokens(torch.zeros(1, 3, input_size, input_size)).shape[-1]
        self._idle = self._idle_parameters()
        self.votes = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, _HIDDEN), nn.GELU())
        self.attention = nn.Linear(_HIDDEN, 1, bias=False)
        self.head = nn.Linear(_HIDDEN, 2 * _FREQUENCIES, bias=False)
        # A few waves, not a weight for each bin: every sample then teaches every angle.
        phases = torch.arange(bins)[:, None] * torch.arange(1, _FREQUENCIES + 1) * math.tau / bins
        self.register_buffer("_readout", torch.cat([phases.cos(), phases.sin()], dim=1), persistent=False)
        self.train()

    def train(self, mode: bool = True) -> "OrbitScorer":
        super().train(mode)
        for name in self._frozen:
            self.backbone.get_submodule(name).eval()
        return self

    def score(self, views: Tensor) -> Tensor:
        logits = self._score_one(views)
        if self.training:
            # DDP wants a gradient for each parameter. Freezing these instead would change the optimiser's groups.
            return logits + 0 * sum(self.backbone.get_parameter(name).sum() for name in self._idle)
        for turn in range(1, self.turns):
            copies = Pose(-math.tau * turn / self.turns).warp_batch(views)
            logits = logits + self._score_one(copies).roll(turn * self.bins // self.turns, dims=1)
        return logits / self.turns

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"pretrained": False}

    def fetch_backbone(self) -> None:
        """Load the pretrained weights, if the scorer was built without them."""
        if self._source is not None:
            self.backbone.load_state_dict(self._network(self._source, True).state_dict())
        elif hasattr(self.backbone, "init_weights"):  # one of MMPretrain's
            self.backbone.init_weights()

    def _network(self, name: str, pretrained: bool) -> nn.Module:
        options: dict[str, Any] = {"features_only": True, "out_indices": (self._stage,)}
        return create_backbone(name, pretrained=pretrained, img_size=self.input_size, **options)

    def _idle_parameters(self) -> list[str]:
        """Those that could learn, but lie beyond the stage that is read."""
        learning = {name: weight for name, weight in self.backbone.named_parameters() if weight.requires_grad}
        if not learning or torch.is_inference_mode_enabled():
            return []
        self.backbone.zero_grad()
        with torch.enable_grad():
            self._tokens(torch.zeros(1, 3, self.input_size, self.input_size)).sum().backward()
        idle = [name for name, weight in learning.items() if weight.grad is None]
        self.backbone.zero_grad()
        return idle

    def _score_one(self, views: Tensor) -> Tensor:
        votes = self.votes(self._tokens(views))
        return F.linear(self.head((self.attention(votes).softmax(dim=1) * votes).sum(dim=1)), self._readout)

    def _tokens(self, views: Tensor) -> Tensor:
        """The backbone's features as (n, tokens, channels)."""
        return as_tokens(self.backbone(views.contiguous(memory_format=self._layout)), self.backbone)
