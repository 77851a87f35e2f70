"""An equivariant convolution in two steps, at a third or less of the dense kernel's multiplications.

In Fourier components, each output frequency reads only a few fixed filter responses of each input field. So those
are worked out first, as a sparse product, and the learnt part is a small matrix product over them.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor
from torch.nn import functional as F

_PIECE_PIXELS = 1024  # the responses are many times the input, and this many pixels' worth stay in the cache
_NOISE = 1e-5


class Factors:
    """A (count, components out, components in, size, size) basis of kernels, split into the two steps.

    `frame` is the orthonormal matrix that takes a field's components to Fourier ones: the constant, then a pair for
    each frequency. None says that they are those already.
    """

    def __init__(self, basis: Tensor, frame: Tensor | None = None) -> None:
        self.basis = basis.float().numpy()
        self.frame = None if frame is None else frame.double().numpy()

    def convolve(self, features: Tensor, weight: Tensor) -> Tensor:
        """`weight` is (fields out, fields in, count)."""
        mixers = [torch.einsum("oib,bpr->pori", weight, torch.from_numpy(shares)) for shares, _ in self.frequencies]
        pixels = features.permute(0, 2, 3, 1).contiguous()
        return _Convolve.apply(self, pixels, *(mixer.flatten(2).flatten(0, 1) for mixer in mixers)).permute(0, 3, 1, 2)

    @functools.cached_property
    def frequencies(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each one put out: every kernel's shares of its filters, and those (filters, components in, taps)."""
        basis = self.basis.astype(np.float64).reshape(*self.basis.shape[:3], -1)
        if self.frame is not None:
            basis = np.einsum("mp,bpqt,nq->bmnt", self.frame, basis, self.frame, optimize=True)
        found = []
        for part in np.split(basis, range(1, basis.shape[1], 2), axis=1):
            # The reduced echelon form spans the same filters with the fewest taps.
            _, upper, columns = linalg.qr(part.reshape(-1, part[0, 0].size), mode="economic", pivoting=True)
            rank = np.count_nonzero(np.abs(upper.diagonal()) > _NOISE * np.abs(upper[0, 0]))
            filters = linalg.solve_triangular(upper[:rank, :rank], upper[:rank])[:, columns.argsort()]
            shares = part.reshape(*part.shape[:2], -1)[..., columns[:rank]]
            found.append((shares.astype(np.float32), filters.reshape(rank, *part.shape[2:])))
        return found


class _Sparse:
    """A sparse matrix that multiplies a table with one column for each field."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = sparse.csr_array(matrix, dtype=np.float32)
        self.matrix.data[np.abs(self.matrix.data) < _NOISE] = 0
        self.matrix.eliminate_zeros()

    @functools.cached_property
    def transposed(self) -> "_Sparse":
        return _Sparse(self.matrix.T)

    def __matmul__(self, values: Tensor) -> Tensor:
        columns, starts, weights = map(torch.from_numpy, (self.matrix.indices, self.matrix.indptr, self.matrix.data))
        table = values.reshape(self.matrix.shape[1], -1)
        # This is the product. torch.sparse gives the same, but slower and with a warning.
        return F.embedding_bag(columns, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True)


class _Steps(NamedTuple):
    """The fixed linear maps on some images, whose rows run (image, y, x, component)."""

    pixels: int
    frame: _Sparse | None
    filters: list[_Sparse]

    def to_fourier(self, values: Tensor) -> Tensor:
        return values if self.frame is None else self.frame @ values

    def from_fourier(self, values: Tensor) -> Tensor:
        return values if self.frame is None else self.frame.transposed @ values

    def responses(self, values: Tensor) -> Iterator[Tensor]:
        fourier = self.to_fourier(values)
        return ((filters @ fourier).view(self.pixels, -1) for filters in self.filters)


@functools.lru_cache(maxsize=64)
def _steps(factors: Factors, count: int, height: int, width: int) -> _Steps:
    pixels, size = count * height * width, factors.basis.shape[-1]
    reach = range(-(size // 2), size // 2 + 1)
    shifts = [sparse.kron(sparse.eye(height, k=y), sparse.eye(width, k=x), "coo") for y in reach for x in reach]

    def spread(filters: np.ndarray) -> _Sparse:
        kept = np.where(np.abs(filters) < _NOISE, 0, filters)
        one_image = sum(sparse.kron(shift, kept[..., tap], "csr") for tap, shift in enumerate(shifts))
        return _Sparse(sparse.kron(sparse.eye(count), one_image, "csr"))

    frame = None if factors.frame is None else _Sparse(sparse.kron(sparse.eye(pixels), factors.frame, "csr"))
    return _Steps(pixels, frame, [spread(filters) for _, filters in factors.frequencies])


def _pieces(factors: Factors, features: Tensor) -> Iterator[tuple[slice, _Steps]]:
    total, height, width, _ = features.shape
    count = max(_PIECE_PIXELS // (height * width), 1)
    for start in range(0, total, count):
        yield slice(start, start + count), _steps(factors, min(count, total - start), height, width)


class _Convolve(torch.autograd.Function):
    """On (n, h, w, channels) features. Responses are worked out again for the gradient, which beats storing them."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx: Any, factors: Factors, features: Tensor, *mixers: Tensor) -> Tensor:
        ctx.factors = factors
        ctx.save_for_backward(features, *mixers)
        result = features.new_empty(*features.shape[:3], sum(map(len, mixers)))
        for piece, steps in _pieces(factors, features):
            mixed = torch.cat(list(map(F.linear, steps.responses(features[piece]), mixers)), dim=1)
            result[piece] = steps.from_fourier(mixed).view_as(result[piece])
        return result

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, *mixers = ctx.saved_tensors
        of_features, of_mixers = torch.empty_like(features), [torch.zeros_like(mixer) for mixer in mixers]
        for piece, steps in _pieces(ctx.factors, features):
            parts = steps.to_fourier(gradient[piece]).reshape(steps.pixels, -1).split(list(map(len, mixers)), dim=1)
            for of_mixer, part, responses in zip(of_mixers, parts, steps.responses(features[piece]), strict=True):
                of_mixer.addmm_(part.T, responses)
            spread = (
                f.transposed @ (part @ mixer) for f, part, mixer in zip(steps.filters, parts, mixers, strict=True)
            )
            of_features[piece] = steps.from_fourier(functools.reduce(torch.add, spread)).view_as(features[piece])
        return None, of_features, *of_mixers
