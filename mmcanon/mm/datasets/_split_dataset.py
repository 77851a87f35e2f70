"""What datasets with a `data_root` and a `split` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from mmpretrain.datasets import BaseDataset

from mmcanon.errors import InputError
from mmcanon.files import SPLIT_VERSION, HoldOut, Line, find_spelling, read_lines, refuse_splits_within


class SplitDataset(BaseDataset):
    """One split of the data under `data_root`. Further arguments go to MMPretrain's `BaseDataset`."""

    SPLITS: ClassVar[tuple[str, ...]] = ("train", "test")
    HOW_TO_GET: ClassVar[str]

    def __init__(self, data_root: str | Path, split: str, image_folder: str, **kwargs: Any) -> None:
        if split not in self.SPLITS:
            raise InputError(f"{type(self).__name__}: split must be one of {', '.join(self.SPLITS)}, not {split!r}")
        self.split = split
        self._root = Path(data_root).expanduser()
        kwargs.setdefault("test_mode", split != "train")
        super().__init__(ann_file="", data_root=str(self._root), data_prefix=image_folder, **kwargs)

    def _prepare_hold_out(self, fraction: float, seed: int, trained_split: Mapping[str, Any] | None) -> None:
        """`trained_split` is what a checkpoint says of its run's split. Without it, the split is a new run's."""
        stored = trained_split or {"version": SPLIT_VERSION}
        self.hold_out = HoldOut(fraction, seed, stored["version"], set(stored.get("spared", ())))

    def _refuse_splits_within(self, training_folder: Path) -> None:
        if training_folder == self._root and self.hold_out.version > 1:  # earlier runs were trained on such folders
            refuse_splits_within(training_folder)

    def _not_found(self, path: Path) -> InputError:
        return InputError(
            f"{type(self).__name__}: {path} does not exist. {self.HOW_TO_GET} Pass another place with --data-root."
        )

    def _read(self, name: str) -> list[Line]:
        path = self._root / name
        if not path.is_file():
            raise self._not_found(path)
        lines = read_lines(path)
        if not lines:
            raise InputError(f"{path} is empty")
        return lines

    def _read_one_for_each(self, name: str, images: list[Line]) -> list[Line]:
        lines = self._read(name)
        if len(lines) != len(images):
            unmatched = max(lines, images, key=len)[min(len(lines), len(images))]
            raise unmatched.error(f"{name} has {len(lines)} entries, but {images[0].path.name} has {len(images)}")
        return lines

    def _listed_sample(self, line: Line, relative_path: str, label: int) -> dict[str, Any]:
        path = find_spelling(Path(self.img_prefix), relative_path)
        return {"img_path": str(path), "gt_label": label, "listed_at": line.place}

    def extra_repr(self) -> list[str]:
        return [f"Root: \t{self._root}", f"Split: \t{self.split}"]
