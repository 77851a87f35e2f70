"""The one function through which every transform moves a sample."""

from typing import Any

from torch.utils._pytree import tree_unflatten

from mmcanon.geometry import Warp, WarpParams, chained

from ._images import warp_image, warp_pil_labels
from ._sample import Sample
from ._targets import warp_targets


def apply_warp(sample: Sample, params: WarpParams | None, mask_fill: float) -> Any:
    """The sample in its own nesting, with every picture and label moved. None moves nothing."""
    leaves, warp = sample.leaves, params.warp if params else Warp.identity(sample.size)
    changed: dict[int, Any] = {at: chained(leaves[at], warp) for at in sample.records}
    if params is not None:
        changed |= warp_targets({at: leaves[at] for at in sample.targets}, params, mask_fill)
        changed |= {at: warp_image(leaves[at], params) for at in sample.images}
        changed |= {at: warp_pil_labels(leaves[at], params, mask_fill) for at in sample.label_maps}
    return tree_unflatten([changed.get(at, leaf) for at, leaf in enumerate(leaves)], sample.nesting)
