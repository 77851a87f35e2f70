"""Checking every image that datasets list."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info

from mmcanon.errors import InputError
from mmcanon.files import image_fault

_THREADS = 8  # the time goes into waiting for storage
_NAMED = 3


def require_sound_images(datasets: Sequence[BaseDataset]) -> None:
    """Name the first missing or broken local images. In a distributed run, all processes share the work."""
    rank, world_size = get_dist_info()
    step = _THREADS * world_size
    shares = [(dataset, start) for dataset in datasets for start in range(rank, step, world_size)]
    with ThreadPoolExecutor(_THREADS) as pool:
        found = pool.map(lambda share: _faults(share[0], share[1], step), shares)
        own = [fault for faults in found for fault in faults]
    faults = [text for _, text in sorted({fault for part in all_gather_object(own) for fault in part})]
    if faults:
        more = f"; and {len(faults) - _NAMED} more" if len(faults) > _NAMED else ""
        raise InputError(f"{len(faults)} of the images cannot be used: {'; '.join(faults[:_NAMED])}{more}")


def _faults(dataset: BaseDataset, start: int, step: int) -> list[tuple[int, str]]:
    # Other loaders may read formats, or from places, that only they know.
    loader = next((step for step in dataset.pipeline.transforms if type(step) is LoadImageFromFile), None)
    if loader is None:
        return []
    faults = []
    for index in range(start, len(dataset), step):
        sample = dataset.get_data_info(index)
        path = str(sample["img_path"])
        if "://" not in path and (fault := image_fault(path) or _loading_fault(path, loader)):
            place = f" (listed in {sample['listed_at']})" if "listed_at" in sample else ""
            faults.append((index, f"{path} {fault}{place}"))
    return faults


def _loading_fault(path: str, loader: LoadImageFromFile) -> str | None:
    """Pillow opens more kinds of file than OpenCV, such as TIFFs of floats."""
    if not path.lower().endswith((".jpg", ".jpeg", ".png")):
        try:
            loader({"img_path": path})
        except (AssertionError, cv2.error):
            return "is of a kind that the pipeline cannot decode"
    return None
