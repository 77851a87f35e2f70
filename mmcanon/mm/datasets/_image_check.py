"""Checking every image that datasets list."""

from collections.abc import Sequence

from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info

from mmcanon.files import image_faults, refuse_faults
from mmcanon.mm.transforms import LoadImage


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
