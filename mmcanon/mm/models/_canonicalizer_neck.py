"""The canonicalizer as a config builds it."""

import math
from dataclasses import fields
from typing import Any

from mmengine.registry import MODELS as ANY_MODELS
from torch import Tensor

from mmcanon.canon import Canonicalizer, Prior, Scorer
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.registry import MODELS

NECK_USAGE = (
    "model = dict(type='mmcanon.CanonClassifier', canonicalizer=dict(type='mmcanon.CanonicalizerNeck', "
    "scorer=dict(type='mmcanon.PolarScorer')), backbone=..., neck=..., head=...)"
)
MISPLACED = f"CanonicalizerNeck turns images ahead of the backbone, so it cannot be a `neck=`. Write: {NECK_USAGE}"


@MODELS.register_module()
class CanonicalizerNeck(Canonicalizer):
    """The `canonicalizer=` of a `CanonClassifier`. See `Canonicalizer` and `Prior` for the other arguments.

    A `FeatureScorer` does not learn along with the classifier: `BootstrapHook` fits it first. The ready-made
    `pretrained='everyday'` stays as it is too.

    Args:
        scorer: A scorer, or its config. It may be left out if `pretrained` is given.
        prior_weight: Lambda in L = NLL + lambda * prior.
        prior: The arguments of `Prior`.
        pretrained: A file from `Canonicalizer.save` or `mmcanon align`, whose scorer to start from.
    """

    def __init__(
        self,
        scorer: Scorer | dict[str, Any] | None = None,
        *,
        pretrained: str | None = None,
        prior_weight: float = 1.0,
        prior: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if not 0 <= prior_weight < math.inf:
            raise InputError(f"CanonicalizerNeck: prior_weight must be 0 or more, not {prior_weight}")
        if unknown := set(prior or {}) - {field.name for field in fields(Prior)}:
            raise InputError(f"CanonicalizerNeck: prior takes concentration and outlier_share, not {min(unknown)}")
        built: Any = ANY_MODELS.build(scorer) if isinstance(scorer, dict) else scorer
        if pretrained is not None:
            built = _loaded(pretrained, built).train()
        super().__init__(built, Prior(**(prior or {})), fill=0.0, **options)
        self.is_fitted_first = built.fitted_on != "prior"
        self.prior_weight = 0.0 if self.is_fitted_first else prior_weight
        self.pretrained = pretrained
        if self.is_fitted_first:
            self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "CanonicalizerNeck":
        return super().train(mode and not self.is_fitted_first)

    def init_weights(self) -> None:
        if self.pretrained is None:
            if self.scorer.fitted_on in ("scenes", "teacher"):
                raise InputError(f"Training cannot fit a {type(self.scorer).__name__}: give its file as pretrained")
            getattr(self.scorer, "init_weights", lambda: None)()
        else:  # again, since the classifier's own init_cfg reaches into the scorer
            _loaded(self.pretrained, self.scorer).train(self.training)

    def forward(self, images: Tensor) -> tuple[Tensor, Pose]:
        if not isinstance(images, Tensor):  # a backbone's tuple of feature maps
            raise InputError(MISPLACED)
        return super().forward(images)


def _loaded(file: str, scorer: Scorer | None) -> Scorer:
    if scorer is not None and scorer.fitted_on != "prior":  # the file only names its backbone
        scorer.fetch_backbone()
    return Canonicalizer.load(file, scorer).scorer
