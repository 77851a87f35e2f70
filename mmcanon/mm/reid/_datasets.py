"""Data sets whose file names say who is in the picture."""

import re
from collections import defaultdict
from logging import WARNING
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from mmengine.logging import print_log

from mmcanon.errors import InputError
from mmcanon.evaluation import JUNK
from mmcanon.files import find_copies, image_files
from mmcanon.mm.datasets import SplitDataset
from mmcanon.registry import DATASETS

Named = dict[Path, dict[str, int]]  # each image, with the numbers in its name


def has_match(queries: list[dict[str, Any]], gallery: list[dict[str, Any]]) -> bool:
    """Whether any query has one to find: from another camera, if cameras are known."""
    cameras = defaultdict(set)
    for sample in gallery:
        cameras[sample["gt_label"]].add(sample["camera"])
    return any(cameras[query["gt_label"]] - ({query["camera"]} - {None}) for query in queries)


def without_copies_of(queries: list[dict[str, Any]], gallery: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The gallery without copies of the queries. One from the query's own camera stays, since the score skips it."""
    asked, offered = ({Path(sample["img_path"]): sample for sample in side} for side in (queries, gallery))
    copies = find_copies(list(offered), list(asked))
    counted = {
        copy: query
        for copy, query in copies.items()
        if offered[copy]["camera"] is None or offered[copy]["camera"] != asked[query]["camera"]
    }
    if counted:
        example = "{} is a copy of {}".format(*next(iter(counted.items())))
        print_log(f"{len(counted)} copies of queries are left out of the gallery: {example}", "current", WARNING)
    return [sample for path, sample in offered.items() if path not in counted]


class _ReIDDataset(SplitDataset):
    """Each sample has its identity as `gt_label`, a `camera` or None, and `is_query`."""

    SPLITS = ("train", "query", "gallery", "test")
    FOLDERS: ClassVar[dict[str, str]]
    NAME: ClassVar[re.Pattern[str]]
    EXAMPLE: ClassVar[str]

    def __init__(self, data_root: str | Path, split: str = "train", renumber: bool = False, **kwargs: Any) -> None:
        self.renumber = renumber
        super().__init__(data_root, split, "", **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        if self.split == "train" and self.renumber:
            return self._renumbered(self._samples("train"))
        if self.split != "test":
            return self._samples(self.split)
        queries = self._samples("query")
        gallery = without_copies_of(queries, self._samples("gallery"))
        if not has_match(queries, gallery):
            where = "" if queries[0]["camera"] is None else " from another camera"
            raise InputError(f"No query in {self._root} has a match in the gallery{where}, so none can be scored")
        return queries + gallery

    def _renumbered(self, samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
        labels = {identity: label for label, identity in enumerate(sorted({each["gt_label"] for each in samples}))}
        self._metainfo["classes"] = tuple(map(str, labels))
        return [sample | {"gt_label": labels[sample["gt_label"]]} for sample in samples]

    def _samples(self, part: str) -> list[dict[str, Any]]:
        folder = self._root / self.FOLDERS[part]
        if not folder.is_dir():
            raise self._not_found(folder)
        names = {path: self.NAME.match(path.name) for path in image_files(folder)}
        named = {path: {key: int(n) for key, n in name.groupdict().items()} for path, name in names.items() if name}
        kept = self._select(named, part)
        if not kept:
            raise InputError(f"{folder} holds no images of known identities, with names like {self.EXAMPLE}")
        if strays := [path.name for path in names if path not in named]:
            problem = f"Leaving out {len(strays)} of the images in {folder}, such as {strays[0]}"
            print_log(f"{problem}: names must be like {self.EXAMPLE}", "current", WARNING)
        is_query = part == "query"
        return [
            {"img_path": str(path), "gt_label": name["identity"], "camera": name.get("camera"), "is_query": is_query}
            for path, name in kept.items()
        ]

    def _select(self, images: Named, part: str) -> Named:
        raise NotImplementedError


@DATASETS.register_module()
class Market1501(_ReIDDataset):
    """Pedestrians seen by six cameras (Zheng et al., 2015). Junk (-1) and distractors (0) are in the gallery only.

    Args:
        data_root: The folder with `bounding_box_train/`, `query/` and `bounding_box_test/`.
        split: `'train'`, `'query'`, `'gallery'`, or `'test'` for the last two together.
        renumber: Count the training identities from 0, as an identity loss needs.
    """

    FOLDERS: ClassVar = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
    NAME = re.compile(r"(?P<identity>-1|\d+)_c(?P<camera>\d+)")
    EXAMPLE = "0746_c3s2_068653_00.jpg"
    HOW_TO_GET = "Unpack Market-1501 so that bounding_box_train/, query/ and bounding_box_test/ lie in the data root."
    _NOBODY = (JUNK, 0)

    def _select(self, images: Named, part: str) -> Named:
        if part == "gallery":
            return images
        return {path: name for path, name in images.items() if name["identity"] not in self._NOBODY}


@DATASETS.register_module()
class DeepSportradar(_ReIDDataset):
    """Basketball players in short sequences (Van Zandycke et al., 2022).

    Args:
        data_root: The folder with `reid_training/` and `reid_test/`.
        split: `'train'`, `'query'`, `'gallery'`, or `'test'` for the last two together.
        max_frames: Train on at most this many images of each identity, spread evenly over its frames.
        renumber: Count the training identities from 0, as an identity loss needs.
    """

    FOLDERS: ClassVar = {"train": "reid_training", "query": "reid_test/query", "gallery": "reid_test/gallery"}
    NAME = re.compile(r"(?P<identity>\d+)_(?P<sequence>\d+)_(?P<frame>\d+)")
    EXAMPLE = "12_0_7.jpeg (identity, sequence, frame)"
    HOW_TO_GET = "Put the reid_training/ and reid_test/ folders of DeepSportradar's re-identification challenge there."

    def __init__(
        self, data_root: str | Path, split: str = "train", max_frames: int | None = None, **kwargs: Any
    ) -> None:
        if max_frames is not None and (not isinstance(max_frames, int) or max_frames < 1):
            raise InputError(f"DeepSportradar: max_frames must be a positive whole number, not {max_frames!r}")
        self.max_frames = max_frames
        super().__init__(data_root, split, **kwargs)

    def _select(self, images: Named, part: str) -> Named:
        if part != "train" or self.max_frames is None:
            return images
        frames = defaultdict(list)
        for path in sorted(images, key=lambda path: (images[path]["sequence"], images[path]["frame"])):
            frames[images[path]["identity"]].append(path)
        kept = set()
        for paths in frames.values():
            places = np.linspace(0, len(paths) - 1, min(self.max_frames, len(paths)))
            kept |= {paths[round(place)] for place in places}
        return {path: name for path, name in images.items() if path in kept}
