"""A user's own images, one folder a class."""

from collections.abc import Mapping
from logging import WARNING
from pathlib import Path
from typing import Any, ClassVar

from mmengine.logging import print_log

from mmcanon.errors import InputError
from mmcanon.files import SPLIT_VERSION, class_folders, split_folders, without_copies
from mmcanon.registry import DATASETS

from ._split_dataset import SplitDataset


@DATASETS.register_module()
class ClassFolders(SplitDataset):
    """Images in `data_root/<class>/`, or in `data_root/train/<class>/` with `val/` and `test/` beside it.

    Without a `val/` folder, the `'val'` split is held out of the training images. Without a `test/` folder,
    the `'test'` split is the `'val'` split. The `'all'` split is every image in `data_root/<class>/`.
    Copies of a training image are left out of `'val'` and `'test'`, and copies of a validation image out of `'test'`.

    Args:
        val_fraction: Each image's chance to be held out. Each class gives at least one image, and never all.
        seed: With the images' paths, this decides which are held out.
        trained_split: Filled in from a checkpoint, so that its run keeps its split.
    """

    METAINFO: ClassVar = {"classes_are_folders": True, "split_version": SPLIT_VERSION}
    SPLITS = ("train", "val", "test", "all")
    HOW_TO_GET = "It should hold one folder of images for each class, or train/ and val/ folders that do."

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
            raise InputError(f"ClassFolders: val_fraction must lie in (0, 1), not {val_fraction}")
        root = Path(data_root).expanduser()
        if not root.is_dir():
            raise self._not_found(root)
        self._prepare_hold_out(val_fraction, seed, trained_split)
        self._folders = {"train": root} if split == "all" else split_folders(root)
        self._source = "val" if split == "test" and "test" not in self._folders else split
        folder = self._folders.get(self._source, self._folders["train"])
        super().__init__(root, split, "" if folder == root else folder.name, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        folder, train_folder = Path(self.img_prefix), self._folders["train"]
        self._refuse_splits_within(train_folder)
        training = class_folders(train_folder)
        if "classes" not in self._metainfo:
            if len(training) < 2:
                found = f"only {next(iter(training))}/" if training else "none"
                raise InputError(f"{train_folder} needs two or more class folders with images, but has {found}")
            self._metainfo["classes"] = tuple(training)
        *seen, images = self._parts(training)
        labels = {name: label for label, name in enumerate(self._metainfo["classes"])}
        if unknown := [name for name in images if name not in labels]:
            raise InputError(f"{folder / unknown[0]} is not one of the classes that are trained on")
        labelled = {path: labels[name] for name, paths in images.items() for path in paths}
        if not labelled:
            raise InputError(f"{folder} leaves no images for the {self.split} split. {self.HOW_TO_GET}")
        kept = without_copies(list(labelled), [path for part in seen for paths in part.values() for path in paths])
        if self.split == "test" and len(self._folders) == 1:
            share = f"{len(kept)} of the {sum(map(len, training.values()))} images in {folder}"
            advice = "If none were trained on, add --cfg-options test_dataloader.dataset.split=all"
            print_log(f"Testing on the held-out {share}. {advice}", "current", WARNING)
        return [{"img_path": str(path), "gt_label": labelled[path]} for path in kept]

    def _parts(self, training: dict[str, list[Path]]) -> list[dict[str, list[Path]]]:
        """The images of train, val and test, up to this dataset's own."""
        parts = [training]
        if "val" not in self._folders and self._source in ("train", "val"):
            parts = list(self.hold_out.divide(training, self._folders["train"]))
        if self._source in ("train", "all"):
            return parts[:1]
        splits = ["val", "test"] if self._source == "test" else ["val"]
        return parts + [class_folders(self._folders[split]) for split in splits if split in self._folders]
