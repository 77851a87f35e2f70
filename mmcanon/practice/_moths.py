"""Drawn moths in class folders."""

from pathlib import Path

import numpy as np

from mmcanon.evaluation import write_specimens


def write_moths(folder: Path, random: np.random.Generator) -> None:
    """`train/` and `val/`, in each of which about half are turned at random."""
    write_specimens(folder / "train", per_class=30, turned_share=0.5, seed=int(random.integers(2**32)))
    write_specimens(folder / "val", per_class=8, turned_share=0.5, seed=int(random.integers(2**32)))
