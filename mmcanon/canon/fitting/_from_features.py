"""Fitting a `FeatureScorer` on kept features: a start, and rounds of re-alignment by cross-validated heads."""

import math

import torch
from torch import Tensor

from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon._posterior import Posterior, Prior
from mmcanon.canon._verdict import LEAST_PHOTOS, Likeness, weigh
from mmcanon.canon.scorers import BLACK, AngleHead, FeatureScorer, Reading, as_logits, as_place, phase_shift
from mmcanon.geometry import Pose, Spread, frechet_spread

from ._anchors import Anchors
from ._bank import COPIES, FeatureBank, collect
from ._layout import Layout, find_layout
from ._task import Fit, Task, Trainer
from ._upright import Choice, Witness, choose_upright

_FOLDS = 3
_ROUNDS = {"photo": 3, "subject": 12}  # with more, the heads of a photo run grow too sure of their mistakes
_LEAST_ROUNDS = 6
_SETTLED_DEGREES, _SETTLED_SHARE = 5, 0.99  # the last gains are among the few hard images, which a median would miss
_MOST_WITNESSED = 400
_LEAST_AGREEMENT = 0.7
_STEPS_A_ROUND = 100
_LAST_STEPS = 400
_FEATURES_SHARE_OF_TIME = 0.8

_BATCH = 64
_RATE = 4e-3
_PRIOR = Prior(concentration=30, outlier_share=0.05)
_KEPT_TOKENS = 0.75

_CAUTION = 20  # turning an upright photo does more harm than missing a turned one
_MOST_LEAVE_ALONE = 200.0
_NEVER_TURN = 1e30
_SHARPNESSES = (0.3, 0.4, 0.5, 0.65, 0.8, 1.0)


def fit_from_features(scorer: FeatureScorer, task: Task) -> Fit:
    witness = Witness(scorer, task) if task.upright == "auto" else None
    bank = collect(scorer, task, lambda share: task.progress(_FEATURES_SHARE_OF_TIME * share))
    with torch.autocast(scorer.device.type, enabled=False):  # only the backbones run in a caller's mixed precision
        anchors, layout = Anchors(task.anchors, bank.rows), find_layout(scorer, bank)
    choice = Choice(task.upright, "") if witness is None else choose_upright(witness, bank.rows, layout, anchors)
    run = _Rounds(scorer, bank, anchors, choice)
    if choice.upright == "subject":
        run.start_from_layout(layout)
    elif witness is not None and choice.is_sideways:
        asked = torch.randperm(len(bank))[:_MOST_WITNESSED]
        run.start_from_witness(asked, *witness.quarter_turns(bank.rows[asked]))
    with torch.autocast(scorer.device.type, enabled=False):
        rounds = task.rounds or _ROUNDS[choice.upright]
        for number in range(rounds):
            run.realign(keep_fraction=min(0.5 + 0.08 * number, 0.9))
            task.progress(1 - (1 - _FEATURES_SHARE_OF_TIME) * (rounds - number) / (rounds + 1))
            if task.rounds is None and run.has_settled:
                break
        scorer.head.load_state_dict(run.last_head().state_dict())
        scorer.is_fitted.fill_(True)
        reading = Reading(run.logits, _subject_places(scorer, bank) if scorer.locates else None)
    poses = Posterior(run.logits).peak()[0]
    likeness = layout.likeness(poses) if choice.upright == "subject" else run.agreement_with_witness(poses)
    verdict = weigh(poses, likeness=likeness, anchor_errors=anchors.errors(poses.angle))
    canonicalizer = Canonicalizer(scorer, fill=BLACK, turns=run.turns, leave_alone=run.leave_alone)
    canonicalizer.to(scorer.device).eval()
    return Fit(canonicalizer, choice.upright, verdict, bank.rows, reading, run.spreads, choice.reason)


