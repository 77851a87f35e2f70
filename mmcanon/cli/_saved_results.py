"""Saving a measurement without losing the one before."""

from pathlib import Path

_FILES = ("results.json", "polar.png", "aligned.png")


def save_results(out: Path, results: object) -> None:
    """Write `results.json`. An earlier one is moved aside with its pictures."""
    from mmcanon.files import EarlierRun, write_json

    earlier = EarlierRun(out)
    earlier.move(*(out / name for name in _FILES))
    if earlier.note:
        print(earlier.note)
    write_json(out / "results.json", results)
