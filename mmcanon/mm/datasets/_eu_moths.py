"""EU-Moths (Korsch, Bodesheim and Denzler, 2021)."""

from pathlib import Path
from typing import Any

from mmcanon.errors import InputError
from mmcanon.files import identity
from mmcanon.registry import DATASETS

from ._split_dataset import SplitDataset

_FOLDS = range(4)


@DATASETS.register_module()
class EUMoths(SplitDataset):
    """2,205 photos of 200 moth species, in four folds.

    Args:
        data_root: The folder with `images/` and the four lists.
        split: `'test'` is the given fold, and `'train'` the others.
        fold: 0 gives the published split.
        exclude_fold: A fold to keep out of both splits. Tune with `fold=1, exclude_fold=0`.
    """

    HOW_TO_GET = (
        "Download the cropped images from https://github.com/cvjena/eu-moths-dataset, and put images/, images.txt, "
        "labels.txt, class_names.txt and tr_ID.txt in that folder."
    )

    def __init__(
        self, data_root: str | Path, split: str = "train", fold: int = 0, exclude_fold: int | None = None, **kwargs: Any
    ) -> None:
        if fold not in _FOLDS:
            raise InputError(f"EUMoths: fold must be 0, 1, 2 or 3, not {fold!r}")
        if exclude_fold is not None and (exclude_fold not in _FOLDS or exclude_fold == fold):
            raise InputError(f"EUMoths: exclude_fold must be one of the other folds, not {exclude_fold!r}")
        self.fold = fold
        self.exclude_fold = exclude_fold
        super().__init__(data_root, split, "images", **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        images = self._read("images.txt")
        labels, folds = (self._read_one_for_each(name, images) for name in ("labels.txt", "tr_ID.txt"))
        classes = tuple(identity(line.text) for line in self._read("class_names.txt"))
        self._metainfo.setdefault("classes", classes)
        samples = []
        for image, label_line, fold_line in zip(images, labels, folds, strict=True):
            index, path = image.fields("index", "path")
            image.integer(index, "index")
            label, fold = label_line.integer(label_line.text, "label"), fold_line.integer(fold_line.text, "fold")
            if not 0 <= label < len(classes):
                raise label_line.error(f"label {label} is not among the {len(classes)} classes of class_names.txt")
            if fold not in _FOLDS:
                raise fold_line.error(f"the fold must be 0, 1, 2 or 3, found {fold}")
            if fold != self.exclude_fold and (fold == self.fold) == (self.split == "test"):
                samples.append(self._listed_sample(image, path, label))
        return samples
