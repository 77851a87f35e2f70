"""The output folder, and the rules for what in it may be replaced."""

import itertools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmcanon.canon import canonicalizer_file
from mmcanon.errors import InputError
from mmcanon.files import EarlierRun, file_digest, read_json, write_json

from ._copies import set_copies_aside
from ._thumbnails import CacheTable

_CANONICALIZER = "canonicalizer.safetensors"
_POSES = "poses.csv"
_COPIES = "aligned"
_PREVIEW = "preview.mp4"
_ORIENTED = "oriented"
_CACHE = ".align-cache"
_RECORD = "align.json"
_FORMAT_VERSION = 3
_EVERYDAY_OF_VERSION_2 = "5055d299ed1f"  # that version names it by its digest
_NEED_FEATURES = ("upright", "anchors", "centre", "backbone")
_WAY_OUT = "choose another --out, or add --overwrite to start again"


@dataclass(frozen=True)
class Settings:
    """All that decides the poses, beside the photos. With a `canonicalizer` file, nothing is trained."""

    source: Path
    scorer: str = "polar"
    seed: int = 0
    epochs: int | None = None
    scale: bool = False
    canonicalizer: Path | None = None
    upright: str = "auto"
    anchors: Path | None = None
    centre: bool = False
    turns: int | None = None
    min_confidence: float | None = None
    backbone: str | None = None
    level: bool = False
    boxes: Path | None = None

    def resolved(self, recorded_scorer: str | None) -> "Settings":
        """With a choice for the scorer `'auto'`, which is the recorded one if a run carries on."""
        needing = [name for name in _NEED_FEATURES if getattr(self, name) != getattr(Settings, name)]
        scorer = self.scorer
        if scorer == "auto" and self.scale and not needing:
            scorer = "polar"
        elif scorer == "auto":
            scorer = "features" if needing else recorded_scorer or "features"
        if needing and scorer != "features" and self.canonicalizer is None:
            raise InputError(f"--{needing[0]} needs --scorer features, not {scorer}")
        if self.scale and scorer != "polar":
            raise InputError("--scale is for the polar scorer. With features, --centre finds both place and size")
        return replace(self, scorer=scorer)

    def for_fitting(self) -> "Settings":
        """Boxes ask for each subject's heading, even where most subjects happen to point up."""
        if self.boxes is not None and self.upright == "auto" and self.scorer == "features":
            return replace(self, upright="subject")
        return self

    def as_dict(self) -> dict[str, Any]:
        files = {"canonicalizer": self.canonicalizer, "anchors": self.anchors}
        digests = {name: file and file_digest(file)[:12] for name, file in files.items()}
        if self.canonicalizer == canonicalizer_file("everyday"):  # the same setting, whichever release's head it is
            digests["canonicalizer"] = "everyday"
        # Like the photos, the boxes may change between two runs, so only their place is a setting.
        places = {"source": str(self.source.resolve()), "boxes": self.boxes and str(self.boxes.resolve())}
        return vars(self) | places | digests


