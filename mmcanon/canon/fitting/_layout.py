"""What the features say before any training: where the subject is, and which way its parts are laid out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.canon._verdict import CLOSE_DEGREES, Likeness
from mmcanon.canon.scorers import FeatureScorer, centre_and_radius
from mmcanon.geometry import Pose

from ._bank import FeatureBank

_SAMPLE = 300  # photos whose tokens give the principal components
_COMPONENTS = 32
_FOREGROUND_COMPONENTS = 8
_CLEAR_OF_THE_RIM = 0.85
_ONE_KIND = 0.2  # of `Layout.shared`: mixed photos have 0.1, koi that bend 0.25, and bees 0.5
_MUCH_ALIKE = 0.35
_LEAST_FOLLOWING = 0.4  # a guess gets 0.17. The layout is only a start, and the rounds improve on it


@dataclass(frozen=True)
class Layout:
    """Each photo's features vary across its subject in some direction, which turns with the subject.

    Args:
        angles: That direction in each photo. Zero is the subjects' axis of symmetry, pointing the more usual way.
        strengths: How clearly each photo shows the common layout, from 0 to 1.
        shared: The share of a photo's layout that the others have too, once turned. It is high for one kind of subject.
    """

    angles: Tensor
    strengths: Tensor
    shared: float

    @property
    def is_one_kind(self) -> bool:
        return self.shared >= _ONE_KIND

    @property
    def is_laid_out(self) -> bool:
        """Specimens are laid out exactly upright or else astray. Living subjects lean by all amounts."""
        usual, vertical = torch.exp(1j * self.angles).mean().abs().item(), (2 * self.angles).cos().mean().item()
        return self.shared >= _MUCH_ALIKE and vertical >= 0.8 * usual > 0.3

    def lines_up(self, photos: Tensor, poses: Pose) -> bool:
        """Whether undoing these poses of some photos makes their subjects lean one way, or lie along one axis."""
        directions = torch.exp(1j * (self.angles[photos] - poses.angle))
        return bool(directions.mean().abs() >= 0.4 or directions.square().mean().abs() >= 0.7)

    def likeness(self, poses: Pose) -> Likeness:
        """How well these poses follow the layout, if the subjects have one in common."""
        if not self.is_one_kind:
            return Likeness(max(self.shared, 0), _ONE_KIND, "the layout of a subject's parts is shared by the others")
        gaps = torch.exp(1j * (poses.angle - self.angles))
        following = ((gaps * gaps.mean().conj()).angle().rad2deg().abs() <= CLOSE_DEGREES).float().mean().item()
        return Likeness(following, _LEAST_FOLLOWING, "the poses follow the layout that the subjects' parts share")


def _fit_foreground(scorer: FeatureScorer, bank: FeatureBank) -> Tensor:
    """Set the scorer's standardisation and foreground, and return the (channels, components) principal axes.

    Photographers put their subject near the middle. So the subject is whatever, among the ways in which tokens differ
    most, is more often found there.
    """
    sample = bank.tokens[torch.randperm(len(bank))[:_SAMPLE], :2].flatten(0, 1).to(scorer.token_mean)
    scorer.token_mean.copy_(sample.mean(dim=(0, 1)))
    scorer.token_spread.copy_((sample - scorer.token_mean).std().clamp(min=1e-6))
    distance = scorer.positions.norm(dim=1)
    is_inner = distance < _CLEAR_OF_THE_RIM
    tokens, nearness = scorer.standardised(sample)[:, is_inner], -distance[is_inner]
    # Each place's own mean is taken out, or the first component would only tell the mask's rim from the middle.
    usual = tokens.mean(dim=0)
    differences = (tokens - usual).flatten(0, 1)
    axes = torch.linalg.eigh((differences.T @ differences).cpu().double()).eigenvectors.flip(1).to(tokens)
    leading = axes[:, :_FOREGROUND_COMPONENTS]
    direction = leading @ ((nearness - nearness.mean()) @ usual @ leading)
    ground, subject = _two_means(tokens @ direction)
    gain = 12 / (subject - ground).clamp(min=1e-6)
    scorer.foreground.weight.copy_(gain * direction)
    scorer.foreground.bias.copy_(-gain * ground.lerp(subject, 0.65))
    return axes[:, :_COMPONENTS]


def find_layout(scorer: FeatureScorer, bank: FeatureBank) -> Layout:
    """It also sets the scorer's standardisation and foreground."""
    axes = _fit_foreground(scorer, bank)
    moments = torch.cat([_moments(scorer, tokens, turns, axes) for tokens, turns in bank.batches(scorer)])
    pattern = _leading(moments)
    # A subject that is its own mirror image varies only along its axis: upright, its pattern is imaginary.
    pattern = pattern * torch.exp(-0.5j * (-pattern.square().sum()).angle())
    found = moments @ pattern.conj()
    found = found if found.sum().real >= 0 else -found
    # Measured across two halves: any few photos have much in common with their own mean.
    first, second = moments[0::2], moments[1::2]
    across = [own @ _leading(other).conj() for own, other in ((first, second), (second, first)) if len(other)]
    shared = torch.cat(across).abs().square().mean().nan_to_num()
    return Layout(found.angle(), found.abs(), shared.item())


def _moments(scorer: FeatureScorer, tokens: Tensor, turns: Tensor, axes: Tensor) -> Tensor:
    """(photos, components), complex and of unit length: the direction in which each component rises."""
    weights, positions = scorer.subject_weights(tokens), scorer.positions
    for is_last in (False, True):
        offsets = positions - centre_and_radius(weights, positions)[0][..., None, :]
        if not is_last:  # neighbours at the edge of the picture count for less
            weights = weights * (-2 * offsets.square().sum(dim=-1)).exp()
    weighted = offsets * (weights / weights.sum(dim=-1, keepdim=True))[..., None]
    right, down = (weighted.mT @ (tokens @ axes)).cpu().unbind(dim=-2)
    moments = (torch.complex(right, -down) * torch.exp(-1j * turns)[..., None]).mean(dim=1)
    return moments / moments.norm(dim=1, keepdim=True).clamp(min=1e-6)


def _leading(moments: Tensor) -> Tensor:
    return torch.linalg.eigh(moments.T @ moments.conj()).eigenvectors[:, -1]


def _two_means(values: Tensor) -> tuple[Tensor, Tensor]:
    low = high = values.mean()
    for _ in range(20):
        is_high = values > (low + high) / 2
        low, high = values[~is_high].mean().nan_to_num(), values[is_high].mean().nan_to_num()
    return low, high
