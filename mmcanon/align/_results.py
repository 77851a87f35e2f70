"""The output folder, and the rules for what in it may be replaced."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmcanon.errors import InputError
from mmcanon.files import write_json

from ._cache import Shelf

CANONICALIZER = "canonicalizer.safetensors"

_RECORD = "align.json"
_FORMAT_VERSION = 2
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

    def as_dict(self) -> dict[str, Any]:
        files = {"canonicalizer": self.canonicalizer, "anchors": self.anchors}
        digests = {name: file and hashlib.sha256(file.read_bytes()).hexdigest()[:12] for name, file in files.items()}
        return {**vars(self), "source": str(self.source.resolve()), **digests}


class Results:
    """Each file is written whole or not at all, so those that exist are the steps that are done.

    `align.json` says which run they belong to. Making this object writes nothing.
    """

    def __init__(self, folder: Path, settings: Settings, overwrite: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file: --out takes a folder")
        self.folder = folder
        self.poses = folder / "poses.csv"
        self.report = folder / "report.html"
        self.canonicalizer = folder / CANONICALIZER
        self.copies = folder / "aligned"
        self.cache = folder / ".align-cache"
        self.training = self.cache / "training.pt"
        self._file = folder / _RECORD
        if settings.anchors is not None and self.poses.exists() and self.poses.samefile(settings.anchors):
            raise InputError(f"This run would replace its own anchors, {self.poses}: copy them to another file first")
        self._given_canonicalizer = settings.canonicalizer
        self._settings = settings.as_dict()
        self._overwrite = overwrite
        self.record = read_record(folder, overwrite)

    def require_apart(self, source: Path, names: Sequence[str]) -> None:
        """Links are followed on both sides."""
        folders = {Path(name).parent for name in names}
        read = {source.resolve(), *((source / folder).resolve() for folder in folders)}
        written = {place.resolve() for place in (self.folder, self.cache, *(self.copies / part for part in folders))}
        copies = self.copies.resolve()
        writes_into_source = any(read.intersection([place, *place.parents]) for place in written)
        links = (source / name for name in names if (source / name).is_symlink())
        originals = (*read, *(link.resolve() for link in links if link.exists()))
        if writes_into_source or any(path.is_relative_to(copies) for path in originals):
            raise InputError(f"Writing to {self.folder} would write into the source {source}: choose another --out")

    def require_ours(self, writes_copies: bool) -> None:
        """Refuse to replace what other settings or another program made."""
        if self._overwrite:
            return
        foreign = [] if self.record else [self._file, self.poses, self.report, self.canonicalizer]
        if writes_copies and not self.record.get("copies"):
            foreign.append(self.copies)
        if taken := [path for path in foreign if path.exists()]:
            raise InputError(f"{taken[0]} exists and is not from this run: {_WAY_OUT}")
        if self.record and (self._has_results() or self.training.exists()):
            for name, value in self._settings.items():
                if (was := self.record["settings"].get(name)) != value:
                    was, value = ("not given" if setting is None else setting for setting in (was, value))
                    raise InputError(f"{self.folder} is from a run whose {name} was {was} (now: {value}): {_WAY_OUT}")

    def begin(self, digest: str, written: Shelf) -> None:
        """Carry on with the run on the photos of this digest, or clear the way for it."""
        is_same = self.record.get("settings") == self._settings and self.record.get("images") == digest
        # An unfinished run carries on even under --overwrite, so that the same command can simply be repeated.
        if is_same and not (self._overwrite and self.record["complete"]):
            return
        if self._has_results() and not self._overwrite:
            raise InputError(f"The images have changed since the results in {self.folder} were made: {_WAY_OUT}")
        stale = [self.poses, self.report, self.training, *(self.copies / name for name in written.names())]
        if not self._was_given_own_canonicalizer():
            stale.append(self.canonicalizer)
        for path in stale:
            path.unlink(missing_ok=True)
        written.clear()
        self.record = {
            "version": _FORMAT_VERSION,
            "settings": self._settings,
            "copies": bool(self.record.get("copies")),
        }
        self.note(images=digest, complete=False, variances=[])

    def note(self, **facts: Any) -> None:
        self.record |= facts
        write_json(self._file, self.record)

    def _has_results(self) -> bool:
        return self.poses.exists() or self.canonicalizer.exists()

    def _was_given_own_canonicalizer(self) -> bool:
        given = self._given_canonicalizer
        return given is not None and self.canonicalizer.exists() and given.samefile(self.canonicalizer)


def read_record(folder: Path, overwrite: bool) -> dict[str, Any]:
    """Empty if there is none, or if the file is something else. Settings that an older version lacked are filled in."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        version = record["version"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}
    is_known = version in range(1, _FORMAT_VERSION + 1)
    if not is_known and not overwrite:
        raise InputError(f"{folder / _RECORD} has format {version}, but this mmcanon reads up to {_FORMAT_VERSION}")
    if not is_known or not {"settings", "complete", "variances"} <= record.keys():
        return {}
    return record | {"version": _FORMAT_VERSION, "settings": Settings(folder).as_dict() | record["settings"]}