class Results:
    """Each file is written whole or not at all, so those that exist are the steps that are done.

    `align.json` says which run they belong to. Making this object writes nothing.
    """

    def __init__(self, folder: Path, settings: Settings, overwrite: bool) -> None:
        self.folder = folder
        self.poses = folder / _POSES
        self.report = folder / "report.html"
        self.preview = folder / _PREVIEW
        self.oriented = folder / _ORIENTED
        self.canonicalizer = folder / _CANONICALIZER
        self.copies = folder / _COPIES
        self.cache = folder / _CACHE
        self.fitting = self.cache / "fitting"
        self.earlier = EarlierRun(folder)
        self._file = folder / _RECORD
        if settings.anchors is not None and self.poses.exists() and self.poses.samefile(settings.anchors):
            raise InputError(f"This run would replace its own anchors, {self.poses}: copy them to another file first")
        self._overwrite = overwrite
        self.record = read_record(folder, overwrite)
        self.settings = settings.resolved(None if overwrite else self.record.get("settings", {}).get("scorer"))
        self._settings = self.settings.as_dict()

    def require_ours(self, writes_copies: bool) -> None:
        """Refuse to replace what other settings or another program made."""
        if self._overwrite:
            return
        foreign = [] if self.record else [self._file, self.poses, self.report, self.canonicalizer]
        if self.settings.boxes is not None and not self.record:
            foreign += [self.preview, self.oriented]
        if writes_copies and not self.record.get("copies"):
            foreign.append(self.copies)
        if taken := [path for path in foreign if path.exists()]:
            raise InputError(f"{taken[0]} exists and is not from this run: {_WAY_OUT}")
        if self.record and (self._has_results() or any(self.fitting.glob("*"))):
            for name, value in self._settings.items():
                if (was := self.record["settings"].get(name)) != value:
                    was, value = ("not given" if setting is None else setting for setting in (was, value))
                    raise InputError(f"{self.folder} is from a run whose {name} was {was} (now: {value}): {_WAY_OUT}")

    def begin(self, digest: str, posed: CacheTable) -> None:
        """Carry on with the recorded run, or clear the way for a new one on the photos of this digest."""
        has_same_photos = self.record.get("images") == digest
        # An unfinished run carries on even under --overwrite, so that the same command can simply be repeated.
        if self._overwrite:
            carries_on = has_same_photos and not self.record["complete"]
        else:
            carries_on = has_same_photos or self._has_results()
        if self.record.get("settings") == self._settings and carries_on:
            return
        if self._has_results() or self.report.exists() or (self._file.exists() and not self.record):
            if self.record.get("copies"):
                set_copies_aside(self.folder, self.earlier)
            self.earlier.move(self.report, self.poses)
            (self.earlier.copy if self._was_given_own_canonicalizer() else self.earlier.move)(self.canonicalizer)
            self.earlier.move(self._file)
        if self.settings.boxes or self.record.get("settings", {}).get("boxes"):
            self.earlier.move(self.preview, self.oriented)
        posed.clear()
        self.record = {
            "version": _FORMAT_VERSION,
            "settings": self._settings,
            "copies": bool(self.record.get("copies")),
        }
        self.note(images=digest, complete=False, variances=[])

    def note(self, **facts: Any) -> None:
        self.record |= facts
        write_json(self._file, self.record)

    def finish(self, unreadable: dict[str, str]) -> None:
        self.note(complete=True, unreadable=unreadable)
        shutil.rmtree(self.fitting, ignore_errors=True)

    def _has_results(self) -> bool:
        return self.poses.exists() or self.canonicalizer.exists()

    def _was_given_own_canonicalizer(self) -> bool:
        given = self.settings.canonicalizer
        return given is not None and self.canonicalizer.exists() and given.samefile(self.canonicalizer)


def require_apart(source: Path, names: Sequence[str], out: Path) -> None:
    """Links are followed on both sides."""
    folders, copies = {Path(name).parent for name in names}, (out / _COPIES).resolve()
    read = {source.resolve(), *((source / folder).resolve() for folder in folders)}
    written = {place.resolve() for place in (out, out / _CACHE, *(copies / part for part in folders))}
    writes_into_source = any(read.intersection([place, *place.parents]) for place in written)
    links = (source / name for name in names if (source / name).is_symlink())
    originals = (*read, *(link.resolve() for link in links if link.exists()))
    if writes_into_source or any(path.is_relative_to(copies) for path in originals):
        raise InputError(f"Writing to {out} would write into the source {source}: choose another --out")


def require_no_input(paths: Sequence[Path], out: Path) -> None:
    """Refuse to write where that would replace one of these files. They may lie beside the results."""
    for path, name in itertools.product(paths, (_POSES, _PREVIEW, _ORIENTED, _COPIES, _CACHE)):
        if path.resolve().is_relative_to((out / name).resolve()):
            raise InputError(f"Writing to {out} would replace {path}: choose another --out")


def read_record(folder: Path, overwrite: bool) -> dict[str, Any]:
    """Empty if there is none, or if the file is something else. Settings that an older version lacked are filled in."""
    try:
        record = read_json(folder / _RECORD)
        version = record["version"]
    except (InputError, KeyError, TypeError):
        return {}
    is_known = version in range(1, _FORMAT_VERSION + 1)
    if not is_known and not overwrite:
        raise InputError(f"{folder / _RECORD} has format {version}, but this mmcanon reads up to {_FORMAT_VERSION}")
    if not is_known or not {"settings", "complete", "variances"} <= record.keys():
        return {}
    settings = Settings(folder).as_dict() | record["settings"]
    if settings["canonicalizer"] == _EVERYDAY_OF_VERSION_2:
        settings["canonicalizer"] = "everyday"
    return record | {"version": _FORMAT_VERSION, "settings": settings}
