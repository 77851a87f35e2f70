"""The small heads that read a subject's angle, place and size off a backbone's tokens.

A token's position is (x, y) from the centre of the view, in radii of its disc, with y pointing down.
"""

import math

import torch
from torch import Tensor, nn

FREQUENCIES = 4
_HIDDEN = 128


class AngleHead(nn.Module):
    """From (..., tokens, channels) features to the logits' Fourier coefficients, (..., frequencies, 2).

    Each token votes on where it would lie on the upright subject. The turn that best takes those places to the real
    ones has a closed form, so the geometry need not be learnt. With `reads_scene`, pooled features vote as well,
    which catches cues such as light from above.
    """

    reads_scene: Tensor
    sharpness: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(channels, _HIDDEN), nn.GELU())
        self.parts = nn.Linear(_HIDDEN, 6)
        self.scene = nn.Linear(_HIDDEN, 2 * FREQUENCIES, bias=False)
        self.register_buffer("reads_scene", torch.ones(()))
        self.register_buffer("sharpness", torch.ones(()))

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        hidden = self.hidden(tokens)
        votes = self.parts(hidden)
        # Among several subjects, the one in the middle counts.
        weights = (votes[..., 0] - 2 * (1 - self.reads_scene) * positions.square().sum(dim=-1)).softmax(dim=-1)
        centre, radius = centre_and_radius(weights, positions)
        x, y = ((positions - centre[..., None, :]) / (radius[..., None, None] + 0.02)).unbind(-1)
        heading = 4 * _pooled_product(weights, x, -y, votes[..., 1:3])
        axis = 2 * _pooled_product(weights, x * x - y * y, -2 * x * y, votes[..., 3:5])
        parts = torch.stack([heading, axis, *[torch.zeros_like(axis)] * (FREQUENCIES - 2)], dim=-2)
        scene = self.scene((votes[..., 5:].softmax(dim=-2) * hidden).sum(dim=-2))
        return self.sharpness * (parts + 2 * self.reads_scene * scene.unflatten(-1, (FREQUENCIES, 2)))

    @torch.no_grad()
    def shift(self, angle: float) -> None:
        """From now on, find every image turned further by this angle."""
        for rows in (self.parts.weight[1:5], self.parts.bias[1:5, None], self.scene.weight):
            pairs = nn.functional.pad(rows.T, (0, 2 * FREQUENCIES - len(rows))).unflatten(1, (FREQUENCIES, 2))
            rows.copy_(phase_shift(pairs, pairs.new_tensor(angle)).flatten(1).T[: len(rows)])


def phase_shift(coefficients: Tensor, angle: Tensor) -> Tensor:
    """The coefficients that the same views would have if they were turned further by `angle`."""
    phases = angle[..., None] * torch.arange(1, FREQUENCIES + 1, device=coefficients.device)
    (real, imaginary), cos, sin = coefficients.unbind(-1), phases.cos(), phases.sin()
    return torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], dim=-1)


def as_logits(coefficients: Tensor, bins: int) -> Tensor:
    steps = torch.arange(bins, device=coefficients.device) * math.tau / bins
    phases = torch.arange(1, FREQUENCIES + 1, device=coefficients.device)[:, None] * steps
    return (coefficients[..., :1] * phases.cos() + coefficients[..., 1:] * phases.sin()).sum(dim=-2)


def centre_and_radius(weights: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted mean of the tokens' positions, and their root mean square distance from it."""
    weights = weights / weights.sum(dim=-1, keepdim=True)
    centre = (weights[..., None] * positions).sum(dim=-2)
    return centre, ((weights * (positions - centre[..., None, :]).square().sum(dim=-1)).sum(dim=-1) + 1e-3).sqrt()


def _pooled_product(weights: Tensor, real: Tensor, imaginary: Tensor, votes: Tensor) -> Tensor:
    """The weighted sum of complex products, in real numbers, since ONNX has no others."""
    a, b = votes.unbind(-1)
    return (weights[..., None] * torch.stack([real * a - imaginary * b, real * b + imaginary * a], dim=-1)).sum(dim=-2)
