"""The published data sets, and data that was prepared for P2PNet's own code."""

import re
from pathlib import Path
from typing import Any

from mmcanon.errors import InputError
from mmcanon.files import PointAnnotations, bare_stem, find_spelling, read_heads
from mmcanon.registry import DATASETS

from ._base import CrowdDataset
from ._point_formats import read_json_heads, read_mat_heads

_FOLDS = range(5)


@DATASETS.register_module()
class ShanghaiTech(CrowdDataset):
    """ShanghaiTech (Zhang et al., 2016). `part` is `'A'`, dense crowds from the web, or `'B'`, street scenes."""

    HOW_TO_GET = "Download ShanghaiTech, and put part_A and part_B (or part_A_final and part_B_final) in one folder."

    def __init__(self, data_root: str | Path, split: str = "train", part: str = "A", **kwargs: Any) -> None:
        if str(part).upper() not in ("A", "B"):
            raise InputError(f"ShanghaiTech: part must be 'A' or 'B', not {part!r}")
        self.part = part.upper()
        super().__init__(data_root, split, **kwargs)

    def _images(self, split: str) -> list[Path]:
        names = f"part_{self.part}", f"part_{self.part}_final"
        part = self._root if self._root.resolve().name in names else self._folder(self._root, *names)
        return self._images_in(part, f"{split}_data/images")

    def _heads(self, image: Path) -> PointAnnotations:
        folder = self._folder(image.parents[1], "ground-truth", "ground_truth")
        return read_mat_heads(folder / f"GT_{bare_stem(image)}.mat")


class _MatBesideImage(CrowdDataset):
    def _heads(self, image: Path) -> PointAnnotations:
        return read_mat_heads(image.with_name(f"{bare_stem(image)}_ann.mat"))


@DATASETS.register_module()
class UCFCC50(_MatBesideImage):
    """UCF_CC_50 (Idrees et al., 2013). It publishes no folds: fold 0 tests on images 1, 6, 11, ..., and so on to 4."""

    HOW_TO_GET = "Download UCF_CC_50, whose folder holds 1.jpg, 1_ann.mat and so on."

    def __init__(self, data_root: str | Path, split: str = "train", fold: int = 0, **kwargs: Any) -> None:
        if fold not in _FOLDS:
            raise InputError(f"UCFCC50: fold must be 0, 1, 2, 3 or 4, not {fold!r}")
        self.fold = fold
        super().__init__(data_root, split, **kwargs)

    def _images(self, split: str) -> list[Path]:
        folds = {image: self._fold_of(image) for image in self._images_in(self._root, "")}
        return [image for image, fold in folds.items() if (fold == self.fold) == (split == "test")]

    def _fold_of(self, image: Path) -> int:
        number = re.search(r"\d+", bare_stem(image))
        if number is None:
            raise InputError(f"UCFCC50: {image} has no number in its name, so it belongs to no fold")
        return (int(number[0]) - 1) % len(_FOLDS)


@DATASETS.register_module()
class UCFQNRF(_MatBesideImage):
    """UCF-QNRF (Idrees et al., 2018)."""

    HOW_TO_GET = "Download UCF-QNRF, whose folder holds Train and Test."

    def _images(self, split: str) -> list[Path]:
        return self._images_in(self._root, split.capitalize(), split)


@DATASETS.register_module()
class JHUCrowd(CrowdDataset):
    """JHU-Crowd++ (Sindagi et al., 2020)."""

    HAS_VAL = True
    HOW_TO_GET = "Download JHU-Crowd++, whose folder holds train, val and test."

    def _images(self, split: str) -> list[Path]:
        return self._images_in(self._root, f"{split}/images")

    def _heads(self, image: Path) -> PointAnnotations:
        return read_heads(image.parents[1] / "gt" / f"{bare_stem(image)}.txt", starts_with_points=True)


@DATASETS.register_module()
class NWPUCrowd(CrowdDataset):
    """NWPU-Crowd (Wang et al., 2020). The labels of its test images are not published, so report on `'val'`."""

    HAS_VAL = True
    HOW_TO_GET = "Download NWPU-Crowd, and put images/, jsons/ or mats/, train.txt and val.txt in one folder."

    def _images(self, split: str) -> list[Path]:
        present = {bare_stem(image): image for image in self._images_in(self._root, "images")}
        images = []
        for line in self._read(f"{split}.txt"):
            name = bare_stem(Path(line.text.split()[0]))
            if name not in present:
                raise line.error(f"{self._root / 'images'} has no image {name}")
            images.append(present[name])
        return images

    def _heads(self, image: Path) -> PointAnnotations:
        json, mat = (self._root / f"{kind}s" / f"{bare_stem(image)}.{kind}" for kind in ("json", "mat"))
        if json.is_file():
            return read_json_heads(json)
        if self.split == "test" and not mat.is_file():
            raise InputError("NWPUCrowd: the test labels are not published. Score split='val', or use mmcanon predict")
        return read_mat_heads(mat)


@DATASETS.register_module()
class P2PNetLists(CrowdDataset):
    """Lists whose rows are `<image> <file of points>`. Paths are absolute, or start at `data_root`."""

    IS_PUBLISHED = False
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
        point_files = {}
        for line in self._read(self._lists[split]):
            row = re.fullmatch(r"(.+?\.[A-Za-z]{3,4})[\s,]+(.+)", line.text)  # names may hold spaces
            if row is None:
                raise line.error(f"expected '<image> <file of points>', found {line.text!r}")
            image, points = (find_spelling(self._root, name) for name in row.groups())
            if missing := [path for path in (image, points) if not path.is_file()]:
                raise line.error(f"{missing[0]} is missing")
            point_files[image] = points
        self._point_files = point_files | self._point_files
        return list(point_files)

    def _seen_before(self, split: str) -> list[Path]:
        return self._images("train") if split == "test" and (self._root / self._lists["train"]).is_file() else []

    def _heads(self, image: Path) -> PointAnnotations:
        return read_heads(self._point_files[image], starts_with_points=True)
