"""Internal: the Lightning runs behind `mmcanon pretrain` and `mmcanon probe`."""

from ._pretrain import pretrain, untrained
from ._probe import Probe
from ._run import Run

__all__ = ["Probe", "Run", "pretrain", "untrained"]
