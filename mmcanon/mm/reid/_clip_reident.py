"""CLIP's contrastive training, between two images of one identity."""

import math
from typing import Any

import torch
from mmengine.model import BaseModel, BaseTTAModel
from mmengine.registry import MODELS as ANY_MODELS
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError
from mmcanon.mm.compat import extend_checkpoint_loading
from mmcanon.registry import MODELS

_COLDEST = 0.01  # CLIP's limit on the temperature


@MODELS.register_module()
class ClipReIdent(BaseModel):
    """Embeds images as unit vectors, near for one identity. Each predicted data sample carries its `embedding`.

    Args:
        backbone: An `OpenClipTower`, or any MMPretrain or timm backbone.
        neck: What follows it, if anything. A last feature map or token sequence is averaged.
        label_smoothing: Of the symmetric InfoNCE loss.
        temperature: Where the learnt temperature starts.
        data_preprocessor: The arguments of `PairPreprocessor`, or another preprocessor's config.
    """

    def __init__(
        self,
        backbone: nn.Module | dict[str, Any],
        neck: nn.Module | dict[str, Any] | None = None,
        label_smoothing: float = 0.1,
        temperature: float = 0.07,
        data_preprocessor: nn.Module | dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        if not 0 <= label_smoothing < 1:
            raise InputError(f"ClipReIdent: label_smoothing must lie in [0, 1), not {label_smoothing}")
        if not temperature >= _COLDEST:
            raise InputError(f"ClipReIdent: temperature must be at least {_COLDEST}, not {temperature}")
        if not isinstance(data_preprocessor, nn.Module):
            data_preprocessor = {"type": "mmcanon.PairPreprocessor", **(data_preprocessor or {})}
        super().__init__(data_preprocessor, init_cfg)
        extend_checkpoint_loading()
        self.backbone = ANY_MODELS.build(backbone) if isinstance(backbone, dict) else backbone
        self.neck = ANY_MODELS.build(neck) if isinstance(neck, dict) else neck
        self.label_smoothing = label_smoothing
        self.logit_scale = nn.Parameter(torch.tensor(-math.log(temperature)))

    def forward(self, inputs: Tensor, data_samples: list[DataSample] | None = None, mode: str = "tensor") -> Any:
        embeddings = self.embed(inputs)
        if mode == "tensor":
            return embeddings
        if mode == "loss":
            _require_pairs(data_samples or [])
            return self._losses(embeddings[0::2], embeddings[1::2])
        if mode != "predict":
            raise ValueError(f"mode must be tensor, loss or predict, not {mode!r}")
        samples = data_samples or [DataSample() for _ in embeddings]
        for sample, embedding in zip(samples, embeddings, strict=True):
            sample.embedding = embedding
        return samples

    def embed(self, inputs: Tensor) -> Tensor:
        """(n, d) unit vectors in float32, from normalised images."""
        features = self.backbone(inputs)
        if self.neck is not None:
            features = self.neck(features)
        while isinstance(features, tuple | list):
            features = features[-1]
        if features.ndim == 4:
            is_channels_last = getattr(getattr(self.backbone, "timm_model", None), "output_fmt", None) == "NHWC"
            features = features.mean((1, 2) if is_channels_last else (2, 3))
        elif features.ndim == 3:
            features = features.mean(1)
        return F.normalize(features.float(), dim=1)

    def _losses(self, firsts: Tensor, seconds: Tensor) -> dict[str, Tensor]:
        # Held in range outside the graph: a clamp inside it would end the learning at the limit.
        self.logit_scale.data.clamp_(max=-math.log(_COLDEST))
        with torch.autocast(firsts.device.type, enabled=False):
            logits = self.logit_scale.exp() * firsts @ seconds.T
        partners = torch.arange(len(logits), device=logits.device)
        there, back = (
            F.cross_entropy(way, partners, label_smoothing=self.label_smoothing) for way in (logits, logits.T)
        )
        return {"loss": (there + back) / 2, "temperature": (-self.logit_scale.detach()).exp()}


@MODELS.register_module()
class AverageEmbeddingTTA(BaseTTAModel):
    """Test-time augmentation: the mean direction of an image's embeddings."""

    def merge_preds(self, data_samples_list: list[list[DataSample]]) -> list[DataSample]:
        for views in data_samples_list:
            views[0].embedding = F.normalize(torch.stack([view.embedding for view in views]).mean(0), dim=0)
        return [views[0] for views in data_samples_list]


def _require_pairs(samples: list[DataSample]) -> None:
    identities = torch.cat([sample.gt_label for sample in samples]).tolist()
    if identities[0::2] != identities[1::2]:
        raise InputError(
            "ClipReIdent trains on pairs: give the loader batch_sampler=dict(type='mmcanon.PairBatchSampler')"
        )
