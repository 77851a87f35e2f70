"""What all crowd datasets share."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from logging import WARNING
from pathlib import Path
from typing import Any, ClassVar

from mmengine.logging import print_log

from mmcanon.errors import InputError
from mmcanon.files import SPLIT_VERSION, PointAnnotations, image_files, image_size, name_some, without_copies
from mmcanon.mm.datasets import SplitDataset

_MOVES_PIXELS = r"Resize|Crop|Flip|Rotat|Shear|Translate|Affine|Perspective|Augment"
_IGNORES_POINTS = ("mmcv.", "mmpretrain.", "torchvision.")


class CrowdDataset(SplitDataset):
    """Samples with `img_path` and `gt_points`, which holds every annotated head, inside the frame or not.

    Args:
        data_root: The data set's folder.
        split: `'train'`, `'val'` or `'test'`.
        val_fraction: This share of the training images is taken out of `'train'`, and is `'val'`. Their paths decide.
        trained_split: Filled in from a checkpoint, so that its run keeps its split.
    """

    SPLITS = ("train", "val", "test")
    METAINFO: ClassVar = {"split_version": SPLIT_VERSION}
    HAS_VAL = False
    IS_PUBLISHED = True  # so it never grows, and its own splits are scored whole

    def __init__(
        self,
        data_root: str | Path,
        split: str = "train",
        val_fraction: float = 0,
        *,
        trained_split: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not 0 <= val_fraction < 1:
            raise InputError(f"{type(self).__name__}: val_fraction must lie in [0, 1), not {val_fraction!r}")
        if split == "val" and not (val_fraction or self.HAS_VAL):
            raise InputError(f"{type(self).__name__} has no validation images: give 'train' and 'val' a val_fraction")
        self._prepare_hold_out(val_fraction, 0, {"version": 1} if self.IS_PUBLISHED else trained_split)
        kwargs.setdefault("serialize_data", False)  # it saves workers no memory, as the points are arrays already
        super().__init__(Path(data_root).expanduser().absolute(), split, "", **kwargs)
        for kind in _kinds_within(self.pipeline.transforms):
            if kind.__module__.startswith(_IGNORES_POINTS) and re.search(_MOVES_PIXELS, kind.__name__):
                raise InputError(
                    f"{kind.__name__} would move the pixels and leave the points behind. "
                    "Use mmcanon.CrowdScale, mmcanon.CrowdCrops or mmcanon.CrowdFlip"
                )
        if split == "train" and self.data_list and not any(len(sample["gt_points"]) for sample in self.data_list):
            self._on_no_heads()

    def _on_no_heads(self) -> None:
        raise InputError(f"There is no head in any training image below {self._root}, so there is nothing to learn")

    def _images(self, split: str) -> list[Path]:
        """The images of one of the data set's own splits."""
        raise NotImplementedError

    def _heads(self, image: Path) -> PointAnnotations:
        raise NotImplementedError

    def load_data_list(self) -> list[dict[str, Any]]:
        images = self._split_images(self.split)
        if not images:
            raise InputError(f"{type(self).__name__}: {self._root} has no images for the split {self.split!r}")
        heads = {image: self._heads(image) for image in images}
        _check_frames(heads)
        return [{"img_path": str(image), "gt_points": own.points} for image, own in heads.items()]

    def _split_images(self, split: str) -> list[Path]:
        if split == "test" or not self.hold_out.fraction:
            images = self._images(split)
            return without_copies(images, self._seen_before(split))
        images = self._images("train")
        folder = self._training_folder()
        if self.hold_out.version == 1:
            folder = Path(os.path.commonpath([image.parent for image in images] or [folder]))
        unseen = self.hold_out.choose(images, folder)
        training = [image for image in images if image not in unseen]
        if split == "train":
            return training
        return without_copies([image for image in images if image in unseen], training)

    def _training_folder(self) -> Path:
        return self._root

    def _seen_before(self, split: str) -> list[Path]:
        """The images whose copies this split must not score."""
        return []

    def _folder(self, parent: Path, *names: str) -> Path:
        """The first that exists, of the names under which the data is passed around."""
        for name in names:
            if (parent / name).is_dir():
                return parent / name
        raise self._not_found(parent / names[0])

    def _images_in(self, parent: Path, *names: str) -> list[Path]:
        return image_files(self._folder(parent, *names))


def warn(message: str) -> None:
    print_log(message, "current", WARNING)


def _check_frames(heads: dict[Path, PointAnnotations]) -> None:
    """A few heads beyond the frame are usual, even in the published data sets."""
    astray = []
    for image, own in heads.items():
        try:
            size = image_size(image)
        except InputError:
            continue  # the start-up check names all such images at once
        own.require_fit(image, size)
        if (outside := own.count_outside(size)) > len(own.points) / 5:
            astray.append(f"{outside} of the {len(own.points)} in {own.source} for {image.name}")
    if astray:
        warn(f"The labels of {len(astray)} images do not fit, since points lie outside the frame: {name_some(astray)}")


def _kinds_within(steps: Iterable[Any]) -> Iterator[type]:
    """Of the steps, and of those that they wrap or choose between."""
    for step in steps:
        inner = getattr(step, "t", step)  # where MMPretrain keeps a `torchvision/` transform
        yield type(inner)
        nested = getattr(inner, "transforms", ())
        yield from _kinds_within(nested if isinstance(nested, list | tuple) else [nested])
