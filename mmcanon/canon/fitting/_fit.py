"""From a set of photos to a fitted scorer: a start, rounds of re-alignment, and a verdict."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.canon._leaving_alone import suitable_leave_alone, suitable_sharpness
from mmcanon.canon._posterior import Posterior
from mmcanon.canon._verdict import LEAST_PHOTOS, Verdict, too_few, upright_verdict
from mmcanon.canon.scorers import FeatureScorer, Reading, as_logits, as_place, require_positive, turned
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, Spread, frechet_spread

from ._anchors import Anchors
from ._bank import FeatureBank, collect
from ._head_training import HeadTraining
from ._layout import Layout, find_layout, fit_foreground

UPRIGHTS = ("auto", "photo", "subject")

_FOLDS = 3
_ROUNDS = {"photo": 3, "subject": 6}  # with more, the heads of a photo run grow too sure of their mistakes
_STEPS_A_ROUND = 100
_LAST_STEPS = 400
_LEAST_FOLLOWING = 0.6
_FEATURES_SHARE_OF_TIME = 0.8


@dataclass(frozen=True)
class Fit:
    """What fitting found out.

    Args:
        upright: `'photo'` or `'subject'`, as given or chosen.
        verdict: Whether a common pose was found.
        leave_alone: The value of this `Canonicalizer` option that suits photos like these.
        rows: The images whose features were kept.
        reading: Of those images, each by a head that had not learnt from it.
        spreads: For each round, of the poses that were left once the earlier rounds' were undone.
    """

    upright: str
    verdict: Verdict
    leave_alone: float
    rows: Tensor
    reading: Reading
    spreads: list[Spread]


def fit_scorer(
    scorer: FeatureScorer,
    images: Sequence[Tensor],
    upright: str = "auto",
    anchors: Mapping[int, float] | None = None,
    rounds: int | None = None,
    seed: int = 0,
    progress: Callable[[float], None] = lambda share: None,
) -> Fit:
    """Train the scorer's heads in place, on the device where it is.

    Args:
        scorer: Its `memory_mb` bounds how many of the images are used.
        images: Normalised (3, h, w) images. Each is read once, so the sequence may load them on demand.
        upright: `'photo'` keeps the way up that most photos have. `'subject'` brings the subjects to a common pose,
            however they were photographed. `'auto'` does that only for one kind of subject that points every way.
        anchors: The known turn of some images, in degrees, by their index.
            With `'subject'`, they fix which way is up.
        rounds: How often the photos are re-aligned by what has been learnt so far. By default 3 or 6.
        seed: For all random draws. The global generator is left as it is.
        progress: Called with the share of the work that is done.

    Returns:
        The verdict, and what was read off the images. The scorer itself holds the trained heads.
    """
    if not isinstance(scorer, FeatureScorer):
        raise InputError(f"Only a FeatureScorer is fitted, and a {type(scorer).__name__} learns from its prior")
    if upright not in UPRIGHTS:
        raise InputError(f"upright must be auto, photo or subject, not {upright!r}")
    if len(images) == 0:
        raise InputError("There are no images to fit the scorer on")
    if wrong := [
        row for row, turn in (anchors or {}).items() if row not in range(len(images)) or not math.isfinite(turn)
    ]:
        raise InputError(f"An anchor is the index of one of the {len(images)} images and an angle, unlike {wrong[0]}")
    require_positive(rounds=1 if rounds is None else rounds)
    with torch.random.fork_rng(devices=[]), torch.no_grad(), ExitStack() as precision:
        torch.default_generator.manual_seed(seed)
        bank = collect(scorer, images, anchors or {}, lambda share: progress(_FEATURES_SHARE_OF_TIME * share))
        precision.enter_context(torch.autocast(scorer.positions.device.type, enabled=False))  # all but the backbone
        known = Anchors(anchors or {}, bank.rows)
        layout = find_layout(scorer, bank, fit_foreground(scorer, bank))
        if upright == "auto":
            upright = "subject" if known.speak_of_subjects(layout) or layout.decides_the_pose else "photo"
        run = _Rounds(scorer, bank, known, layout if upright == "subject" else None)
        rounds = rounds or _ROUNDS[upright]
        for number in range(rounds):
            run.realign(trusted=0.5 + 0.4 * number / max(rounds - 1, 1))
            progress(1 - (1 - _FEATURES_SHARE_OF_TIME) * (rounds - number) / (rounds + 1))
        scorer.head.load_state_dict(run.last_head().head.state_dict())
        scorer.is_fitted.fill_(True)
        reading = Reading(run.logits, _places(scorer, bank) if scorer.locates else None)
    found = Posterior(run.logits).peak()[0]
    return Fit(upright, _verdict(found, upright, layout, known), run.leave_alone, bank.rows, reading, run.spreads)


class _Rounds:
    """Each photo is judged by a head that never learns from it, so none can confirm its own wrong angle."""

    def __init__(self, scorer: FeatureScorer, bank: FeatureBank, anchors: Anchors, layout: Layout | None) -> None:
        self._anchors, self._keeps_photos = anchors, layout is None
        self._new_head = lambda: HeadTraining(scorer, bank, reads_scene=self._keeps_photos)
        self._heads = [self._new_head() for _ in range(_FOLDS)]
        self._fold = torch.randperm(len(bank)) % _FOLDS
        self._fold[anchors.photos] = torch.arange(len(anchors)) % _FOLDS
        self._bins = scorer.bins
        self._angles, self._sureness = torch.zeros(len(bank)), torch.ones(len(bank))
        if layout is not None and anchors.contradict(layout.angles):
            self._sureness = torch.zeros(len(bank))  # then the anchors alone start the rounds
        elif layout is not None:
            self._angles, self._sureness = layout.angles + self._common_angle(layout.angles), layout.strengths
        self.logits = torch.zeros(len(bank), scorer.bins)
        self.leave_alone = self._sharpness = 1.0
        self.spreads: list[Spread] = []

    def realign(self, trusted: float) -> None:
        """`trusted` is the share of the photos to learn from, the surest first, where none is taken to be upright."""
        photos, angles = self._teachers(trusted), self._anchors.pinned(self._angles)
        waves = []
        for fold, head in enumerate(self._heads):
            head.learn(photos[self._fold[photos] != fold], angles, _STEPS_A_ROUND)
            waves.append(head.waves((self._fold == fold).nonzero()[:, 0]))
        unseen = torch.cat(waves)[self._fold.argsort(stable=True).argsort()]
        common = self._common_angle(Posterior(as_logits(unseen, self._bins)).peak()[0].angle)
        self.logits = as_logits(turned(unseen, common), self._bins)
        if self._keeps_photos:
            self._sharpness = suitable_sharpness(self.logits)
            self.logits = self._sharpness * self.logits
        posterior = Posterior(self.logits)
        pose, self._sureness = posterior.peak()
        self._angles = pose.angle
        if self._keeps_photos:
            self.leave_alone = suitable_leave_alone(self.logits)
            is_upright = posterior.odds_of_a_turn() <= math.log(self.leave_alone)
            self._angles = pose.angle.masked_fill(is_upright, 0)
            self._sureness = (is_upright | (self._sureness > 0.7)).float()
        self.spreads.append(frechet_spread(Pose(self._angles - angles)))

    def last_head(self) -> HeadTraining:
        head = self._new_head()
        head.learn(self._teachers(0.9), self._anchors.pinned(self._angles), _LAST_STEPS)
        head.head.sharpness.fill_(self._sharpness)
        return head

    def _common_angle(self, angles: Tensor) -> Tensor:
        """What to add to all angles, so that up is where the anchors say or else where most subjects point."""
        common, usual = self._anchors.common_angle(angles), torch.exp(1j * angles).mean()
        if self._keeps_photos:  # an anchor is then only one more photo to learn from
            return torch.zeros(())
        return common if len(self._anchors) or usual.abs() < 0.3 else -usual.angle()

    def _teachers(self, trusted: float) -> Tensor:
        count = len(self._angles) if self._keeps_photos else math.ceil(trusted * len(self._angles))
        surest = self._sureness.argsort(descending=True, stable=True)[:count]
        return self._anchors.added_to(surest[self._sureness[surest] > 0])


def _places(scorer: FeatureScorer, bank: FeatureBank) -> Pose:
    device, places = scorer.positions.device, []
    for photos in bank.batches():
        tokens = scorer.standardised(bank.tokens[photos].to(device))
        places.append(scorer.place_in(tokens, Pose(-bank.turns[photos]).to(device)).mean(dim=1).cpu())
    return as_place(torch.cat(places))


def _verdict(found: Pose, upright: str, layout: Layout, anchors: Anchors) -> Verdict:
    by_anchors = anchors.verdict(found.angle)
    if by_anchors is not None and (upright == "subject" or not by_anchors.found):
        return by_anchors
    if upright == "photo":
        return upright_verdict(found)
    if len(found) < LEAST_PHOTOS:
        return too_few(len(found))
    alike = f"{max(layout.shared, 0):.0%} of the layout of their parts"
    if not layout.is_one_kind:
        return Verdict(False, f"the photos do not show one kind of subject, since they share only {alike}")
    gaps = torch.exp(1j * (found.angle - layout.angles))
    following = ((gaps * gaps.mean().conj()).angle().abs() <= math.radians(30)).float().mean().item()
    is_found = following >= _LEAST_FOLLOWING
    joint = "and" if is_found else "but only"
    return Verdict(
        is_found, f"the subjects share {alike}, {joint} {following:.0%} of the poses follow it to within 30°"
    )
