"""Training a config once. A benchmark that is started again only does what is missing."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmcanon.files import write_json
from mmcanon.mm.config import LOADERS
from mmcanon.mm.engine import build_runner

clock = time.perf_counter if torch.cuda.is_available() else time.process_time


def trained(config: Config, folder: Path, seed: int = 0) -> str:
    """The last checkpoint of the run in `folder`. The minutes since it was last started go in `minutes.json`."""
    config.update(work_dir=str(folder), log_level="WARNING", resume=True, randomness={"seed": seed})
    for loader in () if torch.cuda.is_available() else filter(config.get, LOADERS):
        config[loader].update(num_workers=0, persistent_workers=False)  # so that the clock sees all the work

    def train() -> float:
        start = clock()
        build_runner(config.copy()).train()
        return (clock() - start) / 60

    kept(folder / "minutes.json", train)
    return str(folder / f"epoch_{config.train_cfg.max_epochs}.pth")


def kept(path: Path, measure: Callable[[], Any]) -> Any:
    if not path.exists():
        write_json(path, measure())
    return json.loads(path.read_text())


def require_same_settings(arguments: argparse.Namespace, *names: str) -> None:
    """What `--out` holds is only reused by a run with the same values of these options."""
    settings = {name: str(getattr(arguments, name)) for name in names}
    if (earlier := kept(arguments.out / "settings.json", lambda: settings)) != settings:
        raise SystemExit(f"{arguments.out} holds results for {earlier}: give another --out")


def print_table(headings: list[str], rows: list[list[Any]]) -> None:
    """In Markdown."""
    lines = [[f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    print("", *(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *lines)), sep="\n")
