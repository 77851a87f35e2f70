"""Internal: plots and contact sheets."""

from ._polar_plot import save_polar_plot
from ._sheet import save_before_after

__all__ = ["save_before_after", "save_polar_plot"]
