"""P2PNet (Song et al., 2021), which counts people by pointing at each head, with its preprocessor and its VGG."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.registry import MODELS as ANY_MODELS
from mmengine.structures import BaseDataElement
from mmpretrain.models import VGG
from torch import Tensor
from torch.nn import functional as F

from mmcanon.errors import InputError
from mmcanon.evaluation import THRESHOLDS
from mmcanon.memory import allows_channels_last
from mmcanon.mm.crowd.transforms import in_file_pixels
from mmcanon.mm.tasks import CountHeads
from mmcanon.registry import MODELS

from ._head import ANCHOR_SPACING, ANCHORS_PER_CELL, COARSE_STRIDE, STRIDE, PointHead, Proposals
from ._loss import MatchingLoss, heatmap_loss


@MODELS.register_module()
class P2PNet(BaseModel):
    """Predicts `pred_points` and `pred_scores`, in the pixels of the image file. The defaults are the paper's.

    Args:
        backbone: It must give two feature maps, of strides 8 and 16.
        in_channels: Their numbers of channels.
        channels: The width of the head.
        offset_scale: A point is its anchor plus this many pixels times the predicted offset.
        prior: Every anchor's score before training.
        distance_cost: What a pixel of distance costs in matching, where a score of 1 earns 1.
        background_weight: The weight of unmatched anchors in the cross-entropy.
        point_weight: The weight of the squared distance between matched points.
        threshold: Scores above it count. None takes the checkpoint's, which is 0.5 until `ThresholdHook` sets it.
        tile_size: Larger images are predicted in squares of this side.
        tile_margin: The context around each tile. While it covers the receptive field, tiling changes nothing.
        channels_last: Use that memory layout, which is faster on CPUs and under AMP.
        heatmap_weight: The weight of a second loss, which teaches the features where heads are. It shortens training.
        heatmap_spread: The standard deviation of each head's spot in that heatmap, in the network's pixels.
    """

    task = CountHeads()
    stored_threshold: Tensor

    def __init__(
        self,
        backbone: dict[str, Any],
        in_channels: Sequence[int],
        channels: int = 256,
        offset_scale: float = 100,
        prior: float = 0.01,
        distance_cost: float = 0.05,
        background_weight: float = 0.5,
        point_weight: float = 2e-4,
        threshold: float | None = None,
        tile_size: int = 1024,
        tile_margin: int = 192,
        channels_last: bool = False,
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
        heatmap_weight: float = 0,
        heatmap_spread: float = 6,
    ) -> None:
        if len(in_channels) != 2:
            raise InputError(f"P2PNet: in_channels must be two numbers, for strides 8 and 16, not {in_channels!r}")
        for name, chance in {"prior": prior, "threshold": threshold}.items():
            if chance is not None and not 0 < chance < 1:
                raise InputError(f"P2PNet: {name} must lie between 0 and 1, not {chance}")
        if tile_size <= 0 or tile_margin < 0 or tile_size % COARSE_STRIDE or tile_margin % COARSE_STRIDE:
            raise InputError(f"P2PNet: tile_size {tile_size} and tile_margin {tile_margin} must be multiples of 16")
        if heatmap_weight < 0 or heatmap_spread <= 0 or (heatmap_weight and channels < ANCHORS_PER_CELL):
            raise InputError("P2PNet: a heatmap needs a positive heatmap_weight and heatmap_spread, and 4 channels")
        super().__init__({"type": "mmcanon.CrowdDataPreprocessor", **(data_preprocessor or {})}, init_cfg)
        self.backbone = ANY_MODELS.build(backbone)
        self.head = PointHead(in_channels, channels, offset_scale, prior)
        self.criterion = MatchingLoss(distance_cost, background_weight, point_weight)
        self.in_channels, self.threshold = list(in_channels), threshold
        self.tile_size, self.tile_margin = tile_size, tile_margin
        self.channels_last = channels_last and allows_channels_last(self.backbone)
        self.heatmap_weight, self.heatmap_spread = heatmap_weight, heatmap_spread
        self.register_buffer("stored_threshold", torch.tensor(0.5))

    @property
    def current_threshold(self) -> float:
        return self.stored_threshold.item() if self.threshold is None else self.threshold

    def forward(self, inputs: Any, data_samples: list[BaseDataElement] | None = None, mode: str = "tensor") -> Any:
        """`'tensor'` and `'loss'` take a normalised batch, and `'predict'` images as they were loaded."""
        if mode == "tensor":
            return self.propose(inputs)
        if mode == "loss":
            if not data_samples or any("gt_points" not in sample for sample in data_samples):
                raise InputError("P2PNet trains on gt_points: use a crowd dataset, and end on mmcanon.PackCrowdInputs")
            return self._losses(inputs, [sample.gt_points for sample in data_samples])
        if mode == "predict":
            samples = data_samples or [BaseDataElement() for _ in inputs]
            return [self.predict(image, sample) for image, sample in zip(inputs, samples, strict=True)]
        raise InputError(f"mode must be 'tensor', 'loss' or 'predict', not {mode!r}")

    def propose(self, images: Tensor) -> Proposals:
        """Images of any size are padded for the backbone, but anchors in the padding are left out."""
        return self._proposed(images, self._fused(images))

    def predict(self, image: Tensor, sample: BaseDataElement) -> BaseDataElement:
        """Also sets `candidate_points` and `candidate_scores`: all that any threshold worth trying would count."""
        threshold = self.current_threshold
        height, width = image.shape[-2:]
        corners = itertools.product(range(0, height, self.tile_size), range(0, width, self.tile_size))
        tiles = [self._predict_tile(image, top, left, min(threshold, THRESHOLDS[0])) for top, left in corners]
        points, scores = map(torch.cat, zip(*tiles, strict=True))
        points = in_file_pixels(points, sample)
        last_pixel = in_file_pixels(points.new_tensor([width, height]) - 0.5, sample) - 0.5
        points, counted = points.clamp(min=0).minimum(last_pixel), scores > threshold
        sample.set_data({"candidate_points": points, "candidate_scores": scores})
        sample.set_data({"pred_points": points[counted], "pred_scores": scores[counted]})
        return sample

    def candidates(self, images: Tensor, scale: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        """Every anchor's point and score as `predict` gives them, but for a batch and without tiles, for tracing.

        `scale` and `shift` are those that `in_file_pixels` undoes. Anchors in the padding score 0.
        """
        logits, points = self.head(self.head.fused(*self.backbone(_padded(self.data_preprocessor.normalise(images)))))
        height, width = (torch.scalar_tensor(side) for side in images.shape[-2:])
        rows, columns = (torch.arange(count) * ANCHOR_SPACING for count in logits.shape[1:])
        scores = logits.sigmoid() * (rows < height)[:, None] * (columns < width)
        last_pixel = (torch.stack([width, height]) - shift) / scale - 1
        points = ((points + 0.5 - shift) / scale - 0.5).clamp(min=0).minimum(last_pixel)
        return points.flatten(1, 2), scores.flatten(1)

    def _fused(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        images = F.pad(images, (0, -width % COARSE_STRIDE, 0, -height % COARSE_STRIDE))
        features = self.backbone(images.contiguous(memory_format=torch.channels_last) if self.channels_last else images)
        found = [(len(maps[0]), images.shape[-1] / maps.shape[-1]) for maps in features]
        if found != (needed := list(zip(self.in_channels, (STRIDE, COARSE_STRIDE), strict=True))):
            raise InputError(f"P2PNet needs features with (channels, stride) {needed}, but the backbone gives {found}")
        return self.head.fused(*features)

    def _proposed(self, images: Tensor, fused: Tensor) -> Proposals:
        return Proposals(*(_without_padding(grid, images) for grid in self.head(fused)))

    def _losses(self, images: Tensor, heads: Sequence[Tensor]) -> dict[str, Tensor]:
        fused = self._fused(images)
        losses = self.criterion(self._proposed(images, fused), heads)
        if self.heatmap_weight:
            heat = _without_padding(self.head.heat(fused), images)
            losses["loss_heatmap"] = self.heatmap_weight * heatmap_loss(heat, heads, self.heatmap_spread)
        return losses

    def _predict_tile(self, image: Tensor, top: int, left: int, least_score: float) -> tuple[Tensor, Tensor]:
        """Every anchor belongs to one tile, wherever its point lands, so no head is counted twice or lost at a seam."""
        y, x = max(top - self.tile_margin, 0), max(left - self.tile_margin, 0)
        reach = self.tile_size + self.tile_margin
        proposals = self.propose(self.data_preprocessor.normalise(image[None, :, y : top + reach, x : left + reach]))
        rows, columns = (slice(_anchors(start), _anchors(start + self.tile_size)) for start in (top - y, left - x))
        scores, points = proposals.logits[0, rows, columns].sigmoid(), proposals.points[0, rows, columns]
        kept = scores > least_score
        return points[kept] + points.new_tensor([x, y]), scores[kept]


def _padded(images: Tensor) -> Tensor:
    """As in `_fused`, but so that an exporter can tell that each side becomes a multiple of the stride."""
    images = F.pad(images, (0, COARSE_STRIDE - 1, 0, COARSE_STRIDE - 1))
    # Torch 2.7 traces the convolutions only if each of these lengths, the batch size too, is a symbol of its own.
    for axis, unit in ((0, 1), (2, COARSE_STRIDE), (3, COARSE_STRIDE)):
        count = torch.scalar_tensor(images.shape[axis] // unit, dtype=torch.long).item()
        torch._check(count >= 1)
        images = images.index_select(axis, torch.arange(count * unit))
    return images


def _without_padding(grid: Tensor, images: Tensor) -> Tensor:
    return grid[:, : _anchors(images.shape[-2]), : _anchors(images.shape[-1])]


def _anchors(pixels: int) -> int:
    return -(-pixels // ANCHOR_SPACING)


@MODELS.register_module()
class CrowdDataPreprocessor(BaseDataPreprocessor):
    """Makes one normalised batch of all the crops in training.

    Otherwise it gives a list of images as they were loaded. They may be huge, so the model normalises a tile at a time.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        to_rgb: bool = True,
        non_blocking: bool = False,
    ) -> None:
        super().__init__(non_blocking)
        self.to_rgb = to_rgb
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        images = list(_leaves(self.cast_data(data["inputs"])))
        samples = list(_leaves(self.cast_data(data["data_samples"]))) if data.get("data_samples") else None
        if not training:
            return {"inputs": images, "data_samples": samples}
        if len({image.shape for image in images}) > 1:
            raise InputError("Training images must be of one size: add mmcanon.CrowdCrops to the pipeline")
        return {"inputs": self.normalise(torch.stack(images)), "data_samples": samples}

    def normalise(self, images: Tensor) -> Tensor:
        return ((images.flip(-3) if self.to_rgb else images) - self.mean) / self.std


def _leaves(nested: Any) -> Iterator[Any]:
    """Single images or samples. Collating nests both alike, so their order matches."""
    if isinstance(nested, list | tuple) or (isinstance(nested, Tensor) and nested.ndim > 3):
        for part in nested:
            yield from _leaves(part)
    else:
        yield nested


@MODELS.register_module()
class UnpooledVGG(VGG):
    """MMPretrain's VGG, with the same weights, whose stages end before their pooling and not after it."""

    def __init__(self, depth: int, out_indices: tuple[int, ...] = (3, 4), **kwargs: Any) -> None:
        super().__init__(depth, out_indices=out_indices, with_last_pool=False, **kwargs)
        for stage, following in zip(self.range_sub_modules, self.range_sub_modules[1:], strict=False):
            stage[1] = following[0] = stage[1] - 1
