"""The datasets that hold samples, inside any wrappers: finding them, naming their samples and checking them."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info

from mmcanon.files import data_digest, image_faults, path_key, refuse_faults
from mmcanon.mm.transforms import LoadImage


def leaf_datasets(dataset: Any) -> list[BaseDataset]:
    """Each MMEngine dataset in `dataset`, once, in order."""
    if isinstance(dataset, BaseDataset):
        return [dataset]
    parts = getattr(dataset, "datasets", None) or ([dataset.dataset] if hasattr(dataset, "dataset") else [])
    return list({id(leaf): leaf for part in parts for leaf in leaf_datasets(part)}.values())


def image_folder(leaf: BaseDataset) -> str:
    return os.path.normpath(leaf.data_prefix.get("img_path") or leaf.data_root or ".")


def sample_key(sample: dict[str, Any], folder: str) -> str | None:
    """Its path within its image folder or, if it has no file, a digest of its pixels."""
    if sample.get("img_path") is not None:
        return path_key(os.path.normpath(sample["img_path"]).removeprefix(folder + os.sep))
    return hashlib.sha256(np.asarray(sample["img"]).tobytes()).hexdigest()[:24] if "img" in sample else None


def training_digest(leaves: Sequence[BaseDataset]) -> str:
    """It changes with the samples, their order and their labels, and not with the place of the data."""
    descriptions, files = [], []
    for leaf in leaves:
        folder = image_folder(leaf)
        for sample in map(leaf.get_data_info, range(len(leaf))):
            labels = [np.asarray(sample[key]).tolist() for key in ("gt_label", "gt_points") if key in sample]
            descriptions.append(f"{sample_key(sample, folder)} {labels}")
            files.append(str(sample.get("img_path")))
    return data_digest(descriptions, files)


def spared_lots(leaves: Sequence[BaseDataset]) -> list[float]:
    """Of the images that are trained on only because their class is so small, and must stay so when it grows."""
    return sorted({lot for leaf in leaves if hasattr(leaf, "hold_out") for lot in leaf.hold_out.spared})


def require_readable_images(datasets: Sequence[BaseDataset]) -> None:
    """Name the first missing or broken local images. In a distributed run, all processes share the work."""
    own = [fault for dataset in datasets for fault in _own_faults(dataset)]
    refuse_faults([text for _, text in sorted({fault for part in all_gather_object(own) for fault in part})])


def _own_faults(dataset: BaseDataset) -> list[tuple[int, str]]:
    # Other loaders may read formats, or from places, that only they know.
    if not any(type(step) in (LoadImage, LoadImageFromFile) for step in dataset.pipeline.transforms):
        return []
    rank, world_size = get_dist_info()
    paths = {index: str(dataset.get_data_info(index)["img_path"]) for index in range(rank, len(dataset), world_size)}
    local = [index for index, path in paths.items() if "://" not in path]
    faults = []
    for place, fault in image_faults([paths[index] for index in local]).items():
        listed_at = dataset.get_data_info(local[place]).get("listed_at")
        faults.append((local[place], f"{fault} (listed in {listed_at})" if listed_at else fault))
    return faults
