"""Checking every image that datasets list."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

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
    if not any(type(loader).__name__ == "LoadImageFromFile" for loader in dataset.pipeline.transforms):
        return []
    faults = []
    for index in range(start, len(dataset), step):
        sample = dataset.get_data_info(index)
        path = str(sample["img_path"])
        if "://" not in path and (fault := image_fault(path)):
            place = f" (listed in {sample['listed_at']})" if "listed_at" in sample else ""
            faults.append((index, f"{path} {fault}{place}"))
    return faults
