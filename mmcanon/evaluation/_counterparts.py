"""Finding each test image's changed version in another folder."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from mmcanon.errors import InputError
from mmcanon.files import image_files, path_key


def counterparts(originals: Iterable[str], folder: Path) -> dict[str, str]:
    """For each original path, the image below `folder` with the same name, whatever its format.

    Class folders must match too, unless the originals are not sorted into those.
    """
    by_name, by_stem, classes = defaultdict(list), defaultdict(list), set()
    for path in image_files(folder):
        relative = PurePosixPath(path_key(path.relative_to(folder)))
        by_name[relative.name].append((relative.parent.parts, path))
        by_stem[relative.stem].append((relative.parent.parts, path))
        classes.add(relative.parent.name)
    found: dict[Path, str] = {}
    for original in originals:
        wanted = PurePosixPath(path_key(original))
        named = by_name[wanted.name], by_stem[wanted.name], by_stem[wanted.stem]
        if wanted.parent.name in classes:
            choices = [
                [path for parts, path in files if wanted.parent.parts[-len(parts) :] == parts] for files in named
            ]
        else:
            choices = [[path for _, path in files] for files in named]
        matches = next(filter(None, choices), [])
        if len(matches) != 1:
            raise InputError(f"{folder} should hold one version of {original}, but holds {len(matches)}")
        if (other := found.setdefault(matches[0], original)) != original:
            raise InputError(f"{matches[0]} cannot stand for both {other} and {original}")
    return {original: str(path) for path, original in found.items()}
