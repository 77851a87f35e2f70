"""Choosing what upright means, on the evidence of the ready-made canonicalizer and of the subjects' layout."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon._verdict import LEAST_PHOTOS
from mmcanon.canon.scorers import FeatureScorer
from mmcanon.errors import InputError, WeightsUnavailableError
from mmcanon.geometry import Pose

from ._anchors import Anchors
from ._layout import Layout
from ._task import Task

_ASKED = 64
_BATCH = 8
_LEVEL_DEGREES = 15
_HAVE_A_WAY_UP = 0.6  # of the pictures are upright as they are. A guess gets 0.25
_HAVE_NONE = 0.45
_MOSTLY_LEVEL = 0.6  # a guess gets a third
_SURE = 0.8
_OFTEN_SURE = 0.35  # sideways birds reach 0.55, and fish from above 0.02


class UnclearUprightError(InputError):
    """The message gives the evidence. A command adds the option to pass."""


class Choice(NamedTuple):
    """`is_sideways` is true of photos that have a way up, but mostly lie on their side or upside down."""

    upright: str
    reason: str
    is_sideways: bool = False


class Witness:
    """The ready-made canonicalizer, which has learnt the way up from other photos than these."""

    def __init__(self, scorer: FeatureScorer, task: Task) -> None:
        self._task, self._canonicalizer = task, _everyday(scorer.backbone_name).to(scorer.device)

    def quarter_turns(self, rows: Tensor) -> tuple[Pose, Tensor]:
        """The quarter turn of each of these images, and whether the witness is sure of it."""
        self._canonicalizer.turns = 4
        pose, confidence, _ = self._canonicalizer.estimate_all(map(self._squares, rows.split(_BATCH)))
        return pose, confidence > _SURE

    def level_share(self, rows: Tensor) -> float:
        """The share that it finds near a quarter turn. They are turned at random first, since it favours those."""
        self._canonicalizer.turns, turn = None, Pose(torch.rand(len(rows)) * math.tau)
        parts = torch.arange(len(rows)).split(_BATCH)
        turned = (turn[part].warp_batch(self._squares(rows[part]), self._canonicalizer.fill) for part in parts)
        degrees = (turn.inverse() @ self._canonicalizer.estimate_all(turned).pose).degrees
        return (((degrees + 45) % 90 - 45).abs() <= _LEVEL_DEGREES).float().mean().item()

    def _squares(self, rows: Tensor) -> Tensor:
        return self._task.squares(rows, self._canonicalizer.scorer.view_size)


def choose_upright(witness: Witness, rows: Tensor, layout: Layout, anchors: Anchors) -> Choice:
    """For the images in these rows."""
    if anchors.imply_subject_mode(layout):
        return Choice("subject", "the anchors give the headings of subjects")
    photos = torch.randperm(len(rows))[:_ASKED]
    asked = rows[photos]
    pose, is_sure = witness.quarter_turns(asked)
    as_shot, is_enough = (pose.degrees.abs() < 45).float().mean().item(), len(rows) >= LEAST_PHOTOS
    seen = f"the ready-made canonicalizer finds {as_shot:.0%} of {len(asked)} pictures upright as they are"
    if as_shot > _HAVE_NONE and is_enough and layout.is_laid_out:
        return Choice("subject", "the pictures show specimens of one kind, most of which are laid out the same way")
    if as_shot >= _HAVE_A_WAY_UP:
        return Choice("photo", seen)
    # A witness can be sure of a background that is lit from one side. Then its turns do not line the subjects up.
    is_credible = is_sure.float().mean() >= _OFTEN_SURE and (not layout.is_one_kind or layout.lines_up(photos, pose))
    if is_enough and is_credible and witness.level_share(asked) >= _MOSTLY_LEVEL:
        return Choice("photo", f"{seen}, and finds that most others lie on their side or upside down", True)
    if is_enough and as_shot <= _HAVE_NONE and layout.is_one_kind:
        return Choice("subject", f"{seen}, where a guess gets 25%, and they show one kind of subject")
    why = "they do not show one kind of subject" if not layout.is_one_kind else "that says neither yes nor no"
    raise UnclearUprightError(
        f"It is unclear whether these pictures have a way up: {seen}, and {why if is_enough else 'they are few'}"
    )


def _everyday(backbone: str) -> Canonicalizer:
    """On the scorer's own backbone if that will do, since a user who is offline has given its folder."""
    try:
        canonicalizer = Canonicalizer.load("everyday", backbone=backbone)
    except InputError:
        try:
            canonicalizer = Canonicalizer.load("everyday")
        except WeightsUnavailableError as error:
            message = "Whether these pictures have a way up is judged with DINOv2-small, which cannot be fetched"
            raise UnclearUprightError(message) from error
    canonicalizer.leave_alone = 1.0
    return canonicalizer
