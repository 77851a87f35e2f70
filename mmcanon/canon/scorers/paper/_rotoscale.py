"""A ResNet-18 of Gaussian-derivative filters, for turns and scales together: the paper's RSESF scorer.

The same weights run as one stream for each angle and scale, with every filter turned and widened to match. Streams
never mix, so turning or zooming the image only hands each stream's answer to another.
Features are (angles, scales, h, w, n, channels), which makes every step a matrix product.
"""

import math
from collections.abc import Sequence
from functools import partial

import torch
from numpy.polynomial import hermite_e, polynomial
from torch import Tensor, nn

from mmcanon.canon.scorers._base import Scorer, require_positive, scale_steps
from mmcanon.errors import InputError

from ._resnet import Block

_REACH = 2.5  # in sigmas
_HALVES_BEFORE = (True, False, True, False)


class RotoScaleResNet(Scorer):
    """Scores the `order` multiples of 360 / `order` degrees at each of `scales` sizes, `scale_ratio` apart.

    This is the RSESF scorer of Schmidt and Stober. It maps (n, channels, h, w) images to (n, scales, order) logits.

    Args:
        width: The channels of each stream in the first stage.
        sigma: The narrowest stream's filter width, in pixels. Below 1, the grid shows.
        derivatives: The filters' highest order, from 1 to 3.
        input_size: The side of the view that the network sees.
        in_channels: Those of the images.
    """

    def __init__(
        self,
        order: int = 8,
        scales: int = 8,
        scale_ratio: float = 1.12,
        width: int = 32,
        input_size: int = 65,
        in_channels: int = 3,
        sigma: float = 1.0,
        derivatives: int = 1,
    ) -> None:
        require_positive(order=order, width=width, in_channels=in_channels, derivatives=derivatives)
        super().__init__(order, input_size, continuous=False, scales=scale_steps(scales, scale_ratio))
        if input_size % 8 != 1 or input_size < 33:
            raise InputError(f"input_size must be 33, 41, 49 or another multiple of 8 plus 1, not {input_size}")
        if derivatives > 3:
            raise InputError(f"derivatives must be 1, 2 or 3, not {derivatives}")
        if not isinstance(sigma, int | float) or not 0.5 <= sigma < math.inf:
            raise InputError(f"sigma must be at least 0.5, not {sigma!r}")
        sigmas = [sigma * scale / self.scales[0] for scale in self.scales]
        gaussian = partial(_GaussianConv, sigmas=sigmas, order=order, derivatives=derivatives)

        def conv(before: int, after: int, taps: int) -> nn.Module:
            if taps == 1:
                return nn.Linear(before, after, bias=False)
            return nn.Sequential(_Window(size, sigmas), gaussian(before, after, size))

        layers = [gaussian(in_channels, width, input_size, stride=2), _StreamNorm(width), nn.ReLU()]
        channels, size = width, input_size // 2 + 1
        for stage, halves in enumerate(_HALVES_BEFORE):
            if halves:
                layers += [_Window(size, sigmas), _Filters(size, sigmas, derivatives=0, stride=2)]
                size = size // 2 + 1
            for _ in range(2):
                layers.append(Block(channels, width * 2**stage, conv, _StreamNorm, lambda _: nn.ReLU()))
                channels = width * 2**stage
        self.layers = nn.Sequential(*layers)
        self.head = nn.Linear(channels, 1, bias=False)
        self.window = _Window(size, sigmas)

    def score(self, views: Tensor) -> Tensor:
        features = self.layers(views.permute(2, 3, 0, 1)[None, None].contiguous())
        # A mean would grow with the subject in every stream, and so not shift under zoom.
        peaks = self.window(features).flatten(2, 3).max(dim=2).values
        logits = self.head(peaks)[..., 0].permute(2, 1, 0)
        return logits if len(self.scales) > 1 else logits[:, 0]


