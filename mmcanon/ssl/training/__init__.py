"""Internal: the Lightning runs behind `mmcanon pretrain` and `mmcanon probe`."""

from ._pretrain import initial_model, pretrain
from ._probe import Probe
from ._run import Run

__all__ = ["Probe", "Run", "initial_model", "pretrain"]
