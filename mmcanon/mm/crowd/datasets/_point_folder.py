"""A user's own images and points."""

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

    Args:
        annotations: The file or folder with the points, from `data_root`. By default all of that is searched.
        unlabelled: What an image without a file of points is: an `'error'`, `'empty'` of people, or one to `'skip'`.
    """

    HAS_VAL = True
    HOW_TO_GET = "It should hold images and their points, as CSV, LabelMe or COCO files."

    def __init__(
        self,
        data_root: str | Path,
        split: str = "train",
        val_fraction: float = 0.2,
        annotations: str = "",
        unlabelled: str = "error",
        **kwargs: Any,
    ) -> None:
        if unlabelled not in _POLICIES:
            raise InputError(f"PointFolder: unlabelled must be one of {', '.join(_POLICIES)}, not {unlabelled!r}")
        root = Path(data_root).expanduser().absolute()
        if not (root / annotations).exists():
            raise self._not_found(root / annotations)
        self.unlabelled = unlabelled
        self._folders = nested_split_folders(root)
        self._labels = PointLabels(root, root / annotations)
        super().__init__(root, split, 0 if "val" in self._folders else val_fraction, **kwargs)

    def _split_images(self, split: str) -> list[Path]:
        if split == "test" and "test" not in self._folders:
            warn(f"{self._root} has no test/, so this is the validation split, which chose the threshold")
            split = "val"
        return super()._split_images(split)

    def _images(self, split: str) -> list[Path]:
        images = image_files(self._folders[split]) if split in self._folders else []
        unlisted = [image for image in images if image not in self._labels]
        unknown = ""
        if unlisted and self._labels.unknown:
            unknown = f"Not understood: {name_some(self._labels.unknown)}. The layouts that are read: {_LAYOUTS}. "
        if unlisted and self.unlabelled == "error":
            missing = [image for image in unlisted if not self._labels.covered_by_table(image)]
            if missing := missing or (unlisted if self._labels.unparsed_file_mentions(unlisted) else []):
                raise InputError(
                    f"{unknown}{len(missing)} images have no points, such as {missing[0]}. If nobody is in it, add an "
                    f"empty {missing[0].stem}.txt, or give the datasets unlabelled='empty'; to omit it, "
                    "unlabelled='skip'"
                )
            warn(f"{unknown}{len(unlisted)} images have no row in the table and count as empty, such as {unlisted[0]}")
        elif unknown:
            warn(f"{unknown}{len(unlisted)} images have no points, such as {unlisted[0]}")
        return [image for image in images if image in self._labels or self.unlabelled != "skip"]

    def _heads(self, image: Path) -> PointAnnotations:
        return self._labels.read(image) if image in self._labels else PointAnnotations.none(image)

    def _on_no_heads(self) -> None:
        if self.unlabelled != "empty":  # such a folder may add empty scenes to another data set
            super()._on_no_heads()
        warn(f"There is no head in any training image below {self._root}")
