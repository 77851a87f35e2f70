"""The one way to fit a scorer."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon.scorers import Scorer, require_positive
from mmcanon.errors import InputError

from ._from_features import fit_from_features
from ._from_prior import fit_from_prior
from ._from_scenes import fit_from_scenes
from ._from_teacher import fit_from_teacher
from ._task import Fit, Task

UPRIGHTS = ("auto", "photo", "subject")

_METHODS: dict[str, Callable[..., Fit]] = {
    "features": fit_from_features,
    "prior": fit_from_prior,
    "scenes": fit_from_scenes,
}


def fit_scorer(
    scorer: Scorer,
    images: Sequence[Any] | np.ndarray,
    upright: str = "auto",
    anchors: Mapping[int, float] | None = None,
    rounds: int | None = None,
    seed: int = 0,
    progress: Callable[[float], None] = lambda share: None,
    *,
    teacher: Canonicalizer | None = None,
    epochs: int | None = None,
    cache: str | Path | None = None,
    **options: Any,
) -> Fit:
    """Train any scorer in place and without labels, on the device where it is.

    A `FeatureScorer` learns on features that are computed once, in rounds of re-alignment. A `SceneScorer` learns from
    turned views of photos that are all upright. Any other learns from the prior, and re-aligns its images as it does.
    With a `teacher`, it learns that one's angles instead, and the verdict says whether the two agree on other images.

    Args:
        scorer: Its `fitted_on` says which of these ways it takes.
        images: Paths, PIL images, RGB arrays or normalised (3, h, w) tensors. The sequence may load them on demand. A
            large one lends a random sample.
        upright: For a `FeatureScorer`. `'photo'` keeps the way up that the photos have. `'subject'` brings the subjects
            to a common pose, however they were photographed. `'auto'` asks the ready-made canonicalizer, and
            refuses if the evidence is unclear.
        anchors: For a `FeatureScorer`: the known turn of some images, in degrees, by their index. With `'subject'`,
            they fix which way is up.
        rounds: For a `FeatureScorer`: how often the images are re-aligned. By default 3 times for `'photo'`, and for
            `'subject'` until they settle.
        seed: For all random draws. The global generator is left as it is.
        progress: Called with the share of the work that is done.
        teacher: A fitted canonicalizer, for a `PolarStudent` or a `ResNetStudent` to learn from. `anchors` overrule it,
            and `upright` says what it was fitted to.
        epochs: For the other scorers: how often they see each image.
        cache: A folder for finished work, from which a fit of the same images carries on.
        **options: For a `SceneScorer`: `views`, the number of views of each image, which take 93 kB of memory each, and
            with `reads_pages`, `pages`, the indices of the images that are pages.

    Returns:
        A canonicalizer that is ready to use, and the verdict on it.
    """
    if not isinstance(scorer, Scorer):
        raise InputError(f"scorer must be a Scorer, such as FeatureScorer, not {type(scorer).__name__}")
    if upright not in UPRIGHTS:
        raise InputError(f"upright must be auto, photo or subject, not {upright!r}")
    if len(images) == 0:
        raise InputError("There are no images to fit the scorer on")
    for row, degrees in (anchors or {}).items():
        if row not in range(len(images)) or not math.isfinite(degrees):
            raise InputError(f"An anchor is the index of one of the {len(images)} images and an angle, unlike {row}")
    require_positive(rounds=rounds, epochs=epochs)
    if scorer.fitted_on == "features" and epochs:
        raise InputError(f"A {type(scorer).__name__} is fitted in rounds, not in epochs")
    if teacher is not None or scorer.fitted_on == "teacher":
        _require_lesson(scorer, teacher, rounds)
    elif scorer.fitted_on != "features" and (upright != "auto" or anchors or rounds):
        raise InputError(f"upright, anchors and rounds are for a FeatureScorer, not for a {type(scorer).__name__}")
    task = Task(images, upright, anchors or {}, rounds, epochs, seed, progress, None if cache is None else Path(cache))
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        if teacher is not None:
            return fit_from_teacher(scorer, task, teacher, **options)
        return _METHODS[scorer.fitted_on](scorer, task, **options)


def _require_lesson(student: Scorer, teacher: Canonicalizer | None, rounds: int | None) -> None:
    name = type(student).__name__
    if not isinstance(teacher, Canonicalizer):
        raise InputError(f"A {name} needs a fitted Canonicalizer as its teacher, not {type(teacher).__name__}")
    if not getattr(teacher.scorer, "is_fitted", True):
        raise InputError(f"The teacher's {type(teacher.scorer).__name__} has not been fitted")
    if student.fitted_on not in ("teacher", "prior") or len(student.scales) > 1 or student is teacher.scorer:
        raise InputError(f"This {name} cannot learn from a teacher: use a new PolarStudent or ResNetStudent")
    if rounds:
        raise InputError("A student is fitted in epochs, not in rounds")
