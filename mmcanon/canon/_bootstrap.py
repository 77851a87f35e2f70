"""One round of re-alignment: lines 7 and 8 of Algorithm 1."""

import math
from dataclasses import dataclass
from numbers import Real

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose, Spread, frechet_spread, scale_spread, shift_spread

from ._table import PoseTable

_NOTICEABLE = {"degrees": 0.9999, "zoom": 1.0199, "shift": 0.00999}


@dataclass(frozen=True)
class RoundReport:
    """What a round saw and did.

    Args:
        spread: Of the poses predicted for all samples, before the update.
        rows: The picked samples, the highest loss first.
        corrections: The pose that was undone for each pick.
        scale_spread: Of the predicted scales.
        shift_spread: Of the predicted shifts.
        mirrored: The share of samples that were found mirrored.
    """

    spread: Spread
    rows: Tensor
    corrections: Pose
    scale_spread: Spread
    shift_spread: Spread
    mirrored: float

    @property
    def moved(self) -> int:
        """How many picks were mirrored, or changed by at least a degree, 2% in size or 1% of the side in place."""
        return int(self.corrections.differs(**_NOTICEABLE).sum())

    @property
    def unchanged(self) -> int:
        return len(self.rows) - self.moved


@dataclass(frozen=True)
class BootstrapRound:
    """Re-aligns the samples with the highest loss, as in Algorithm 1 of Schmidt and Stober. The defaults are theirs.

    Args:
        fraction: The share of all samples to pick, rounded up.
        min_confidence: Samples whose pose is less certain than this are never picked.
        recentre: Keep "upright" where most of the original images point, should the canonicalizer drift from it,
            and scale 1 at their median size.
        max_scale: No sample's corrections add up to a zoom, in or out, of more than this. Unlike angles, scales
            could drift without end.
    """

    fraction: float = 0.01
    min_confidence: float = 0.0
    recentre: bool = False
    max_scale: float = 1.5

    def __post_init__(self) -> None:
        if not isinstance(self.fraction, Real) or not 0 < float(self.fraction) <= 1:
            raise InputError(f"fraction must lie in (0, 1], not {self.fraction!r}; 1% is 0.01")
        if not isinstance(self.min_confidence, Real) or not 0 <= float(self.min_confidence) <= 1:
            raise InputError(f"min_confidence must lie in [0, 1], not {self.min_confidence!r}")
        if not isinstance(self.max_scale, Real) or not 1 <= float(self.max_scale) < math.inf:
            raise InputError(f"max_scale must be 1 or more, not {self.max_scale!r}")

    def apply(
        self, table: PoseTable, pose: Pose, confidence: Tensor, loss: Tensor, order: int | None = None
    ) -> RoundReport:
        """Update `table` from the pose, confidence and loss of each of its rows, as it now aligns them.

        `order` is N if the poses come from the finite group C_N, so that re-centring stays within it.
        """
        if not len(table) == len(pose) == len(confidence) == len(loss):
            raise ValueError(f"A round needs a pose, a confidence and a loss for each of {len(table)} samples")
        diverged = int((~(loss.isfinite() & pose.as_tensor().isfinite().all(dim=1))).sum())
        if diverged:
            raise InputError(f"Training has diverged: {diverged} samples have no finite loss. Lower the learning rate")
        ranked = loss.argsort(descending=True, stable=True)
        count = math.ceil(round(self.fraction * len(table), 6))  # 0.07 * 100 is a little over 7
        rows = ranked[confidence[ranked] >= self.min_confidence][:count]
        corrections = pose[rows]
        if self.recentre:
            corrections = corrections @ common_pose(table[:] @ pose, order).inverse()
        so_far = table[rows].scale
        # A table that was seeded beyond the bound may stay there, but go no further.
        low, high = (1 / (self.max_scale * so_far)).clamp(max=1), (self.max_scale / so_far).clamp(min=1)
        corrections = corrections.replace(scale=corrections.scale.clamp(low, high))
        table.compose(rows, corrections)
        mirrored = pose.mirror.float().mean().item()
        return RoundReport(frechet_spread(pose), rows, corrections, scale_spread(pose), shift_spread(pose), mirrored)


def common_pose(poses: Pose, order: int | None = None) -> Pose:
    """Where most of the poses point, and their median scale and shift."""
    # Not the Fréchet mean: a few upside-down images drag that, while they leave the resultant's direction alone.
    angle = torch.atan2(poses.angle.sin().sum(), poses.angle.cos().sum())
    if order is not None:
        angle = (angle * order / math.tau).round() * math.tau / order
    return Pose(angle, poses.scale.median(), poses.shift.median(dim=0).values)
