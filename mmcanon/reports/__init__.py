"""Internal: plots and contact sheets."""

from ._alignment_page import Findings, Sample, save_alignment_page
from ._matches import write_matches
from ._panels import Panel, draw_heads, save_before_after, save_panels, with_heat
from ._polar_plot import save_polar_plot
from ._training_page import Gallery, TrainingRun, save_training_page
