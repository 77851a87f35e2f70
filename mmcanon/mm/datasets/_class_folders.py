"""A user's own images, one folder a class."""

from logging import WARNING
from pathlib import Path
from typing import Any, ClassVar

from mmengine.logging import print_log

from mmcanon.errors import InputError
from mmcanon.files import class_folders, held_out, split_folders
from mmcanon.registry import DATASETS

from ._split_dataset import SplitDataset


@DATASETS.register_module()
class ClassFolders(SplitDataset):
    """Images in `data_root/<class>/`, or in `data_root/train/<class>/` with `val/` and `test/` beside it.

    Without a `val/` folder, the `'val'` split is held out of the training images. Without a `test/` folder,
    the `'test'` split is the `'val'` split. The `'all'` split is every image in `data_root/<class>/`.

    Args:
        val_fraction: The share of each class to hold out: at least one image, and never all.
        seed: With the images' paths, this decides which are held out.
    """

    METAINFO: ClassVar = {"classes_are_folders": True}
    SPLITS = ("train", "val", "test", "all")
    HOW_TO_GET = "It should hold one folder of images for each class, or train/ and val/ folders that do."

    def __init__(
        self, data_root: str | Path, split: str = "train", val_fraction: float = 0.2, seed: int = 0, **kwargs: Any
    ) -> None:
        if not 0 < val_fraction < 1:
            raise InputError(f"ClassFolders: val_fraction must lie in (0, 1), not {val_fraction}")
        root = Path(data_root).expanduser()
        if not root.is_dir():
            raise self._not_found(root)
        folders = {"train": root} if split == "all" else split_folders(root)
        source = "val" if split == "test" and "test" not in folders else split
        self.val_fraction = val_fraction
        self.seed = seed
        self._train_folder = folders["train"]
        self._holds_out = source in ("train", "val") and "val" not in folders
        folder = folders.get(source, self._train_folder)
        super().__init__(root, split, "" if folder == root else folder.name, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        folder = Path(self.img_prefix)
        images = class_folders(folder)
        if "classes" not in self._metainfo:
            classes = tuple(images if folder == self._train_folder else class_folders(self._train_folder))
            if len(classes) < 2:
                found = f"only {classes[0]}/" if classes else "none"
                raise InputError(f"{self._train_folder} needs two or more class folders with images, but has {found}")
            self._metainfo["classes"] = classes
        labels = {name: label for label, name in enumerate(self._metainfo["classes"])}
        samples = []
        for name, paths in images.items():
            if name not in labels:
                raise InputError(f"{folder / name} is not one of the classes that are trained on")
            kept = self._own_share(paths) if self._holds_out else paths
            samples += [{"img_path": str(path), "gt_label": labels[name]} for path in kept]
        if not samples:
            raise InputError(f"{folder} leaves no images for the {self.split} split. {self.HOW_TO_GET}")
        if self._holds_out and self.split == "test":
            share = f"{len(samples)} of the {sum(map(len, images.values()))} images in {folder}"
            advice = "If none were trained on, add --cfg-options test_dataloader.dataset.split=all"
            print_log(f"Testing on the held-out {share}. {advice}", "current", WARNING)
        return samples

    def _own_share(self, paths: list[Path]) -> list[Path]:
        unseen = set(held_out(paths, self._train_folder, self.val_fraction, self.seed))
        return [path for path in paths if (path in unseen) != (self.split == "train")]
