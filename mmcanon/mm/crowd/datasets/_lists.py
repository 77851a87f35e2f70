"""Data that was prepared for P2PNet's own code."""

import re
from pathlib import Path
from typing import Any

from mmcanon.files import Heads, find_spelling, read_heads
from mmcanon.registry import DATASETS

from ._base import CrowdDataset


@DATASETS.register_module()
class P2PNetLists(CrowdDataset):
    """Lists whose rows are `<image> <file of points>`. Paths are absolute, or start at `data_root`."""

    HOW_TO_GET = "It should list an image and its file of points on each row; train_list and test_list name the lists."

    def __init__(
        self,
        data_root: str | Path,
        split: str = "train",
        train_list: str = "train.list",
        test_list: str = "test.list",
        **kwargs: Any,
    ) -> None:
        self._lists = {"train": train_list, "test": test_list}
        self._point_files: dict[Path, Path] = {}
        super().__init__(data_root, split, **kwargs)

    def _images(self, split: str) -> list[Path]:
        for line in self._read(self._lists[split]):
            row = re.fullmatch(r"(.+?\.[A-Za-z]{3,4})[\s,]+(.+)", line.text)  # names may hold spaces
            if row is None:
                raise line.error(f"expected '<image> <file of points>', found {line.text!r}")
            image, points = (find_spelling(self._root, name) for name in row.groups())
            if missing := [path for path in (image, points) if not path.is_file()]:
                raise line.error(f"{missing[0]} is missing")
            self._point_files[image] = points
        return list(self._point_files)

    def _heads(self, image: Path) -> Heads:
        return read_heads(self._point_files[image], starts_with_points=True)
