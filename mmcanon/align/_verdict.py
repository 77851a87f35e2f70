"""Whether a run found a common pose, and what to try if not."""

from collections.abc import Sequence

import numpy as np
import torch

from mmcanon.canon import Canonicalizer, FeatureScorer, SceneScorer, Verdict, judge
from mmcanon.geometry import Pose

from ._results import Settings
from ._training import training_rows
from ._views import batches

_SAMPLE = 1000
_COSTLY_SAMPLE = 250

_CLOSE_DEGREES = 20
_LEAST_CLOSE_SHARE = 0.8
_LEAST_MEDIAN_CONFIDENCE = 0.5
_MOST_LAST_VARIANCE = 45.0**2


def judge_folder(canonicalizer: Canonicalizer, views: np.ndarray, settings: Settings) -> Verdict:
    """For a canonicalizer that was given, or that learnt from its prior."""
    count = _COSTLY_SAMPLE if isinstance(canonicalizer.scorer, FeatureScorer | SceneScorer) else _SAMPLE
    rows = np.sort(np.random.default_rng(1).permutation(len(views))[:count])
    seen = np.arange(0) if settings.canonicalizer is not None else training_rows(len(views), settings.seed)
    is_unseen, sample = torch.from_numpy(~np.isin(rows, seen)), batches(views, canonicalizer.fill.device, rows)
    return judge(canonicalizer, sample, is_unseen, mostly_upright=settings.canonicalizer is None)


def with_doubts(verdict: Verdict, found: Sequence[str]) -> Verdict:
    """A scorer that agrees with itself proves nothing, but one that does not has failed."""
    if not found or verdict.found is False:
        return verdict
    return Verdict(False, f"the poses did not settle, since {' and '.join(found)}")


def doubts(second_look: Pose, confidence: Sequence[float], variances: Sequence[float]) -> list[str]:
    """The signs that the poses did not settle. `second_look` is what the canonicalizer finds in aligned images."""
    found = []
    if variances and variances[-1] > _MOST_LAST_VARIANCE:
        found.append(f"in the last round the poses still lay {variances[-1] ** 0.5:.0f}° from their mean")
    if confidence and (median := float(np.median(confidence))) < _LEAST_MEDIAN_CONFIDENCE:
        found.append(f"half of the images have a confidence of {median:.2f} or less")
    if (close := (second_look.degrees.abs() <= _CLOSE_DEGREES).float().mean().item()) < _LEAST_CLOSE_SHARE:
        found.append(f"only {close:.0%} of the aligned images are found within {_CLOSE_DEGREES}° of upright")
    return found


def advice(verdict: Verdict, settings: Settings, upright: str | None) -> str:
    """`upright` is what a feature scorer was fitted to."""
    if verdict.found:
        return ""
    if verdict.found is None:
        return "Look at the report before you use them."
    if settings.canonicalizer is not None:
        return "These photos may be unlike those that the canonicalizer learnt from. Try without --canonicalizer."
    if upright is None:
        return "Try --scorer features, which also finds subjects in clutter."
    anchors = "check the anchors or add more" if settings.anchors else "give 16 or so known angles with --anchors"
    if upright == "subject":
        split = "split the folder by kind of subject"
        return f"If most photos are upright already, try --upright photo. Otherwise {anchors}, or {split}."
    return f"If the photos show one kind of subject that points every way, try --upright subject, or {anchors}."