class _Head:
    """A new angle head, which can be trained further as the photos' angles are revised."""

    def __init__(self, scorer: FeatureScorer, bank: FeatureBank, reads_scene: bool, steps: int) -> None:
        self._scorer, self._bank, self._steps = scorer, bank, steps
        self.network = AngleHead(len(scorer.token_mean)).to(scorer.device)
        self.network.reads_scene.fill_(reads_scene)
        self._trainer = Trainer((self.network.parameters(), _RATE), warm_up=20 / steps)

    def learn(self, photos: Tensor, angles: Tensor) -> None:
        """From these photos of the bank. `angles` says how every photo in the bank is turned."""
        if len(photos):
            batches = photos[torch.randint(len(photos), (self._steps, _BATCH))]
            self._trainer.train((self._loss(rows, angles[rows]) for rows in batches), self._steps)

    def coefficients(self, photos: Tensor) -> Tensor:
        """The head's answer for each photo, on the CPU: the mean over its copies, turned back."""
        answers = [
            phase_shift(self.network(tokens, self._scorer.positions).cpu(), -turns).mean(dim=1)
            for tokens, turns in self._bank.batches(self._scorer, photos)
        ]
        return torch.cat(answers)

    def _loss(self, rows: Tensor, angles: Tensor) -> Tensor:
        scorer, count, copies = self._scorer, len(self._scorer.positions), torch.randint(COPIES, (_BATCH,))
        # With some tokens left out, no single one can carry a photo's answer.
        kept = torch.rand(_BATCH, count).argsort(dim=1)[:, : math.ceil(_KEPT_TOKENS * count)]
        tokens = scorer.standardised(self._bank.tokens[rows[:, None], copies[:, None], kept].to(scorer.device))
        logits = as_logits(self.network(tokens, scorer.positions[kept]), scorer.bins)
        origin = Pose(-(angles + self._bank.turns[rows, copies])).to(scorer.device)
        return _PRIOR.loss(Posterior(logits, origin=origin)).mean()


