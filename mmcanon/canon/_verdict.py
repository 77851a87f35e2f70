"""Was a common pose found? Only outside evidence counts: a scorer that follows the background agrees with itself."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._canonicalizer import Canonicalizer
from ._matching import LookAlikes
from .scorers import Scorer

LEAST_PHOTOS = 30
LEAST_ANCHORS = 6
CLOSE_DEGREES = 30

_LEAST_CLOSE_ANCHORS = 0.7
_UPRIGHT_DEGREES = 45
_LEAST_UPRIGHT = 0.6  # a guess gets 0.25
_LEAST_CONFIDENCE = 0.5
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


class Likeness(NamedTuple):
    """How far the poses agree with the way that similar subjects are turned against each other.

    `agreement` is that share and `needed` its pass mark. `of` says what it is a share of.
    """

    agreement: float
    needed: float
    of: str


def weigh(
    poses: Pose,
    *,
    is_unseen: Tensor | None = None,
    confidence: Tensor | None = None,
    likeness: Likeness | None = None,
    anchor_errors: Pose | None = None,
    mostly_upright: bool = True,
) -> Verdict:
    """The verdict on the poses of some photos, by the best evidence that there is.

    That is first the anchors, then the `likeness` of the subjects if they are meant to share a pose, and otherwise
    the way up that the photos were taken.
    """
    if anchor_errors is not None and len(anchor_errors) >= LEAST_ANCHORS:
        close, count = int((anchor_errors.degrees.abs() <= CLOSE_DEGREES).sum()), len(anchor_errors)
        evidence = f"{close} of the {count} anchors were found to within {CLOSE_DEGREES}° without learning from them"
        if close < _LEAST_CLOSE_ANCHORS * count:
            return Verdict(False, f"only {evidence}")
        if likeness is not None:
            return Verdict(True, evidence)
    median = 1.0 if confidence is None else confidence.median().item()
    if median < _LEAST_CONFIDENCE and likeness is None and mostly_upright:
        return Verdict(False, f"the poses did not settle: half of them have a confidence of {median:.2f} or less")
    if len(poses) < LEAST_PHOTOS:
        return Verdict(None, f"a check needs {LEAST_PHOTOS} photos, and has {len(poses)}")
    if likeness is not None:
        evidence = f"{likeness.agreement:.0%} of {likeness.of}, and the pass mark is {likeness.needed:.0%}"
        if likeness.agreement < likeness.needed:
            return Verdict(False, f"only {evidence}, so the scorer may be following the background")
        return Verdict(True, evidence)
    return _against_as_shot(poses, is_unseen, mostly_upright)


def _against_as_shot(poses: Pose, is_unseen: Tensor | None, mostly_upright: bool) -> Verdict:
    is_fair = is_unseen is None or int(is_unseen.sum()) >= LEAST_PHOTOS
    if is_fair and is_unseen is not None:
        poses = poses[is_unseen]
    share = (poses.degrees.abs() <= _UPRIGHT_DEGREES).float().mean().item()
    evidence = (
        f"{share:.0%} of {len(poses):,} photos{' that the scorer had not learnt from' if is_fair else ''} were found "
        f"to within {_UPRIGHT_DEGREES}° of the way up that they were taken, where a guess gets 25%"
    )
    if share < _LEAST_UPRIGHT and mostly_upright:
        return Verdict(False, f"only {evidence}")
    if share < _LEAST_UPRIGHT:
        return Verdict(None, f"only {evidence}, which is right only if the rest are turned")
    if not is_fair:
        return Verdict(None, f"{evidence}, but it may have learnt them by heart")
    return Verdict(True, evidence)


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
    look_alikes, generator = LookAlikes(), torch.Generator().manual_seed(0)
    found, confidences = [Pose([])], [torch.zeros(0)]
    with canonicalizer.evaluating():
        bins = 4 if canonicalizer.reads_quarter_turns else canonicalizer.scorer.bins
        is_continuous = canonicalizer.scorer.continuous and not canonicalizer.reads_quarter_turns
        for images in batches:
            look_alikes.add(images)
            # Turned at random, or a scorer that always answers "upright" would pass.
            turn = Pose(torch.randint(bins, (len(images),), generator=generator) * math.tau / bins)
            pose, confidence = canonicalizer.posterior(turn.warp_batch(images, canonicalizer.fill)).peak()
            found.append(turn.inverse() @ pose.to("cpu"))
            confidences.append(confidence.cpu())
    poses, likeness = Pose.cat(found), None
    if len(poses) >= LEAST_PHOTOS:
        agreeing, possible = look_alikes.agreement(poses, step=0 if is_continuous else 360 / bins)
        if possible >= _LEAST_LIKENESS and canonicalizer.scorer.fitted_on != "scenes":  # which claims only a way up
            needed = _LEAST_SHARE_OF_LIKENESS * possible
            likeness = Likeness(agreeing, needed, "the subjects that look alike point the same way once aligned")
    confidence = torch.cat(confidences)
    return weigh(poses, is_unseen=is_unseen, confidence=confidence, likeness=likeness, mostly_upright=mostly_upright)


class Wording(NamedTuple):
    """How a user of one command asks for another scorer, for anchors and for a meaning of upright."""

    feature_scorer: str
    anchors: str
    upright: str  # with {} for the meaning

    def chosen(self, upright: str, reason: str) -> str:
        """What upright means and, if `'auto'` chose that, why and how to choose the other."""
        meaning = "the way up that the photos have" if upright == "photo" else "a common pose of the subjects"
        if not reason:
            return f"Upright is {meaning}."
        other = self.upright.format("subject" if upright == "photo" else "photo")
        return f"Upright is {meaning}, since {reason}. The other choice is {other}."

    def unclear(self, error: Exception) -> InputError:
        """The refusal for evidence that does not say what upright means."""
        photo, subject = self.upright.format("photo"), self.upright.format("subject")
        return InputError(f"{error}. Give {photo} to keep their way up, or {subject} to bring the subjects to one pose")


def advise(verdict: Verdict, scorer: Scorer, upright: str | None, wording: Wording) -> str:
    """What to try after this verdict on a scorer that was fitted to this meaning of upright."""
    if verdict.found is not False:
        return ""
    if scorer.fitted_on != "features":
        return f"For subjects in clutter, try {wording.feature_scorer}."
    anchors = f"give 16 or so known angles with {wording.anchors}"
    if upright == "subject":
        other = wording.upright.format("photo")
        return f"If the photos have a way up, try {other}. Otherwise {anchors}, or keep to one kind of subject."
    other = wording.upright.format("subject")
    return f"If the photos show one kind of subject that points every way, try {other}, or {anchors}."
