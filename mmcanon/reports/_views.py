"""One picture under each Möbius view and strength."""

from collections.abc import Sequence

import numpy as np

from mmcanon.geometry import Mobius

from ._panels import Panel


def view_panels(
    image: np.ndarray,
    points: np.ndarray,
    views: Sequence[str],
    magnitudes: Sequence[float],
    d: float,
    padding_mode: str,
) -> list[Panel]:
    """For each view, the original and then a panel for each magnitude."""
    original, panels = Panel(image, "original", points).fitted(), []
    for view in views:
        panels.append(original)
        for magnitude in magnitudes:
            mobius = Mobius.view(view, magnitude, d)
            moved = mobius.warp_labels(image.shape[:2], points=points, padding_mode=padding_mode).points
            panels.append(Panel(mobius.warp_image(image, padding_mode), f"{view}, |c| = {magnitude:g}", moved).fitted())
    return panels
