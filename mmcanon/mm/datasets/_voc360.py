"""VOC-360 (Fu, Bajić and Vaughan, 2019) for multi-label classification."""

import math
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

from mmpretrain.datasets.categories import VOC2007_CATEGORIES

from mmcanon.errors import InputError
from mmcanon.files import Line, file_generator
from mmcanon.registry import DATASETS

from ._split_dataset import SplitDataset


@DATASETS.register_module()
class VOC360(SplitDataset):
    """Fisheye pictures, each labelled with the classes of all of its objects.

    Args:
        data_root: The folder with `fisheye/`, `Annotations/` and `ImageSets/`.
        split: `'train'`, or `'val'`, which `'test'` also names.
        label_fraction: The share of the images to keep. A smaller share is part of every larger one.
        seed: With the images' names, this decides which are kept.
    """

    METAINFO: ClassVar[dict[str, Any]] = {"classes": VOC2007_CATEGORIES}
    SPLITS = ("train", "val", "test")
    HOW_TO_GET = "That folder should hold VOC-360: fisheye/, Annotations/ and ImageSets/Main/."

    def __init__(
        self, data_root: str | Path, split: str = "train", label_fraction: float = 1.0, seed: int = 0, **kwargs: Any
    ) -> None:
        if not 0 < label_fraction <= 1:
            raise InputError(f"VOC360: label_fraction must lie in (0, 1], not {label_fraction}")
        self.label_fraction = label_fraction
        self.seed = seed
        super().__init__(data_root, split, "fisheye", **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        lines = self._read(f"ImageSets/Main/{'train' if self.split == 'train' else 'val'}.txt")
        if self.label_fraction < 1:
            count = math.ceil(round(self.label_fraction * len(lines), 6))
            kept = set(sorted(lines, key=lambda line: file_generator(line.text, self.seed).random())[:count])
            lines = [line for line in lines if line in kept]
        return [self._sample(line) for line in lines]

    def get_cat_ids(self, idx: int) -> list[int]:
        return self.get_data_info(idx)["gt_label"]

    def _sample(self, line: Line) -> dict[str, Any]:
        path = self._root / "Annotations" / f"{line.text}.xml"
        try:
            objects = ElementTree.parse(path).findall("object")
        except (OSError, ElementTree.ParseError) as error:
            raise line.error(f"cannot read {path}: {error}") from None
        names = {found.findtext("name", "").strip().lower() for found in objects}
        if unknown := names.difference(self.CLASSES):
            raise InputError(f"{path} names the class {min(unknown)!r}, which VOC does not have")
        return {
            "img_path": str(Path(self.img_prefix, f"{line.text}.jpg")),
            "gt_label": sorted(map(self.CLASSES.index, names)),
            "gt_score": [float(name in names) for name in self.CLASSES],
            "listed_at": line.place,
        }
