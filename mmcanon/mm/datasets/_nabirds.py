"""NABirds (Van Horn et al., 2015)."""

from pathlib import Path
from typing import Any

from mmcanon.files import Line
from mmcanon.registry import DATASETS

from ._split_dataset import SplitDataset


@DATASETS.register_module()
class NABirds(SplitDataset):
    """48,562 photos of North American birds. Labels number the 555 class ids that have images, in rising order."""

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
