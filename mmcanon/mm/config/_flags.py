"""The plain flags of `mmcanon train`. A config and its checkpoints keep them as `train_flags`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from mmengine.config import Config

from mmcanon.errors import InputError

from ._backbone import set_backbone
from ._schedule import set_batch_size, set_epochs
from ._size import set_size


@dataclass(frozen=True)
class TrainFlags:
    """None leaves the config as it is."""

    epochs: int | None = None
    size: int | None = None
    batch_size: int | None = None
    backbone: str | None = None
    amp: bool | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "size", "batch_size"):
            if (value := getattr(self, name)) is not None and (not isinstance(value, int) or value < 1):
                raise InputError(f"{_option(name)} must be 1 or more, not {value}")

    @classmethod
    def stored_in(cls, holder: Config | Mapping[str, Any]) -> "TrainFlags":
        """Those of a config, or of a checkpoint's `meta`."""
        stored = holder.get("train_flags") or {}
        return cls(**{field.name: stored.get(field.name) for field in fields(cls)})

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def of_the_model(self) -> "TrainFlags":
        """Those that still matter once training is over."""
        return TrainFlags(size=self.size, backbone=self.backbone)

    def resuming(self, started_with: "TrainFlags") -> "TrainFlags":
        """The flags of a resumed run: those that it was started with. Only the precision may change."""
        for name, value in self.given().items():
            if name != "amp" and value != (before := getattr(started_with, name)):
                start = f"without {_option(name)}" if before is None else f"with {_option(name)} {before}"
                raise InputError(
                    f"This run was started {start}, and --resume cannot change that. To start a new run from its "
                    "weights, replace --resume with --cfg-options load_from=CHECKPOINT"
                )
        return TrainFlags(**started_with.given() | self.given())

    def apply(self, config: Config) -> None:
        """A run's saved config has had them applied already, and keeps any edits made since."""
        applied = TrainFlags.stored_in(config).given()
        new = TrainFlags(**{name: value for name, value in self.given().items() if applied.get(name) != value})
        if not new.given():
            return
        needed = ["model"] if new == new.of_the_model() else ["train_cfg", "train_dataloader", "optim_wrapper"]
        if missing := [key for key in needed if not isinstance(config.get(key), dict)]:
            raise InputError(f"{new} cannot apply to {config.filename}, which has no {missing[0]}")
        if new.epochs:
            set_epochs(config, new.epochs)
        if new.batch_size:
            set_batch_size(config, new.batch_size)
        if new.backbone:
            set_backbone(config, new.backbone, new.size)
        if new.size:
            set_size(config, new.size)
        if new.amp:
            _use_mixed_precision(config.optim_wrapper)
        config.train_flags = applied | new.given()

    def __str__(self) -> str:
        return " ".join(_option(name) + ("" if value is True else f" {value}") for name, value in self.given().items())


def _use_mixed_precision(wrapper: dict[str, Any]) -> None:
    if "optimizer" not in wrapper:
        raise InputError("--amp needs one optim_wrapper. With several, give each type='AmpOptimWrapper'")
    wrapper["type"] = "AmpOptimWrapper"
    wrapper.setdefault("loss_scale", "dynamic")


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
