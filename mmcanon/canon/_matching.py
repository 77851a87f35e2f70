"""Poses from likeness alone, for data in which no pose is the usual one.

The prior has nothing to hold on to there. But two similar pictures show how they are turned against each other, and
the leading eigenvector of all those turns makes them agree (angular synchronisation).
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from mmcanon.canon.scorers import middle_square, polar_grid
from mmcanon.geometry import Pose

_SIZE, _RADII, _SAMPLES, _FREQUENCIES = 48, 12, 48, 13
_TURNS = 72  # at which two pictures are compared
_NEIGHBOURS = 15
_MAX_ANCHORS = 2500  # each picture is compared with these, so time grows linearly beyond them


@torch.no_grad()
def match_poses(batches: Iterable[Tensor]) -> Pose:
    """A pose for each image, such that similar subjects point the same way (angular synchronisation; Singer, 2011).

    Upright is where most images point or, if they point everywhere, along the subjects' axis of symmetry.

    Args:
        batches: (n, channels, h, w) images whose subjects are near the middle.

    Returns:
        The poses of all images, in order. If the matches are too few or disagree, none is turned.
    """
    spectra = torch.cat([_spectra(batch).cpu() for batch in batches])
    count = len(spectra)
    if count < 3:
        return Pose(torch.zeros(count))
    turns = _turns_between_neighbours(spectra)
    phases = _leading_phases(turns)
    if not _is_trusted(phases, turns):
        return Pose(torch.zeros(count))
    resultant = phases.mean()
    if abs(resultant) > min(3 / math.sqrt(count), 0.5):  # more than chance gives
        phases = _leaning_upright(phases * resultant.conj() / abs(resultant), turns, pull=abs(resultant) / 2)
        return Pose(np.angle(phases) - np.angle(phases.mean()))
    found = Pose(np.angle(phases))
    return _axis_of_symmetry(spectra, found) @ found


class LookAlikes:
    """How the subjects of similar pictures are turned against each other, as a witness for poses found otherwise."""

    def __init__(self) -> None:
        self._spectra: list[Tensor] = []

    def add(self, images: Tensor) -> None:
        # The middle alone, since further out the background would outvote the subject.
        square = middle_square(images)
        margin = round(0.15 * square.shape[-1])
        self._spectra.append(_spectra(square[..., margin : -margin or None, margin : -margin or None]).cpu())

    def agreement(self, poses: Pose, step: float = 0) -> tuple[float, float]:
        """The share of look-alike pairs that these poses bring together, and the share that matching outlines does.

        `step` is the distance between the poses' possible angles in degrees, if they are not continuous.
        """
        turns = _turns_between_neighbours(torch.cat(self._spectra))
        pairs = turns.tocoo()

        def share(phases: np.ndarray, degrees: float) -> float:
            gaps = np.angle(pairs.data * phases[pairs.row].conj() * phases[pairs.col], deg=True)
            return float((abs(gaps) <= degrees).mean())

        return share(np.exp(1j * poses.angle.numpy()), 20 + step * 0.75), share(_leading_phases(turns), 20)


def _spectra(images: Tensor) -> Tensor:
    """(n, 2 * radii, frequencies): how edges run against each ring, as Fourier series of unit norm.

    Edges have no sign here, so a pale subject on dark ground matches a dark one on pale ground.
    """
    small = F.interpolate(middle_square(images).float(), _SIZE, mode="bilinear", antialias=True)
    down, right = torch.gradient(small, dim=(2, 3))
    edges = torch.complex(right, -down).square().sum(dim=1)
    edges = edges / (edges.abs() + 1e-5 * edges.abs().mean(dim=(1, 2), keepdim=True) + 1e-30) ** 0.75
    smooth = F.avg_pool2d(F.avg_pool2d(torch.stack([edges.real, edges.imag], dim=1), 3, 1, 1), 3, 1, 1)
    grid = polar_grid(_RADII, _SAMPLES, reach=0.85).to(smooth).expand(len(smooth), -1, -1, -1)
    rings = torch.complex(*F.grid_sample(smooth, grid, align_corners=False).unbind(dim=1))
    rings = rings * _phasors(torch.tensor([-2]), _SAMPLES).to(rings.device)
    rings = rings * torch.arange(1, _RADII + 1, device=rings.device).sqrt()[:, None]  # by the area each stands for
    spectra = torch.fft.rfft(torch.stack([rings.real, rings.imag], dim=1))[..., :_FREQUENCIES]
    spectra[..., 0] = 0
    return (spectra / torch.linalg.vector_norm(spectra, dim=(2, 3), keepdim=True).clamp(min=1e-20)).flatten(1, 2)


def _turns_between_neighbours(spectra: Tensor) -> sparse.csr_matrix:
    """Hermitian, with exp(i * (angle of a - angle of b)) at [a, b] where one is among those most like the other."""
    count = len(spectra)
    anchors = torch.randperm(count, generator=torch.Generator().manual_seed(0))[:_MAX_ANCHORS]
    references = spectra[anchors].permute(2, 1, 0).conj().contiguous()
    phasors = torch.view_as_real(_phasors(-torch.arange(_FREQUENCIES), _TURNS)).permute(0, 2, 1).flatten(0, 1)
    neighbours = _neighbours(count)
    columns, turns = [], []
    for rows in torch.arange(count).split(64):
        products = (spectra[rows].permute(2, 0, 1) @ references).permute(1, 2, 0).contiguous()
        likeness, turn = (torch.view_as_real(products).flatten(2) @ phasors).max(dim=-1)
        nearest = likeness.masked_fill(rows[:, None] == anchors, -math.inf).topk(neighbours, dim=1).indices
        columns.append(anchors[nearest])
        turns.append(turn.gather(1, nearest))
    places = np.arange(count).repeat(neighbours), torch.cat(columns).flatten().numpy()
    values = np.exp(1j * torch.cat(turns).flatten().numpy() * math.tau / _TURNS)
    one_way = sparse.csr_matrix((values, places), shape=(count, count))
    return one_way + one_way.conj().T


def _leading_phases(turns: sparse.csr_matrix) -> np.ndarray:
    """By power iteration, whose leftovers still agree within a group of pictures that is cut off from the rest."""
    weights = sparse.diags(_link_counts(turns) ** -0.5)
    normalised = weights @ turns @ weights
    vector = np.exp(1j * np.random.default_rng(0).uniform(0, math.tau, turns.shape[0]))
    for _ in range(1000):
        vector = normalised @ vector + vector
        vector /= np.linalg.norm(vector)
    return np.exp(1j * np.angle(vector))


def _is_trusted(phases: np.ndarray, turns: sparse.csr_matrix) -> bool:
    """Whether the turns agree well enough with these poses. Noise reaches 0.46, and 1,653 moths 0.95."""
    count = len(phases)
    links = 2 * count * _neighbours(count)
    agreement = (phases.conj() @ (turns @ phases)).real / links
    has_usual_pose = turns.sum().real / links > 0.3  # then the prior can do without matching, so more is asked of it
    return agreement > (0.95 if count < 50 else 0.9 if has_usual_pose else 0.55)


def _neighbours(count: int) -> int:
    return min(_NEIGHBOURS, max(count // 4, 2))


def _leaning_upright(phases: np.ndarray, turns: sparse.csr_matrix, pull: float) -> np.ndarray:
    """The eigenvector says little about pictures that are unlike the rest. Those are taken to be upright."""
    votes = sparse.diags(1 / _link_counts(turns)) @ turns
    for _ in range(10):  # turns a whole group that is cut off
        phases = np.exp(1j * np.angle(votes @ phases + pull))
    for _ in range(3):  # lets go of each picture whose neighbours agree
        advice = votes @ phases
        phases = np.where(abs(advice) > pull, np.exp(1j * np.angle(advice)), 1)
    return phases


def _link_counts(turns: sparse.csr_matrix) -> np.ndarray:
    return np.asarray(abs(turns).sum(axis=1))[:, 0].clip(min=1)


def _axis_of_symmetry(spectra: Tensor, poses: Pose) -> Pose:
    """How the mean aligned picture is turned from where it is most like its mirror image."""
    frequencies = torch.arange(_FREQUENCIES)
    mean = (spectra * torch.exp(1j * frequencies * poses.angle[:, None])[:, None]).mean(dim=0)
    along, across = mean.square().split(_RADII)  # a mirror keeps the first half, and negates the second
    symmetry = ((along - across).sum(dim=0) @ _phasors(frequencies, 360)).real
    return Pose.from_degrees(symmetry.argmax() / 2)


def _phasors(frequencies: Tensor, count: int) -> Tensor:
    """exp(i * frequency * angle) at `count` evenly spaced angles."""
    return torch.exp(1j * frequencies[:, None] * torch.arange(count) * math.tau / count)
