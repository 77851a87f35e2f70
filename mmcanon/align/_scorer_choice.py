"""Which scorer a run trains."""

from dataclasses import replace

from mmcanon.canon import FeatureScorer
from mmcanon.errors import InputError, WeightsUnavailableError

from ._features import feature_scorer
from ._results import Settings

_NEED_FEATURES = ("upright", "anchors", "centre", "backbone")


def choose_scorer(
    settings: Settings, recorded: str | None, is_fitted: bool
) -> tuple[Settings, FeatureScorer | None, list[str]]:
    """The settings with `'auto'` resolved, the feature scorer if one is to be fitted, and what to tell the user.

    `recorded` is the scorer of the run that is carried on, which `'auto'` keeps. If it `is_fitted`, none is built.
    """
    if settings.canonicalizer is not None:
        return settings, None, []
    plain = Settings(settings.source)
    needing = [f"--{name}" for name in _NEED_FEATURES if getattr(settings, name) != getattr(plain, name)]
    scorer = settings.scorer
    if scorer == "auto" and not needing and recorded != "features":
        scorer = "polar" if settings.scale else recorded or "auto"
    if scorer not in ("auto", "features"):
        if needing:
            raise InputError(f"{needing[0]} needs --scorer features, not {scorer}")
        return replace(settings, scorer=scorer), None, []
    if settings.scale:
        raise InputError("--scale is for the polar scorer. With features, --centre finds both place and size")
    if recorded is not None and is_fitted:
        return replace(settings, scorer="features"), None, []
    try:
        return replace(settings, scorer="features"), feature_scorer(settings), []
    except WeightsUnavailableError as error:
        if scorer == "features" or needing or recorded == "features":
            raise
        note = f"{error}. Using the polar scorer instead, which suits only centred subjects on plain ground."
        return replace(settings, scorer="polar"), None, [note]
