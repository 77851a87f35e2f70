"""Was a common pose found? Only outside evidence counts: a scorer that follows the background agrees with itself."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.geometry import Pose

from ._canonicalizer import Canonicalizer
from ._matching import LookAlikes
from .scorers import SceneScorer

LEAST_PHOTOS = 30

_UPRIGHT_DEGREES = 45
_LEAST_UPRIGHT = 0.6  # a guess gets 0.25
_LEAST_LIKENESS = 0.65  # clutter reaches 0.43, and moths and bees 0.85
_LEAST_SHARE_OF_LIKENESS = 0.8


@dataclass(frozen=True)
class Verdict:
    """`found` says whether there is a common pose, and is None if the photos cannot tell. `evidence` says why."""

    found: bool | None
    evidence: str

    @property
    def headline(self) -> str:
        if self.found is None:
            return "The poses are unchecked"
        return "A common pose was found" if self.found else "No common pose was found"

    def __str__(self) -> str:
        return f"{self.headline}: {self.evidence}."


def too_few(count: int) -> Verdict:
    return Verdict(None, f"a check needs {LEAST_PHOTOS} photos, and has {count}")


def upright_verdict(poses: Pose, is_unseen: bool = True) -> Verdict:
    """The photographers are the witness: turned copies should be put back the way that their photos were taken."""
    if len(poses) < LEAST_PHOTOS:
        return too_few(len(poses))
    share = (poses.degrees.abs() <= _UPRIGHT_DEGREES).float().mean().item()
    evidence = (
        f"{share:.0%} of {len(poses):,} photos{' that the scorer had not learnt from' if is_unseen else ''} were found "
        f"to within {_UPRIGHT_DEGREES}° of the way up that they were taken, where a guess gets 25%"
    )
    if share < _LEAST_UPRIGHT:
        return Verdict(False, f"only {evidence}")
    return Verdict(True, evidence) if is_unseen else Verdict(None, f"{evidence}, but it may have learnt them by heart")


@torch.no_grad()
def judge(
    canonicalizer: Canonicalizer,
    batches: Iterable[Tensor],
    is_unseen: Tensor | None = None,
    mostly_upright: bool = True,
) -> Verdict:
    """Check a canonicalizer on (n, channels, h, w) batches of photos, without labels.

    Where the subjects look alike, their outlines show how they are turned against each other, and the poses must
    agree with that. Otherwise the photos must be found the way up that they were taken.

    Args:
        canonicalizer: Its options for leaving images alone do not count here.
        batches: Normalised as the canonicalizer expects, and on its device.
        is_unseen: For each photo, whether the canonicalizer has not learnt from it. By default, true of all.
        mostly_upright: False if many photos may be turned, so that finding them turned is no failure.

    Returns:
        Whether a common pose was found, and the evidence in words.
    """
    look_alikes, found, generator = LookAlikes(), [], torch.Generator().manual_seed(0)
    scorer, was_training = canonicalizer.scorer, canonicalizer.training
    canonicalizer.eval()
    reads_corners = isinstance(scorer, SceneScorer) and canonicalizer._keeps_frame
    bins = 4 if reads_corners else scorer.bins
    for images in batches:
        look_alikes.add(images)
        # Turned at random, or a scorer that always answers "upright" would pass.
        turn = Pose(torch.randint(bins, (len(images),), generator=generator) * math.tau / bins)
        pose = canonicalizer.posterior(turn.warp_batch(images, canonicalizer.fill)).peak()[0]
        found.append(turn.inverse() @ pose.to("cpu"))
    canonicalizer.train(was_training)
    poses = Pose.cat([Pose([]), *found])
    if len(poses) < LEAST_PHOTOS:
        return too_few(len(poses))
    agreeing, possible = look_alikes.agreement(poses, step=0 if scorer.continuous and not reads_corners else 360 / bins)
    if possible < _LEAST_LIKENESS:
        unseen = poses if is_unseen is None else poses[is_unseen]
        verdict = upright_verdict(unseen) if len(unseen) >= LEAST_PHOTOS else upright_verdict(poses, is_unseen=False)
        if verdict.found is False and not mostly_upright:
            return Verdict(None, f"{verdict.evidence}, which is right only if the rest are turned")
        return verdict
    needed = _LEAST_SHARE_OF_LIKENESS * possible
    is_found = agreeing >= needed
    evidence = (
        f"{'' if is_found else 'only '}{agreeing:.0%} of subjects that look alike point the same way once aligned, "
        f"and the pass mark for these images is {needed:.0%}"
    )
    return Verdict(is_found, evidence if is_found else f"{evidence}, so the scorer may be following the background")
