"""Making room in an output folder without losing what it held."""

import itertools
import os
import shutil
from functools import cached_property
from pathlib import Path

EARLIER_RUNS = "earlier-runs"


class EarlierRun:
    """A new, numbered folder below `folder/earlier-runs/`. It is made when the first file is put there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def path(self) -> Path:
        places = (self._folder / EARLIER_RUNS / str(number) for number in itertools.count(1))
        return next(place for place in places if not place.exists())

    @property
    def note(self) -> str:
        """What to tell the user, which is nothing if no file was put aside."""
        return f"The files that this run replaces are kept in {self.path}" if self.path.exists() else ""

    def move(self, *paths: Path) -> None:
        """Those of these files and folders that exist. Each keeps its place relative to the output folder."""
        for path in filter(os.path.lexists, paths):
            shutil.move(path, self._place_of(path))

    def copy(self, file: Path) -> None:
        """For a file that the new run still needs."""
        shutil.copy2(file, self._place_of(file))

    def _place_of(self, path: Path) -> Path:
        place = self.path / path.relative_to(self._folder)
        place.parent.mkdir(parents=True, exist_ok=True)
        return place
