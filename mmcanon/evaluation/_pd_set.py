"""ImageNet-PD-style sets on disk."""

import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

from mmcanon.errors import InputError, InputWarning
from mmcanon.files import (
    EarlierRun,
    class_folders,
    file_digest,
    find_spelling,
    image_fault,
    locked_folder,
    path_key,
    read_image,
    read_json,
    write_image,
    write_json,
)
from mmcanon.geometry import Mobius

from ._perspective import SUBSETS, PerspectiveRecipe

MANIFEST = "manifest.json"

_FORMAT_VERSION = 1
_QUALITY = 95
_LOSSY = (".avif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".webp")
_SECONDS_BETWEEN_NOTES = 30
_AUTHORS_FOLDERS = {
    "PD-T": "val_skew_top",
    "PD-B": "val_skew_down",
    "PD-L": "val_skew_left",
    "PD-R": "val_skew_right",
}


def build_pd_set(
    source: Path,
    out: Path,
    recipe: PerspectiveRecipe,
    lossless: bool = False,
    workers: int | None = None,
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> dict[str, Any]:
    """Write `out/<subset>/<class>/<file>` for every image in `source/<class>/`, and return the manifest.

    Files that an earlier run finished, from the same settings and image, are kept. `lossless` writes `<file>.png`.
    """
    if workers is not None and workers < 1:
        raise InputError(f"The number of workers must be at least 1, not {workers}")
    classes = class_folders(source)
    if not classes:
        raise InputError(f"{source} has no class folders with images: expected {source / '<class>' / '<image>'}")
    names = [path.relative_to(source) for paths in classes.values() for path in paths]
    _require_apart(source, out, {name.parent for name in names})
    settings = {"source": str(source.resolve()), **recipe.as_dict(), "lossless": lossless}
    with locked_folder(out):
        # For each image, a digest of the content that its files were made from.
        before = _require_same_settings(out, settings)
        sources = before.get("sources", {})
        if sources and before["complete"]:  # so every file that we made is listed
            new = (_targets(out, name, lossless).values() for name in names if path_key(name) not in sources)
            if taken := [target for targets in new for target in targets if target.exists()]:
                raise InputError(f"{taken[0]} exists, and was not made by make-pd: move it, or choose another --out")
        manifest = {"version": _FORMAT_VERSION, "complete": False, "settings": settings, "sources": sources}
        write_json(out / MANIFEST, manifest)

        def write_views(name: Path) -> str | InputError:
            return _write_views(source, name, out, recipe, lossless, sources.get(path_key(name)))

        magnitudes, unreadable, noted, earlier = {}, {}, time.monotonic(), EarlierRun(out)
        # Threads suffice: decoding, warping and encoding all release the interpreter's lock.
        pool = ThreadPoolExecutor(workers or os.cpu_count())
        try:
            for done, (name, result) in enumerate(zip(names, pool.map(write_views, names), strict=True), start=1):
                if isinstance(result, InputError):
                    unreadable[path_key(name)] = str(result)
                else:
                    sources[path_key(name)] = result
                    magnitudes[path_key(name)] = {view: abs(recipe.mobius(view, name).c) for view in Mobius.VIEWS}
                if time.monotonic() - noted > _SECONDS_BETWEEN_NOTES:
                    write_json(out / MANIFEST, manifest)
                    noted = time.monotonic()
                on_progress(done, len(names))
        finally:
            pool.shutdown(cancel_futures=True)
            write_json(out / MANIFEST, manifest)
        if not magnitudes:
            raise InputError(f"None of the {len(names)} images can be read: {next(iter(unreadable.values()))}")
        for gone in sources.keys() - magnitudes.keys():
            earlier.move(*(find_spelling(out / subset, f"{gone}.png" if lossless else gone) for subset in SUBSETS))
            del sources[gone]
        if earlier.note:
            warnings.warn(f"Some images are gone from {source}. {earlier.note}", InputWarning, stacklevel=2)
        manifest |= {"complete": True, "subsets": list(SUBSETS), "unreadable": unreadable, "magnitudes": magnitudes}
        write_json(out / MANIFEST, manifest)
    return manifest


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """None for a set that was built by other means."""
    path = folder / MANIFEST
    if not path.is_file():
        return None
    try:
        manifest = read_json(path)
        version, _ = manifest["version"], (manifest["settings"]["source"], manifest["complete"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by make-pd") from None
    if version != _FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, but this mmcanon reads {_FORMAT_VERSION}")
    return manifest


def subset_folders(folder: Path) -> dict[str, Path]:
    """The subsets of a finished set, under our folder names or the paper's authors'."""
    manifest = read_manifest(folder)
    if manifest and not manifest["complete"]:
        raise InputError(f"{folder} is unfinished: run the same make-pd command again")
    places = [(subset, folder / name) for subset in SUBSETS for name in (_AUTHORS_FOLDERS.get(subset, subset), subset)]
    found = {subset: place for subset, place in places if place.is_dir()}
    if not found:
        raise InputError(f"{folder} holds no subset: expected folders such as PD-L or val_skew_left")
    return found


def _require_apart(source: Path, out: Path, folders: set[Path]) -> None:
    """Links are followed on both sides."""
    read = {source.resolve(), *((source / folder).resolve() for folder in folders)}
    subsets = [(out / subset).resolve() for subset in SUBSETS]
    written = {out.resolve(), *((subset / folder).resolve() for subset in subsets for folder in folders)}
    into_source = any(read.intersection([place, *place.parents]) for place in written)
    if into_source or any(source.resolve().is_relative_to(subset) for subset in subsets):
        raise InputError(f"Writing to {out} would write into the source {source}: choose another --out")


def _require_same_settings(out: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the manifest of the run that is carried on, if there is one."""
    earlier = read_manifest(out)
    if earlier is None:
        if taken := [subset for subset in SUBSETS if (out / subset).exists()]:
            raise InputError(f"{out} already holds {taken[0]} but no {MANIFEST}: choose another --out")
        return {}
    for name, value in settings.items():
        if earlier["settings"].get(name) != value:
            was = earlier["settings"].get(name)
            raise InputError(f"{out} was started with {name} {was}, not {value}: repeat that, or choose another --out")
    return earlier


def _targets(out: Path, name: Path, lossless: bool) -> dict[str, Path]:
    return {subset: out / subset / (f"{name}.png" if lossless else name) for subset in SUBSETS}


def _write_views(
    source: Path, name: Path, out: Path, recipe: PerspectiveRecipe, lossless: bool, made_from: str | None
) -> str | InputError:
    """Returns the image's digest, or why it cannot be read."""
    if fault := image_fault(source / name):
        return InputError(f"{source / name} {fault}")
    digest = file_digest(source / name)
    targets = _targets(out, name, lossless)
    due = {subset: target for subset, target in targets.items() if digest != made_from or not target.exists()}
    if not due:
        return digest
    try:
        image = read_image(source / name)
    except InputError as error:
        return error
    for subset, target in due.items():
        options: dict[str, Any] = {"quality": _QUALITY} if target.suffix.lower() in _LOSSY else {}
        write_image(target, Image.fromarray(recipe.distort(image, subset, name)), **options)
    return digest