class _Window(nn.Module):
    """Fades each stream out at a radius in proportion to its scale. A frame would be the same for all of them."""

    _weights: Tensor

    def __init__(self, size: int, sigmas: Sequence[float]) -> None:
        super().__init__()
        steps = (torch.arange(size) - size // 2) / (size // 2 + 1) * sigmas[-1] / torch.tensor(sigmas)[:, None]
        squared = steps[:, None].square() + steps[..., None].square()
        weights = (1 - squared.square()).clamp(min=0).square()
        self.register_buffer("_weights", weights[..., None, None], persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features * self._weights.to(features.dtype)


class _Filters(nn.Module):
    """Each scale's unturned Gaussian derivatives on maps of one size."""

    _matrices: Tensor

    def __init__(self, size: int, sigmas: Sequence[float], derivatives: int, stride: int) -> None:
        super().__init__()
        matrices = [[_filter_matrix(size, sigma, degree) for sigma in sigmas] for degree in range(derivatives + 1)]
        stacked = torch.stack([torch.stack(row) for row in matrices])[:, :, ::stride]
        self.register_buffer("_matrices", stacked.float(), persistent=False)

    def responses(self, features: Tensor) -> list[Tensor]:
        """In the order of `_degrees`."""
        columns = [(matrix @ features.flatten(3)).unflatten(3, (features.shape[3], -1)) for matrix in self._matrices]
        return [
            (self._matrices[x, :, None] @ columns[y]).unflatten(4, features.shape[4:])
            for x, y in _degrees(len(columns) - 1)
        ]

    def forward(self, features: Tensor) -> Tensor:
        return self.responses(features)[0]


class _GaussianConv(nn.Module):
    _steering: Tensor

    def __init__(
        self, before: int, after: int, size: int, sigmas: Sequence[float], order: int, derivatives: int, stride: int = 1
    ) -> None:
        super().__init__()
        self.filters = _Filters(size, sigmas, derivatives, stride)
        steering = torch.stack([_steering(math.tau * turn / order, derivatives) for turn in range(order)])
        self.register_buffer("_steering", steering, persistent=False)
        self.weight = nn.Parameter(torch.randn(steering.shape[1], before, after) / math.sqrt(before))

    def forward(self, features: Tensor) -> Tensor:
        weights = torch.einsum("bio,rbc->crio", self.weight, self._steering)
        first, *others = self.filters.responses(features)
        result = first.flatten(1, 4) @ weights[0]
        for response, weight in zip(others, weights[1:], strict=True):
            result = result.baddbmm(response.flatten(1, 4).expand(len(weight), -1, -1), weight)
        return result.unflatten(1, first.shape[1:5])


class _StreamNorm(nn.Module):
    """Batch norm with one set of statistics for all streams."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features.flatten(0, -2)).view(features.shape)


def _degrees(derivatives: int) -> list[tuple[int, int]]:
    """How often each filter is differentiated along x and along y."""
    return [(total - y, y) for total in range(derivatives + 1) for y in range(total + 1)]


def _filter_matrix(size: int, sigma: float, degree: int) -> Tensor:
    """(size, size): filters a line by (-1)^degree He_degree(x / sigma) times a Gaussian that sums to 1."""
    reach = math.ceil(_REACH * sigma)
    total = sum(math.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-reach, reach + 1))
    offsets = torch.arange(size, dtype=torch.float64) - torch.arange(size)[:, None]
    gaussian = (-0.5 * (offsets / sigma).square()).exp() * (offsets.abs() <= reach) / total
    return gaussian * torch.from_numpy(hermite_e.HermiteE.basis(degree)(-offsets.numpy() / sigma))


def _steering(angle: float, derivatives: int) -> Tensor:
    """Row b gives filter b, turned by `angle`, as a sum of the unturned ones. Derivatives mix as monomials do."""
    cos, sin, degrees = math.cos(angle), math.sin(angle), _degrees(derivatives)
    steering = torch.zeros(len(degrees), len(degrees))
    for row, (u, v) in enumerate(degrees):
        # With y running down, u = x cos - y sin and v = x sin + y cos.
        shares = polynomial.polymul(polynomial.polypow([cos, -sin], u), polynomial.polypow([sin, cos], v))
        for y, share in enumerate(shares.tolist()):
            steering[row, degrees.index((u + v - y, y))] = share
    return steering
