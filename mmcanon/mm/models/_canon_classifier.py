"""An MMPretrain classifier that turns each image upright first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.registry import MODELS as ANY_MODELS
from mmengine.utils import apply_to
from mmpretrain.models import ClsHead, ImageClassifier
from mmpretrain.structures import DataSample
from torch import Tensor

from mmcanon.canon import Estimate
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.mm.compat import extend_checkpoint_loading
from mmcanon.registry import MODELS

from ._canonicalizer_neck import MISPLACED, RIGHT_FORM, CanonicalizerNeck


@MODELS.register_module()
class CanonClassifier(ImageClassifier):
    """`ImageClassifier` behind a canonicalizer. Its other weights keep their names, so stock checkpoints load.

    Each predicted data sample also carries `pred_pose`, a `Pose`, and `pose_confidence`.

    Args:
        canonicalizer: A `CanonicalizerNeck`, or its config.
        channels_last: Hand the backbone channels-last images, which speeds up most convolutional ones.
        **kwargs: `ImageClassifier`'s other arguments.
    """

    def __init__(
        self,
        canonicalizer: CanonicalizerNeck | dict[str, Any],
        backbone: Any,
        neck: Any = None,
        head: Any = None,
        channels_last: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(backbone, neck, head, **kwargs)
        extend_checkpoint_loading()
        if isinstance(self.neck, CanonicalizerNeck):
            raise InputError(MISPLACED)
        built = ANY_MODELS.build(canonicalizer) if isinstance(canonicalizer, dict) else canonicalizer
        if not isinstance(built, CanonicalizerNeck):
            raise InputError(f"canonicalizer must be a CanonicalizerNeck, not {type(built).__name__}: {RIGHT_FORM}")
        self.canonicalizer = built
        self.channels_last = channels_last
        self._is_bypassed = False
        self._refuse_mixing()
        if hasattr(self.data_preprocessor, "mean"):
            # The pipeline's black, once normalised.
            self.canonicalizer.fill = -self.data_preprocessor.mean / self.data_preprocessor.std

    def extract_feat(self, inputs: Tensor, stage: str = "neck") -> Any:
        return self._features(inputs, None if self._is_bypassed else self.canonicalizer.estimate(inputs).pose, stage)

    def loss(self, inputs: Tensor, data_samples: list[DataSample]) -> dict[str, Tensor]:
        estimate = self.canonicalizer.estimate(inputs)
        losses = self.head.loss(self._features(inputs, estimate.pose), data_samples)
        # MMEngine sums every entry with "loss" in its name, and logs the sum as "loss".
        losses = {"loss_cls" if name == "loss" else name: value for name, value in losses.items()}
        return {**losses, "loss_prior": self.canonicalizer.prior_weight * estimate.prior_loss.mean()}

    def predict(self, inputs: Tensor, data_samples: list[DataSample] | None = None, **kwargs: Any) -> list[DataSample]:
        if self._is_bypassed:
            return super().predict(inputs, data_samples, **kwargs)
        estimate = self.canonicalizer.estimate(inputs)
        samples = self.head.predict(self._features(inputs, estimate.pose), data_samples, **kwargs)
        poses = estimate.pose.detach().to("cpu")
        for index, (sample, confidence) in enumerate(zip(samples, estimate.confidence.tolist(), strict=True)):
            sample.set_data({"pred_pose": poses[index], "pose_confidence": confidence})
        return samples

    def sample_losses(self, inputs: Tensor, data_samples: list[DataSample]) -> tuple[Estimate, Tensor]:
        """The canonicalizer's estimate, and the training objective for each sample on its own."""
        estimate = self.canonicalizer.estimate(inputs)
        head_losses = self._head_losses(self._features(inputs, estimate.pose), data_samples)
        return estimate, head_losses + self.canonicalizer.prior_weight * estimate.prior_loss

    @contextmanager
    def bypassed(self) -> Iterator[None]:
        """Within this block, predictions are made on the images as they come."""
        before, self._is_bypassed = self._is_bypassed, True
        try:
            yield
        finally:
            self._is_bypassed = before

    def _features(self, inputs: Tensor, pose: Pose | None, stage: str = "neck") -> Any:
        images = inputs if pose is None else self.canonicalizer.undo(inputs, pose)
        if self.channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        return super().extract_feat(images, stage)

    def _head_losses(self, features: Any, samples: list[DataSample]) -> Tensor:
        head = type(self.head)
        if head.loss is ClsHead.loss and getattr(head, "_get_loss", None) is ClsHead._get_loss:
            losses = self.head.loss(features, samples, reduction_override="none")["loss"]
            return losses.reshape(len(samples), -1).sum(dim=1)
        # Other heads only give a batch's mean.
        alone = (self.head.loss(_row(features, row), [sample]) for row, sample in enumerate(samples))
        return torch.stack([self.parse_losses(losses)[0] for losses in alone])

    def _refuse_mixing(self) -> None:
        mixing = getattr(self.data_preprocessor, "batch_augments", None)
        if mixing is not None and self.canonicalizer.prior_weight > 0:
            names = " and ".join(type(augment).__name__ for augment in mixing.augments)
            raise InputError(
                f"{names} cannot be combined with the pose prior: a blend of two images has no one pose. "
                "Set model.train_cfg=None, and leave batch_augments out of the data preprocessor"
            )


def _row(features: Any, row: int) -> Any:
    return apply_to(features, torch.is_tensor, lambda batch: batch[row : row + 1])
