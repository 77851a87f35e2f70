"""A user's own images, one folder an identity."""

import re
from collections.abc import Iterable, Mapping
from logging import WARNING
from pathlib import Path
from typing import Any, ClassVar

from mmengine.logging import print_log

from mmcanon.errors import InputError
from mmcanon.evaluation import JUNK
from mmcanon.files import SPLIT_VERSION, class_folders, split_folders, without_copies
from mmcanon.mm.datasets import SplitDataset
from mmcanon.registry import DATASETS

from ._datasets import has_match, without_copies_of

_CAMERA = re.compile(r"(?<![a-z0-9])(?:c|cam[ _-]?|camera[ _-]?)(\d+)", re.IGNORECASE)

Sample = dict[str, Any]


@DATASETS.register_module()
class IdentityFolders(SplitDataset):
    """Images in `data_root/<identity>/`, or in `data_root/train/<identity>/` with other identities beside it.

    Those others lie in `query/` and `gallery/`, or in `val/` or `test/`. Without any, some identities are held out of
    training, and the `'all'` split trains on them too. Without `query/`, the first image of each identity from each
    camera is a query, and the others are the gallery.
    Cameras count if every image has one, such as `c3` or `cam3`, in its name or in a folder below its identity's.
    Copies of a training image are not scored, and copies of a query are no matches for it. The folder `-1` is junk.

    Args:
        val_fraction: Each identity's chance to be held out. At least two with several images are.
        seed: With the identities' names, this decides which are held out.
        trained_split: Filled in from a checkpoint, so that its run keeps its split.
    """

    METAINFO: ClassVar = {"split_version": SPLIT_VERSION}
    SPLITS = ("train", "val", "test", "all")
    HOW_TO_GET = "It should hold one folder of images for each identity, or train/ and val/ folders that do."

    def __init__(
        self,
        data_root: str | Path,
        split: str = "train",
        val_fraction: float = 0.2,
        seed: int = 0,
        *,
        trained_split: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not 0 < val_fraction < 1:
            raise InputError(f"IdentityFolders: val_fraction must lie in (0, 1), not {val_fraction}")
        root = Path(data_root).expanduser()
        if not root.is_dir():
            raise self._not_found(root)
        self._prepare_hold_out(val_fraction, seed, trained_split)
        self._is_scored = split in ("val", "test")
        folders = split_folders(root)
        self._train_folder = folders["train"]
        sides = [root / "query", root / "gallery"]
        has_sides = folders["train"] != root and all(side.is_dir() for side in sides)
        if has_sides and "val" in folders and all(len(paths) < 2 for paths in class_folders(folders["val"]).values()):
            del folders["val"]  # as in the usual prepared Market-1501, where it serves to check a classifier
        self._holds_out = split != "all" and len(folders) == 1 and not has_sides
        sources = (split, "val", "test", "train") if self._is_scored else ("train",)
        folder = next(folders[source] for source in sources if source in folders)
        self._folders = sides if self._is_scored and has_sides and split not in folders else [folder]
        kwargs.setdefault("test_mode", self._is_scored)
        super().__init__(root, split, "", **kwargs)

    def load_data_list(self) -> list[Sample]:
        self._refuse_splits_within(self._train_folder)
        labels: dict[str, int] = {}
        samples: list[Sample] = [
            {
                "img_path": str(path),
                "gt_label": JUNK if self._is_scored and name == str(JUNK) else labels.setdefault(name, len(labels)),
                "camera": _camera(path.relative_to(folder)),
                "is_query": folder != self._folders[-1],
            }
            for folder in self._folders
            for name, paths in self._identities(folder, self._is_scored).items()
            for path in paths
        ]
        self._metainfo["classes"] = tuple(labels)
        if unnumbered := [sample["img_path"] for sample in samples if sample["camera"] is None]:
            if len(unnumbered) < len(samples):
                print_log(f"Cameras are ignored, because {unnumbered[0]} names none", "current", WARNING)
            samples = _without_cameras(samples)
        if not self._is_scored:
            return samples
        training = [path for paths in self._identities(self._train_folder, is_scored=False).values() for path in paths]
        kept = set(map(str, without_copies([Path(sample["img_path"]) for sample in samples], training)))
        return self._queries_and_gallery([sample for sample in samples if sample["img_path"] in kept])

    def _identities(self, folder: Path, is_scored: bool) -> dict[str, list[Path]]:
        images = class_folders(folder)
        if not images:
            raise InputError(f"{folder} has no folders with images. {self.HOW_TO_GET}")
        if not self._holds_out:
            return images
        unseen = self._unseen(folder, images)
        return {name: paths for name, paths in images.items() if (name in unseen) == is_scored}

    def _unseen(self, folder: Path, images: dict[str, list[Path]]) -> set[str]:
        scorable = [folder / name for name, paths in images.items() if len(paths) > 1]
        if len(scorable) < 4:
            raise InputError(
                f"{folder} needs four or more identities with several images each, but has {len(scorable)}. "
                "To train without a score, add --no-validate --cfg-options train_dataloader.dataset.split=all"
            )
        unseen = {path.name for path in self.hold_out.choose(scorable, folder, least=2)}
        if self.hold_out.version == 1:
            return unseen
        # A lone image goes by its lot too, or its identity would change sides with a second image.
        lone = {name for name, paths in images.items() if len(paths) == 1}
        return unseen | {name for name in lone if self.hold_out.lot(name) < self.hold_out.fraction}

    def _queries_and_gallery(self, samples: list[Sample]) -> list[Sample]:
        queries, gallery = _split(samples)
        if not has_match(queries, gallery) and samples[0]["camera"] is not None:
            print_log("Cameras are ignored in scoring, because no query has a match from another", "current", WARNING)
            queries, gallery = _split(_without_cameras(samples))
        if not has_match(queries, gallery):
            raise InputError(f"No query in {self._folders[0]} has a match, other than a copy, so none can be scored")
        return queries + gallery


def _camera(relative_path: Path) -> int | None:
    found = _CAMERA.search("/".join(relative_path.parts[1:]))
    return int(found[1]) if found else None


def _without_cameras(samples: Iterable[Sample]) -> list[Sample]:
    return [sample | {"camera": None} for sample in samples]


def _split(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """The queries and the gallery. A camera's only image of an identity stays in the gallery."""
    if queries := [sample for sample in samples if sample["is_query"]]:
        return queries, without_copies_of(queries, samples[len(queries) :])
    groups: dict[tuple[int, int | None], list[Sample]] = {}
    for sample in samples:
        groups.setdefault((sample["gt_label"], sample["camera"]), []).append(sample)
    queries = [group.pop(0) | {"is_query": True} for group in groups.values() if len(group) > 1]
    return queries, without_copies_of(queries, [sample for group in groups.values() for sample in group])
