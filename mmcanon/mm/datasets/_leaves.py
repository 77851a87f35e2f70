"""Reaching the datasets that hold samples, inside MMEngine's and MMPretrain's wrappers."""

from typing import Any

from mmengine.dataset import BaseDataset


def leaf_datasets(dataset: Any) -> list[BaseDataset]:
    """Each MMEngine dataset in `dataset`, once, in order."""
    if isinstance(dataset, BaseDataset):
        return [dataset]
    parts = getattr(dataset, "datasets", None) or ([dataset.dataset] if hasattr(dataset, "dataset") else [])
    return list({id(leaf): leaf for part in parts for leaf in leaf_datasets(part)}.values())
