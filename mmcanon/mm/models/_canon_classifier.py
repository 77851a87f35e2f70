"""An MMPretrain classifier that turns each image upright first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.registry import MODELS as ANY_MODELS
from mmengine.utils import apply_to
from mmpretrain.models import ClsHead, ImageClassifier
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.canon import Estimate
from mmcanon.canon.scorers import require_positive
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.memory import allows_channels_last
from mmcanon.mm.compat import extend_checkpoint_loading
from mmcanon.registry import MODELS

from ._canonicalizer_neck import MISPLACED, NECK_USAGE, CanonicalizerNeck
from ._scorer_backbone import ScorerBackbone


@MODELS.register_module()
class CanonClassifier(ImageClassifier):
    """`ImageClassifier` behind a canonicalizer. Its other weights keep their names, so stock checkpoints load.

    Each predicted data sample also carries `pred_pose`, a `Pose`, and `pose_confidence`. Behind a `ScorerBackbone`,
    the head's `in_channels` may be None.

    Args:
        canonicalizer: A `CanonicalizerNeck`, or its config.
        channels_last: Hand the backbone channels-last images, which speeds up most convolutional ones.
        classifier_size: Shrink the aligned image's shorter side to this. With an input twice as large, the
            classifier sees almost the same pixels however the picture was turned.
        top_poses: Predict the mean score over this many poses, weighted by their confidence.
        frozen_classifier: Train the canonicalizer alone, by its prior. That needs no labels.
        **kwargs: `ImageClassifier`'s other arguments.
    """

    def __init__(
        self,
        canonicalizer: CanonicalizerNeck | dict[str, Any],
        backbone: Any,
        neck: Any = None,
        head: Any = None,
        channels_last: bool = False,
        classifier_size: int | None = None,
        top_poses: int = 1,
        frozen_classifier: bool = False,
        **kwargs: Any,
    ) -> None:
        awaits_width = isinstance(head, dict) and head.get("in_channels", 0) is None
        super().__init__(backbone, neck, None if awaits_width else head, **kwargs)
        extend_checkpoint_loading()
        if isinstance(self.neck, CanonicalizerNeck):
            raise InputError(MISPLACED)
        built = ANY_MODELS.build(canonicalizer) if isinstance(canonicalizer, dict) else canonicalizer
        if not isinstance(built, CanonicalizerNeck):
            raise InputError(f"canonicalizer must be a CanonicalizerNeck, not {type(built).__name__}: {NECK_USAGE}")
        require_positive(top_poses=top_poses, classifier_size=classifier_size)
        if frozen_classifier and built.is_fitted_first:
            raise InputError("With a fitted scorer and a frozen classifier nothing is left to train: use mmcanon align")
        if frozen_classifier and built.prior_weight == 0:
            raise InputError("With a frozen classifier only the prior is left to learn from: prior_weight cannot be 0")
        self.canonicalizer = built
        if isinstance(self.backbone, ScorerBackbone):
            width = self.backbone.borrow(built.scorer, classifier_size)
            if awaits_width:
                self.head = ANY_MODELS.build({**head, "in_channels": width})
        elif awaits_width:
            raise InputError("Set model.head.in_channels to the width of the backbone's features")
        self.channels_last = channels_last and allows_channels_last(self.backbone)
        self.classifier_size = classifier_size
        self.top_poses = top_poses
        self.frozen_classifier = frozen_classifier
        self.trains_on_aligned_images = False  # set by the hook that aligns them
        self._is_bypassed = False
        for part in self._frozen_parts():
            part.requires_grad_(False).eval()
        self._refuse_mixing()
        if hasattr(self.data_preprocessor, "mean"):
            # The pipeline's black, once normalised.
            self.canonicalizer.fill = -self.data_preprocessor.mean / self.data_preprocessor.std

    def train(self, mode: bool = True) -> "CanonClassifier":
        super().train(mode)
        for part in self._frozen_parts():
            part.eval()
        return self

    def extract_feat(self, inputs: Tensor, stage: str = "neck") -> Any:
        return self.features(inputs, None if self._is_bypassed else self.canonicalizer.estimate(inputs).pose, stage)

    def loss(self, inputs: Tensor, data_samples: list[DataSample]) -> dict[str, Tensor]:
        if "view_features" in data_samples[0]:  # from FeatureCacheHook
            features = (torch.cat([sample.view_features for sample in data_samples]).to(inputs.device),)
            each_view = [sample for sample in data_samples for _ in sample.view_features]
            return self.head.loss(self.neck(features) if self.with_neck else features, each_view)
        if self.trains_on_aligned_images:
            return self.head.loss(self.features(inputs, None), data_samples)
        if self.canonicalizer.is_fitted_first and not self.canonicalizer.scorer.is_fitted:
            raise InputError("A FeatureScorer must be fitted: add dict(type='mmcanon.BootstrapHook') to custom_hooks")
        estimate = self.canonicalizer.estimate(inputs)
        losses = {} if self.frozen_classifier else self.head.loss(self.features(inputs, estimate.pose), data_samples)
        # MMEngine sums every entry with "loss" in its name, and logs the sum as "loss".
        losses = {"loss_cls" if name == "loss" else name: value for name, value in losses.items()}
        return {**losses, "loss_prior": self.canonicalizer.prior_weight * estimate.prior_loss.mean()}

    def predict(self, inputs: Tensor, data_samples: list[DataSample] | None = None, **kwargs: Any) -> list[DataSample]:
        if self._is_bypassed:
            return super().predict(inputs, data_samples, **kwargs)
        if self.top_poses == 1:
            pose, confidences, _ = self.canonicalizer.estimate(inputs)
            samples = self.head.predict(self.features(inputs, pose), data_samples, **kwargs)
        else:
            samples, pose, confidences = self._predict_over_poses(inputs, data_samples, **kwargs)
        poses = pose.detach().to("cpu")
        for index, (sample, confidence) in enumerate(zip(samples, confidences.tolist(), strict=True)):
            sample.set_data({"pred_pose": poses[index], "pose_confidence": confidence})
        return samples

    def sample_losses(self, inputs: Tensor, data_samples: list[DataSample]) -> tuple[Estimate, Tensor]:
        """The canonicalizer's estimate, and the training objective for each sample on its own."""
        estimate = self.canonicalizer.estimate(inputs)
        losses = self.canonicalizer.prior_weight * estimate.prior_loss
        if not self.frozen_classifier:
            losses = losses + self._head_losses(self.features(inputs, estimate.pose), data_samples)
        return estimate, losses

    @contextmanager
    def bypassed(self) -> Iterator[None]:
        """Within this block, predictions are made on the images as they come."""
        before, self._is_bypassed = self._is_bypassed, True
        try:
            yield
        finally:
            self._is_bypassed = before

    def features(self, inputs: Tensor, pose: Pose | None, stage: str = "neck") -> Any:
        """The classifier's features of the images with these poses undone."""
        images = inputs if pose is None else self.canonicalizer.undo(inputs, pose)
        if self.classifier_size is not None:
            size = [round(side * self.classifier_size / min(images.shape[-2:])) for side in images.shape[-2:]]
            images = F.interpolate(images.float(), size, mode="bilinear", antialias=True).to(images.dtype)
        if self.channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        return super().extract_feat(images, stage)

    def _predict_over_poses(
        self, inputs: Tensor, data_samples: list[DataSample] | None, **kwargs: Any
    ) -> tuple[list[DataSample], Pose, Tensor]:
        if not isinstance(self.head, ClsHead):
            raise InputError(f"top_poses needs a head that gives one label an image, not {type(self.head).__name__}")
        samples = data_samples or [DataSample() for _ in inputs]

        def scores_in(pose: Pose) -> Tensor:
            answers = self.head.predict(self.features(inputs, pose), samples, **kwargs)
            return torch.stack([answer.pred_score for answer in answers])

        scores, pose, confidence = self.canonicalizer.mean_over_poses(inputs, self.top_poses, scores_in)
        for sample, score in zip(samples, scores, strict=True):
            sample.set_pred_score(score).set_pred_label(score.argmax(dim=0, keepdim=True))
        return samples, pose, confidence

    def _frozen_parts(self) -> list[nn.Module]:
        parts = [getattr(self, name, None) for name in ("backbone", "neck", "head")] if self.frozen_classifier else []
        return [part for part in parts if part is not None]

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
