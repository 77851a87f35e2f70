"""A user's own images, one folder an identity."""

import re
from collections.abc import Iterable
from logging import WARNING
from pathlib import Path
from typing import Any

from mmengine.logging import print_log

from mmcanon.errors import InputError
from mmcanon.files import class_folders, held_out, split_folders
from mmcanon.mm.datasets import SplitDataset
from mmcanon.registry import DATASETS

from ._datasets import has_match

_CAMERA = re.compile(r"(?<![a-z0-9])(?:c|cam[ _-]?|camera[ _-]?)(\d+)", re.IGNORECASE)

Sample = dict[str, Any]


@DATASETS.register_module()
class IdentityFolders(SplitDataset):
    """Images in `data_root/<identity>/`, or in `data_root/train/<identity>/` with other identities beside it.

    Those others lie in `query/` and `gallery/`, or in `val/` or `test/`. Without any, some identities are held out of
    training, and the `'all'` split trains on them too. Without `query/`, the first image of each identity from each
    camera is a query, and the others are the gallery.
    Cameras count if every image has one, such as `c3` or `cam3`, in its name or in a folder below its identity's.

    Args:
        val_fraction: The share of the identities to hold out: at least two, and only those with several images.
        seed: With the identities' names, this decides which are held out.
    """

    SPLITS = ("train", "val", "test", "all")
    HOW_TO_GET = "It should hold one folder of images for each identity, or train/ and val/ folders that do."

    def __init__(
        self, data_root: str | Path, split: str = "train", val_fraction: float = 0.2, seed: int = 0, **kwargs: Any
    ) -> None:
        if not 0 < val_fraction < 1:
            raise InputError(f"IdentityFolders: val_fraction must lie in (0, 1), not {val_fraction}")
        root = Path(data_root).expanduser()
        if not root.is_dir():
            raise self._not_found(root)
        self.val_fraction = val_fraction
        self.seed = seed
        self._is_scored = split in ("val", "test")
        folders = split_folders(root)
        sides = [root / "query", root / "gallery"]
        has_sides = folders["train"] != root and all(side.is_dir() for side in sides)
        self._holds_out = split != "all" and len(folders) == 1 and not has_sides
        sources = (split, "val", "test", "train") if self._is_scored else ("train",)
        folder = next(folders[source] for source in sources if source in folders)
        self._folders = sides if self._is_scored and has_sides and split not in folders else [folder]
        kwargs.setdefault("test_mode", self._is_scored)
        super().__init__(root, split, "", **kwargs)

    def load_data_list(self) -> list[Sample]:
        labels: dict[str, int] = {}
        samples: list[Sample] = [
            {
                "img_path": str(path),
                "gt_label": labels.setdefault(name, len(labels)),
                "camera": _camera(path.relative_to(folder)),
                "is_query": folder != self._folders[-1],
            }
            for folder in self._folders
            for name, paths in self._identities(folder).items()
            for path in paths
        ]
        self._metainfo["classes"] = tuple(labels)
        if unnumbered := [sample["img_path"] for sample in samples if sample["camera"] is None]:
            if len(unnumbered) < len(samples):
                print_log(f"Cameras are ignored, because {unnumbered[0]} names none", "current", WARNING)
            samples = _without_cameras(samples)
        return self._queries_and_gallery(samples) if self._is_scored else samples

    def _identities(self, folder: Path) -> dict[str, list[Path]]:
        images = class_folders(folder)
        if not images:
            raise InputError(f"{folder} has no folders with images. {self.HOW_TO_GET}")
        if not self._holds_out:
            return images
        unseen = self._unseen(folder, images)
        return {name: paths for name, paths in images.items() if (name in unseen) == self._is_scored}

    def _unseen(self, folder: Path, images: dict[str, list[Path]]) -> set[str]:
        scorable = [folder / name for name, paths in images.items() if len(paths) > 1]
        if len(scorable) < 4:
            raise InputError(
                f"{folder} needs four or more identities with several images each, but has {len(scorable)}. "
                "To train without a score, add --no-validate --cfg-options train_dataloader.dataset.split=all"
            )
        share = min(max(self.val_fraction, 2 / len(scorable)), 1 - 2 / len(scorable))
        return {path.name for path in held_out(scorable, folder, share, self.seed)}

    def _queries_and_gallery(self, samples: list[Sample]) -> list[Sample]:
        queries, gallery = _split(samples)
        if not has_match(queries, gallery) and samples[0]["camera"] is not None:
            print_log("Cameras are ignored in scoring, because no query has a match from another", "current", WARNING)
            queries, gallery = _split(_without_cameras(samples))
        if not has_match(queries, gallery):
            raise InputError(f"No query in {self._folders[0]} has a match to find, so none can be scored")
        return queries + gallery


def _camera(relative_path: Path) -> int | None:
    found = _CAMERA.search("/".join(relative_path.parts[1:]))
    return int(found[1]) if found else None


def _without_cameras(samples: Iterable[Sample]) -> list[Sample]:
    return [sample | {"camera": None} for sample in samples]


def _split(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """The queries and the gallery. A camera's only image of an identity stays in the gallery."""
    if queries := [sample for sample in samples if sample["is_query"]]:
        return queries, samples[len(queries) :]
    groups: dict[tuple[int, int | None], list[Sample]] = {}
    for sample in samples:
        groups.setdefault((sample["gt_label"], sample["camera"]), []).append(sample)
    queries = [group.pop(0) | {"is_query": True} for group in groups.values() if len(group) > 1]
    return queries, [sample for group in groups.values() for sample in group]
