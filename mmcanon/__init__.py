"""Makes vision models robust to how a picture was taken. Importing this package loads no framework."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from mmcanon.mm.inference import TrainedModel

__all__ = ["load"]
__version__ = "0.3.0"


def load(
    run: str | Path,
    *,
    device: str | None = None,
    options: Mapping[str, object] | None = None,
    config: str | Path | None = None,
) -> TrainedModel:
    """The model that `mmcanon train` trained, ready to `predict`. No code that the checkpoint holds is run.

    Args:
        run: A checkpoint, or a work folder, of which the best checkpoint is taken, or else the last.
        device: Such as `'cpu'` or `'cuda:1'`. By default a GPU, if there is one.
        options: Settings to override, as with `--cfg-options`: `{'model.top_poses': 2}`.
        config: A config that you trust, for a checkpoint that does not describe itself or that uses your own classes.
    """
    from mmcanon.mm.inference import TrainedModel, open_run

    return TrainedModel(*open_run(run, config=config, overrides=options), device)
