"""Which way is up in a photo of anything."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn

from mmcanon.backbones import DEFAULT_BACKBONE

from ._base import Reading, require_positive, round_view
from ._feature_heads import FREQUENCIES, as_logits, phase_shift
from ._on_backbone import BackboneScorer

_HIDDEN = 256


class SceneHead(nn.Module):
    """From (n, tokens, channels) tokens to the logits' Fourier coefficients, (n, frequencies, 2)."""

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.content = nn.Linear(channels, _HIDDEN)
        self.place = nn.Linear(2, _HIDDEN, bias=False)
        self.attention = nn.Linear(_HIDDEN, 1)
        self.waves = nn.Linear(_HIDDEN, 2 * FREQUENCIES)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        hidden = nn.functional.gelu(self.content((tokens - self.mean) / self.spread) + self.place(positions))
        pooled = (self.attention(hidden).softmax(dim=-2) * hidden).sum(dim=-2)
        return self.waves(pooled).float().unflatten(-1, (FREQUENCIES, 2))


class SceneScorer(BackboneScorer):
    """Reads which way is up off the whole scene, with a small head on the first `blocks` of a frozen transformer.

    It scores the disc at four turns to find any angle, and the whole middle square at two to find a quarter turn.
    The ready-made `'everyday'` canonicalizer is one of these.

    Args:
        backbone: A timm transformer's name, or a folder that holds the `config.json` and `model.safetensors` of one.
        input_size: The side of the view that the backbone sees.
        blocks: How many of its blocks run.
        pretrained: Fetch the backbone's weights now. Otherwise they must come from a checkpoint.
    """

    fitted_on = "scenes"
    is_fitted = reads_corners = True

    def __init__(
        self, backbone: str | Path = DEFAULT_BACKBONE, input_size: int = 154, blocks: int = 10, pretrained: bool = True
    ) -> None:
        require_positive(blocks=blocks)
        super().__init__(backbone, input_size, 72, pretrained, blocks)
        self.head = SceneHead(self._channels)

    def read(self, images: Tensor) -> Reading:
        return Reading(as_logits(self._mean_of_turns(self.round_view(images), 4), self.bins))

    def read_quarter_turns(self, images: Tensor) -> Reading:
        return Reading(as_logits(self._mean_of_turns(round_view(images, torch.ones_like(self._disc)), 2), 4))

    @torch.no_grad()
    def tokens(self, views: Tensor) -> Tensor:
        return self._all_tokens(views).float()

    def _mean_of_turns(self, views: Tensor, count: int) -> Tensor:
        tokens = self.tokens(torch.cat([views.rot90(turn, (2, 3)) for turn in range(count)]))
        with torch.autocast(views.device.type, enabled=False):
            coefficients = self.head(tokens, self._grid).unflatten(0, (count, -1))
            return phase_shift(coefficients, torch.arange(count, device=views.device)[:, None] * -math.tau / 4).mean(
                dim=0
            )