class _Rounds:
    """Each photo is judged by a head that never learns from it, so none can confirm its own wrong angle."""

    def __init__(self, scorer: FeatureScorer, bank: FeatureBank, anchors: Anchors, choice: Choice) -> None:
        self._scorer, self._bank, self._anchors, self._keeps_photos = scorer, bank, anchors, choice.upright == "photo"
        self._heads = [_Head(scorer, bank, self._keeps_photos, _STEPS_A_ROUND) for _ in range(_FOLDS)]
        self._fold = torch.randperm(len(bank)) % _FOLDS
        self._fold[anchors.photos] = torch.arange(len(anchors)) % _FOLDS
        self._angles, self._confidence = torch.zeros(len(bank)), torch.ones(len(bank))
        self._witnessed: tuple[Tensor, Pose] | None = None
        self.logits = torch.zeros(len(bank), scorer.bins)
        self.turns = 4 if choice.is_sideways else None
        self.leave_alone = self._sharpness = 1.0
        self.spreads: list[Spread] = []
        self.has_settled = False

    def start_from_layout(self, layout: Layout) -> None:
        if self._anchors.contradict(layout.angles):
            self._confidence = torch.zeros(len(self._bank))  # then the anchors alone start the rounds
        else:
            self._angles, self._confidence = layout.angles + self._common_angle(layout.angles), layout.strengths

    def start_from_witness(self, photos: Tensor, poses: Pose, is_sure: Tensor) -> None:
        self._witnessed = photos[is_sure], poses[is_sure]
        self._confidence = torch.zeros(len(self._bank))
        self._angles[photos], self._confidence[photos] = poses.angle, is_sure.float()

    def agreement_with_witness(self, poses: Pose) -> Likeness | None:
        if self._witnessed is None:
            return None
        photos, witnessed = self._witnessed
        share = ((witnessed.inverse() @ poses[photos]).degrees.abs() < 45).float().mean().item()
        return Likeness(share, _LEAST_AGREEMENT, "the poses agree with the ready-made canonicalizer where that is sure")

    def realign(self, keep_fraction: float) -> None:
        photos, angles = self._pseudo_labelled(keep_fraction), self._anchors.pinned(self._angles)
        answers = []
        for fold, head in enumerate(self._heads):
            head.learn(photos[self._fold[photos] != fold], angles)
            answers.append(head.coefficients((self._fold == fold).nonzero()[:, 0]))
        unseen = torch.cat(answers)[self._fold.argsort(stable=True).argsort()]
        common = self._common_angle(Posterior(as_logits(unseen, self._scorer.bins)).peak()[0].angle)
        self.logits = as_logits(phase_shift(unseen, common), self._scorer.bins)
        if self._keeps_photos:
            self._calibrate()
        posterior = Posterior(self.logits) if self.turns is None else Posterior(self.logits).in_turns(self.turns)
        pose, self._confidence = posterior.peak()
        self._angles = pose.angle
        if self._keeps_photos:
            is_upright = posterior.odds_of_a_turn() <= math.log(self.leave_alone)
            self._angles = pose.angle.masked_fill(is_upright, 0)
            self._confidence = (is_upright | (self._confidence > 0.7)).float()
        if self._witnessed is not None:
            photos, poses = self._witnessed
            self._angles[photos], self._confidence[photos] = poses.angle, 1
        changes = Pose(self._angles - angles)
        self.spreads.append(frechet_spread(changes))
        steady = (changes.degrees.abs() < _SETTLED_DEGREES).float().mean().item()
        self.has_settled = len(self.spreads) >= _LEAST_ROUNDS and steady >= _SETTLED_SHARE

    def last_head(self) -> AngleHead:
        head = _Head(self._scorer, self._bank, self._keeps_photos, _LAST_STEPS)
        head.learn(self._pseudo_labelled(0.9), self._anchors.pinned(self._angles))
        head.network.sharpness.fill_(self._sharpness)
        return head.network

    def _calibrate(self) -> None:
        """Make the logits no surer than they should be, and prefer no turn as far as the photos seem to be upright."""
        self._sharpness = max(_SHARPNESSES, key=lambda factor: _upright_share(factor * self.logits)[1])
        self.logits = self._sharpness * self.logits
        share = _upright_share(self.logits)[0]
        self.leave_alone = min(max(_CAUTION * share / (1 - share), 1.0), _MOST_LEAVE_ALONE)
        if len(self._bank) < LEAST_PHOTOS:  # so few cannot teach which of them are turned
            self.leave_alone = _NEVER_TURN

    def _common_angle(self, angles: Tensor) -> Tensor:
        """What to add to all angles, so that up is where the anchors say or else where most subjects point."""
        if self._keeps_photos:  # an anchor is then only one more photo to learn from
            return torch.zeros(())
        usual = torch.exp(1j * angles).mean()
        if len(self._anchors) or usual.abs() < 0.3:
            return self._anchors.common_angle(angles)
        return -usual.angle()

    def _pseudo_labelled(self, keep_fraction: float) -> Tensor:
        """The photos to learn from. Where none is taken to be upright, they are this share of the most confident."""
        count = len(self._angles) if self._keeps_photos else math.ceil(keep_fraction * len(self._angles))
        photos = self._confidence.argsort(descending=True, stable=True)[:count]
        return self._anchors.added_to(photos[self._confidence[photos] > 0])


def _upright_share(logits: Tensor) -> tuple[float, float]:
    """If some photos are upright and the rest turned at random: the likeliest share, and its log likelihood."""
    upright = logits.float().softmax(dim=1)[:, 0] * logits.shape[1]
    share = upright.new_tensor(0.5)
    for _ in range(100):
        share = (share * upright / (share * upright + 1 - share)).mean().clamp(max=0.999)
    return share.item(), (share * upright + 1 - share).log().mean().item()


def _subject_places(scorer: FeatureScorer, bank: FeatureBank) -> Pose:
    places = [scorer.place_in(tokens, Pose(-turns).to(scorer.device)) for tokens, turns in bank.batches(scorer)]
    return as_place(torch.cat(places).mean(dim=1).cpu(), scorer.margin)
