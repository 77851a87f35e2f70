"""The published data sets that the shipped configs use, each in the layout of its download."""

import math
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

from mmpretrain.datasets.categories import VOC2007_CATEGORIES

from mmcanon.errors import InputError
from mmcanon.files import Line, file_generator, image_files, path_key
from mmcanon.registry import DATASETS

from ._split_dataset import SplitDataset

_FOLDS = range(4)
IMAGENET_E_ORIGINALS = "ori"


@DATASETS.register_module()
class EUMoths(SplitDataset):
    """EU-Moths (Korsch, Bodesheim and Denzler, 2021): 2,205 photos of 200 moth species, in four folds.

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
        classes = tuple(path_key(line.text) for line in self._read("class_names.txt"))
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


@DATASETS.register_module()
class NABirds(SplitDataset):
    """NABirds (Van Horn et al., 2015): 48,562 photos. Labels number the 555 class ids that have images, in order."""

    HOW_TO_GET = (
        "Download NABirds from https://dl.allaboutbirds.org/nabirds, and unpack it so that images/, images.txt, "
        "image_class_labels.txt, train_test_split.txt and classes.txt are in that folder."
    )

    def __init__(self, data_root: str | Path, split: str = "train", **kwargs: Any) -> None:
        super().__init__(data_root, split, "images", **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        images = self._read("images.txt")
        paths = _by_id(images, "path")
        class_ids = self._numbers_for(images, "image_class_labels.txt", "class id")
        is_train = self._numbers_for(images, "train_test_split.txt", "split")
        names = {line.integer(key, "class id"): name for key, (name, line) in _by_id(self._read("classes.txt")).items()}
        for class_id, line in class_ids.values():
            if class_id not in names:
                raise line.error(f"class {class_id} is not in classes.txt")
        for flag, line in is_train.values():
            if flag not in (0, 1):
                raise line.error(f"the split must be 1 (train) or 0 (test), found {flag}")
        labels = {class_id: label for label, class_id in enumerate(sorted({found for found, _ in class_ids.values()}))}
        self._metainfo.setdefault("classes", tuple(names[class_id] for class_id in labels))
        return [
            self._listed_sample(line, path, labels[class_ids[image][0]])
            for image, (path, line) in paths.items()
            if is_train[image][0] == (self.split == "train")
        ]

    def _numbers_for(self, images: list[Line], name: str, meaning: str) -> dict[str, tuple[int, Line]]:
        entries = _by_id(self._read_one_for_each(name, images), meaning)
        for image in images:
            if image.text.split()[0] not in entries:
                raise image.error(f"this image is not in {name}")
        return {key: (line.integer(value, meaning), line) for key, (value, line) in entries.items()}


def _by_id(lines: list[Line], meaning: str = "name") -> dict[str, tuple[str, Line]]:
    entries: dict[str, tuple[str, Line]] = {}
    for line in lines:
        key, value = line.fields("id", meaning)
        if key in entries:
            raise line.error(f"{key} is already on line {entries[key][1].number}")
        entries[key] = value, line
    return entries


@DATASETS.register_module()
class ImageNetE(SplitDataset):
    """One `subset` folder of ImageNet-E (Li et al., 2023), labelled by `labels.txt`. `'ori'` is the unchanged one."""

    SPLITS = ("test",)
    HOW_TO_GET = "That folder should hold ImageNet-E: labels.txt, ori/ and one folder for each subset."

    def __init__(
        self, data_root: str | Path, split: str = "test", subset: str = IMAGENET_E_ORIGINALS, **kwargs: Any
    ) -> None:
        super().__init__(data_root, split, subset, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        lines = self._read("labels.txt")
        images = {path.stem: path for path in image_files(Path(self.img_prefix))}  # some subsets are PNG
        samples = []
        for line in lines:
            name, label = line.fields("image", "class")
            index = line.integer(label, "class")
            if not 0 <= index < 1000:
                raise line.error(f"the class must be an ImageNet index from 0 to 999, found {index}")
            if Path(name).stem not in images:
                raise InputError(f"{self.img_prefix} has no {name} (listed in {line.place})")
            samples.append({"img_path": str(images[Path(name).stem]), "gt_label": index, "listed_at": line.place})
        return samples


@DATASETS.register_module()
class VOC360(SplitDataset):
    """VOC-360 (Fu, Bajić and Vaughan, 2019): fisheye pictures, each labelled with the classes of all its objects.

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
