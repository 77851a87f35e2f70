"""What decides the outcome of a run. It is stored in the checkpoint, in the names of the command's options."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mmcanon.errors import InputError
from mmcanon.geometry import MobiusDistribution

_LOWEST = {"epochs": 1, "batch_size": 2, "seed": 0, "size": 8, "hidden_dim": 1, "output_dim": 2, "weight_decay": 0}
_POSITIVE = ("lr", "temperature", "student_temperature")
_DINO_ONLY = ("teacher_momentum", "student_temperature", "sinkhorn")


def option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class Training:
    """What pretraining and the linear probe share. `batch_size` counts all processes, and `lr` is for 256 images."""

    lr: float
    batch_size: int
    mobius_prob: float
    epochs: int = 100
    seed: int = 0
    size: int = 224
    mobius_magnitude: Sequence[float] = (0.2, 0.3)
    mobius_d: float = 1.0
    mobius_padding_mode: str = "constant"

    def __post_init__(self) -> None:
        MobiusDistribution(self.mobius_prob, self.mobius_magnitude, self.mobius_d)
        for name, value in vars(self).items():
            if name in _LOWEST and not _LOWEST[name] <= value < math.inf:
                raise InputError(f"{option(name)} must be at least {_LOWEST[name]}, not {value}")
            if name in _POSITIVE and value is not None and not 0 < value < math.inf:
                raise InputError(f"{option(name)} must be above 0, not {value}")

    @property
    def mobius(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.startswith("mobius_")}

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass(frozen=True, kw_only=True)
class Pretraining(Training):
    method: str
    backbone: str
    weight_decay: float
    temperature: float
    output_dim: int
    batch_size: int = 512
    hidden_dim: int = 2048
    head_batch_norm: bool = True
    teacher_momentum: float | None = None
    backbone_options: dict[str, Any] = field(default_factory=dict)
    view_options: dict[str, Any] = field(default_factory=dict)
    preset: str | None = None
    init: str | None = None
    sinkhorn: bool | None = None
    student_temperature: float | None = None
    init_digest: str | None = None  # of the weights that `init` named when the run began

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _DINO_ONLY:
            if self.method != "dino" and getattr(self, name) is not None:
                raise InputError(f"{option(name)} belongs to --method dino")
        if self.teacher_momentum is not None and not 0 <= self.teacher_momentum <= 1:
            raise InputError(f"--teacher-momentum must be between 0 and 1, not {self.teacher_momentum}")

    @property
    def head(self) -> dict[str, Any]:
        """The arguments that both of Lightly's projection heads take."""
        return {"hidden_dim": self.hidden_dim, "output_dim": self.output_dim, "batch_norm": self.head_batch_norm}


def layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later settings override earlier ones. Options for timm and Lightly do so key by key."""
    settings: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            settings[name] = settings.get(name, {}) | value if isinstance(value, dict) else value
    return settings


def resumed(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The stored settings hold. An option may repeat them, and only the number of epochs may change."""
    settings = layered(stored, given)
    for name, value in given.items():
        if name != "epochs" and settings[name] != stored.get(name):
            raise InputError(f"The run to resume has {option(name)} {stored.get(name)}, not {value}")
    return settings
