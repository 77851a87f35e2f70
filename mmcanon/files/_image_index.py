"""Finding the image that a label file means."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from mmcanon.errors import InputError

from ._folders import bare_stem
from ._paths import identity


class ImageIndex:
    """Among images of the same name, points go to the one whose folders are named most like theirs."""

    def __init__(self, root: Path, images: Sequence[Path]) -> None:
        self._root = root
        self._folders = {image: _folders_of(image.relative_to(root)) for image in images}
        self._folder_names = {name for names in self._folders.values() for name in names}
        self._named: dict[tuple[str, str], list[Path]] = defaultdict(list)  # by stem, and one of their folders or none
        for image, names in self._folders.items():
            for name in {"", *names}:
                self._named[bare_stem(identity(image.name)), name].append(image)

    def has_stem(self, name: str) -> bool:
        return (bare_stem(identity(name)), "") in self._named

    def find(self, name: str, source: Path) -> Path:
        """The image that the label file `source` calls `name`."""
        written, stem = PurePosixPath(identity(name)), bare_stem(identity(name))
        told = _folders_of(written)
        place = _folders_of(source.relative_to(self._root)) if source.is_relative_to(self._root) else ()
        # A table's own name counts too, as in annotations/instances_train.json.
        clues = told, place, identity(source.stem).split("_")
        hints = {folder for clue in clues for folder in clue}

        def likeness(image: Path) -> tuple[bool, int, int, bool]:
            folders, is_named = set(self._folders[image]), identity(image.name) == written.name
            return self._folders[image] == told != (), len(folders & hints), -len(folders - hints), is_named

        groups = ([self._named[stem, folder] for folder in clue if (stem, folder) in self._named] for clue in clues)
        candidates = min(next(filter(None, groups), [self._named.get((stem, ""), [])]), key=len)
        ranked = sorted(candidates, key=likeness, reverse=True)
        if not ranked or self._is_elsewhere(ranked[0], written, told or place):
            raise self.missing(name, source)
        if len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1]):
            raise InputError(f"{source} has points for {name}, which may be {ranked[0]} or {ranked[1]}")
        return ranked[0]

    def missing(self, name: str, source: Path) -> InputError:
        return InputError(f"{source} names the image {name}, which is missing below {self._root}")

    def _is_elsewhere(self, image: Path, written: PurePosixPath, clue: Sequence[str]) -> bool:
        """Whether the labels belong to a namesake in another folder, which has since been deleted."""
        told, own = _folders_of(written), self._folders[image]
        if self._folder_names.intersection(clue).difference(_folders_of(image)):
            return True
        # An absolute path is from another computer, where the folders may have had other names.
        if not told or not own or PureWindowsPath(written).root:
            return False
        return told[-1] not in own and own[-1] not in told and told[-1] != self._root.name


def is_path_of(name: str, image: Path) -> bool:
    """Whether the name, and its last folder if it has one, are the image's own."""
    parts = PurePosixPath(identity(name)).parts[-2:]
    return parts == PurePosixPath(identity(image)).parts[-len(parts) :]


def _folders_of(path: Path | PurePosixPath) -> tuple[str, ...]:
    return tuple(identity(part) for part in path.parent.parts if part not in ("/", ".."))
