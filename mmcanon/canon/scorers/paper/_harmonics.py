"""Circular harmonics on the pixel grid: filters that can be turned by any angle."""

import math

import torch
from torch import Tensor

MAX_FREQUENCY = 2


def harmonics(frequency: int, size: int) -> Tensor:
    """Complex (count, size, size) filters, each a radial profile times exp(i * frequency * angle).

    They are Gaussian derivatives up to second order, which is all that a 3 x 3 filter can hold in every direction.
    Their norm halves with each order: the finest detail is where the grid shows most.
    """
    if abs(frequency) > MAX_FREQUENCY:
        return torch.zeros(0, size, size, dtype=torch.complex128)
    steps = torch.arange(size, dtype=torch.float64) - size // 2
    z = torch.complex(steps, -steps[:, None])  # y runs down, and angles counter-clockwise
    # On 3 x 3, only the weights 1, 4, 1 give the two halves of frequency 2 the same gain.
    profile = 0.25 ** steps.abs() if size == 3 else torch.exp(-0.5 * (steps / (size / 6)).square())
    weight = profile * profile[:, None] / profile.sum() ** 2
    if frequency == 0:
        squared = z.abs().square()
        filters = torch.stack([weight, weight * (squared - (weight * squared).sum())]).to(z.dtype)
    else:
        filters = (weight * (z if frequency > 0 else z.conj()) ** abs(frequency))[None]
    orders = torch.tensor([abs(frequency)] if frequency else [0, 2])
    norms = torch.linalg.vector_norm(filters, dim=(1, 2))
    return (filters / (norms * 2**orders)[:, None, None])[norms > 1e-12]  # at size 1, all derivatives vanish


def fourier_basis(count: int, max_frequency: int = MAX_FREQUENCY) -> Tensor:
    """(count, coefficients): the orthonormal Fourier basis at `count` evenly spaced angles."""
    angles = torch.arange(count, dtype=torch.float64) * math.tau / count
    columns = [torch.ones_like(angles)]
    for frequency in range(1, max_frequency + 1):
        columns += [math.sqrt(2) * (frequency * angles).cos(), math.sqrt(2) * (frequency * angles).sin()]
    return torch.stack(columns, dim=1).float()
