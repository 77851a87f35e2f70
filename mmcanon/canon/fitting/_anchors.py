"""A few known angles, which say which way is up and show whether the rest can be trusted."""

from collections.abc import Mapping

import torch
from torch import Tensor

from mmcanon.canon._verdict import CLOSE_DEGREES, LEAST_ANCHORS
from mmcanon.geometry import Pose

from ._layout import Layout

_WEIGHT = 0.1  # a few anchors are repeated towards this share of a batch
_CANDIDATES = 200  # for the common angle


class Anchors:
    """`photos` are their places in the bank, and `poses` their known turns."""

    def __init__(self, degrees: Mapping[int, float], bank_rows: Tensor) -> None:
        self.photos = torch.isin(bank_rows, torch.tensor(list(degrees), dtype=torch.long)).nonzero()[:, 0]
        self.poses = Pose.from_degrees([degrees[row] for row in bank_rows[self.photos].tolist()])

    def __len__(self) -> int:
        return len(self.photos)

    def imply_subject_mode(self, layout: Layout) -> bool:
        """Whether they give the headings of subjects, and do not just mark a few photos that lie on their side."""
        # Cameras are held level or on their side, so slanted angles must be those of the subjects.
        is_slanted = ((self.poses.degrees + 45) % 90 - 45).abs() > 10
        if len(self) >= LEAST_ANCHORS and is_slanted.float().mean() > 0.5:
            return True
        # If photos that look like the rest are called turned, the rest are turned too.
        usual = torch.exp(1j * layout.angles).mean().angle()
        is_typical = Pose(layout.angles[self.photos] - usual).degrees.abs() <= CLOSE_DEGREES
        is_turned = self.poses.degrees.abs() > CLOSE_DEGREES
        return layout.is_one_kind and len(self) >= 3 and bool((is_typical & is_turned).float().mean() > 0.7)

    def common_angle(self, angles: Tensor) -> Tensor:
        """What to add to the bank's `angles` so that they best match the anchors. A few wrong ones do not sway it."""
        if not len(self):
            return torch.zeros(())
        gaps = torch.exp(1j * (self.poses.angle - angles[self.photos]))
        weights = (4 * ((gaps[:_CANDIDATES, None] * gaps.conj()).real - 1)).exp()
        return (weights[weights.sum(dim=1).argmax()] * gaps).sum().angle()

    def contradict(self, angles: Tensor) -> bool:
        is_close = self.errors(angles + self.common_angle(angles)).degrees.abs() <= CLOSE_DEGREES
        return len(self) >= LEAST_ANCHORS and int(is_close.sum()) < len(self) / 2

    def pinned(self, angles: Tensor) -> Tensor:
        return angles.index_put((self.photos,), self.poses.angle)

    def added_to(self, photos: Tensor) -> Tensor:
        """Photos to learn from, with the anchors repeated among them."""
        return torch.cat([photos, self.photos.repeat(min(max(int(_WEIGHT * len(photos) / max(len(self), 1)), 1), 8))])

    def errors(self, angles: Tensor) -> Pose:
        """By how much the bank's `angles` miss the anchors."""
        return Pose(angles[self.photos] - self.poses.angle)
