"""From a run's settings to its multi-view transform."""

from collections.abc import Callable
from typing import Any

from PIL import Image

from mmcanon.errors import InputError

from ._settings import Pretraining

STOCK_SIZE = 224

_STOCK_SIGMAS = (0.1, 2.0)


def build_views(
    kind: Callable[..., Any], settings: Pretraining, size_argument: str, **defaults: Any
) -> tuple[Callable[..., Any], list[int]]:
    """The transform and each view's size. `defaults` are Lightly's arguments, and give way to the user's."""
    fixed = {size_argument: settings.size, **settings.mobius}
    # Probes and exported backbones rely on the stock normalisation.
    if taken := sorted(settings.view_options.keys() & {*fixed, "normalize"}):
        raise InputError(f"--view-options cannot set {taken[0]}")
    # Lightly's blur is in pixels, and would wipe out a small view.
    defaults["sigmas"] = tuple(sigma * settings.size / STOCK_SIZE for sigma in _STOCK_SIGMAS)
    try:
        transform = kind(**fixed, **(defaults | settings.view_options))
        views = transform(Image.new("RGB", (settings.size, settings.size)))
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot make views with --view-options {settings.view_options}: {error}") from error
    return transform, [view.shape[-1] for view in views]
