"""A user's own images and points."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmcanon.errors import InputError
from mmcanon.files import PointAnnotations, image_files, name_some, nested_split_folders
from mmcanon.registry import DATASETS

from ._base import CrowdDataset, warn
from ._point_labels import PointLabels

_POLICIES = ("error", "empty", "skip")
_LAYOUTS = "a table with the columns image, x and y; COCO JSON; or a CSV, text or LabelMe file named like each image"


@DATASETS.register_module()
class PointFolder(CrowdDataset):
    """Images below `data_root`, or below its `train/`, `val/` and `test/`, with CSV, LabelMe or COCO points.

    Without `val/`, `val_fraction` of the training images are held out. Without `test/`, `'test'` is `'val'`.
    Copies of a training image are left out of `'val'` and `'test'`, and copies of a validation image out of `'test'`.

    Args:
        annotations: The file or folder with the points, from `data_root`. By default all of that is searched.
        unlabelled: What an image that no label file mentions is: an `'error'`, `'empty'` of people, or one to `'skip'`.
        categories: The names of the labels to count, or `'all'`. By default the only one, or those named "head".
    """

    HAS_VAL = True
    IS_PUBLISHED = False
    HOW_TO_GET = "It should hold images and their points, as CSV, LabelMe or COCO files."

    def __init__(
        self,
        data_root: str | Path,
        split: str = "train",
        val_fraction: float = 0.2,
        annotations: str = "",
        unlabelled: str = "error",
        *,
        categories: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        if unlabelled not in _POLICIES:
            raise InputError(f"PointFolder: unlabelled must be one of {', '.join(_POLICIES)}, not {unlabelled!r}")
        root = Path(data_root).expanduser().absolute()
        if not (root / annotations).exists():
            raise self._not_found(root / annotations)
        self.unlabelled = unlabelled
        self._folders = nested_split_folders(root)
        self._labels = PointLabels(root, root / annotations, categories)
        super().__init__(root, split, 0 if "val" in self._folders else val_fraction, **kwargs)

    def _split_images(self, split: str) -> list[Path]:
        self._refuse_splits_within(self._training_folder())
        if split == "test" and "test" not in self._folders:
            warn(f"{self._root} has no test/, so this is the validation split, which chose the threshold")
            split = "val"
        return super()._split_images(split)

    def _training_folder(self) -> Path:
        return self._folders["train"]

    def _seen_before(self, split: str) -> list[Path]:
        earlier = self.SPLITS[: self.SPLITS.index(split)]
        return [image for name in earlier if name in self._folders for image in image_files(self._folders[name])]

    def _images(self, split: str) -> list[Path]:
        images = image_files(self._folders[split]) if split in self._folders else []
        unlisted = [image for image in images if image not in self._labels]
        unknown = ""
        if unlisted and self._labels.unknown:
            unknown = f"Not understood: {name_some(self._labels.unknown)}. The layouts that are read: {_LAYOUTS}. "
        if unlisted and self.unlabelled == "error":
            raise InputError(
                f"{unknown}{len(unlisted)} images have no points, such as {unlisted[0]}. If nobody is in it, add an "
                f"empty {unlisted[0].stem}.txt or a row with only its name, or give the datasets unlabelled='empty'; "
                "to omit it, unlabelled='skip'"
            )
        if unknown:
            warn(f"{unknown}{len(unlisted)} images have no points, such as {unlisted[0]}")
        return [image for image in images if image in self._labels or self.unlabelled != "skip"]

    def _heads(self, image: Path) -> PointAnnotations:
        return self._labels.read(image) if image in self._labels else PointAnnotations.none(image)

    def _on_no_heads(self) -> None:
        if self.unlabelled != "empty":  # such a folder may add empty scenes to another data set
            super()._on_no_heads()
        warn(f"There is no head in any training image below {self._root}")
