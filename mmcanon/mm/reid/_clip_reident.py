"""CLIP's contrastive training between two images of one identity, and an identity loss beside it."""

import math
from typing import Any

import torch
from mmengine.model import BaseModel, BaseTTAModel
from mmengine.registry import MODELS as ANY_MODELS
from mmengine.utils import to_2tuple
from mmpretrain.models import ResNet
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError
from mmcanon.memory import allows_channels_last
from mmcanon.mm.compat import extend_checkpoint_loading
from mmcanon.mm.tasks import Reidentify
from mmcanon.registry import MODELS

_COLDEST = 0.01  # CLIP's limit on the temperature
_STORED = ("stored_threshold", "stored_missed", "stored_false_matches", "stored_queries", "stored_individuals")


@MODELS.register_module()
class ClipReIdent(BaseModel):
    """Embeds images as unit vectors, near for one identity. Each predicted data sample carries its `embedding`.

    Args:
        backbone: An `OpenClipTower`, or any MMPretrain or timm backbone.
        neck: What follows it, if anything. A last feature map or token sequence is averaged.
        label_smoothing: Of the symmetric InfoNCE loss, and of the head's.
        temperature: Where the learnt temperature starts.
        data_preprocessor: The arguments of `PairPreprocessor`, or another preprocessor's config.
        head: `num_classes` and `stripes` of an `IdentityHead`, which adds an identity loss behind a batch-norm neck.
        last_stride: With a head, 1 doubles the resolution of the last stage of a plain ResNet.
        channels_last: Hand the backbone channels-last images, which speeds up most convolutional ones.
        threshold: Images that are more similar count as one individual. None takes the checkpoint's, if it has one.
    """

    task = Reidentify()
    stored_threshold: Tensor
    stored_missed: Tensor
    stored_false_matches: Tensor
    stored_queries: Tensor
    stored_individuals: Tensor  # of the validation's gallery, or 0 if these weights were not validated

    def __init__(
        self,
        backbone: nn.Module | dict[str, Any],
        neck: nn.Module | dict[str, Any] | None = None,
        *,
        label_smoothing: float = 0.1,
        temperature: float = 0.07,
        data_preprocessor: nn.Module | dict[str, Any] | None = None,
        head: dict[str, Any] | None = None,
        last_stride: int = 2,
        channels_last: bool = False,
        init_cfg: dict[str, Any] | None = None,
        threshold: float | None = None,
    ) -> None:
        if threshold is not None and not -1 < threshold < 1:
            raise InputError(f"ClipReIdent: threshold is a cosine similarity, between -1 and 1, not {threshold}")
        if last_stride not in (1, 2):
            raise InputError(f"ClipReIdent: last_stride must be 1 or 2, not {last_stride!r}")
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
        self.label_smoothing, self.threshold = label_smoothing, threshold
        for name in _STORED:
            self.register_buffer(name, torch.tensor(0.0))
        self.logit_scale = nn.Parameter(torch.tensor(-math.log(temperature)))
        self.channels_last = channels_last and allows_channels_last(self.backbone)
        self.head = None if head is None else IdentityHead(self._example_features(), **head)
        if head is not None:
            for layer in _last_strided_layers(self.backbone):
                layer.stride = (last_stride, last_stride)

    @property
    def current_threshold(self) -> float | None:
        return self.stored_threshold.item() if self.threshold is None and self.stored_individuals else self.threshold

    def forward(self, inputs: Tensor, data_samples: list[DataSample] | None = None, mode: str = "tensor") -> Any:
        if mode == "tensor":
            return self.embed(inputs)
        if mode == "loss":
            self.stored_individuals.zero_()  # the threshold was for the weights so far
            return self._losses(self._stripes(inputs), data_samples or [])
        if mode != "predict":
            raise ValueError(f"mode must be tensor, loss or predict, not {mode!r}")
        samples = data_samples or [DataSample() for _ in inputs]
        for sample, embedding in zip(samples, self.embed(inputs), strict=True):
            sample.embedding = embedding
        return samples

    def embed(self, inputs: Tensor) -> Tensor:
        """(n, d) unit vectors in float32, from normalised images."""
        return _as_unit_vectors(self._stripes(inputs))

    def _stripes(self, inputs: Tensor) -> Tensor:
        """(n, stripes, channels)."""
        features = self._features(inputs)
        return features.mean((2, 3))[:, None] if self.head is None else self.head(features)

    def _features(self, inputs: Tensor) -> Tensor:
        """(n, channels, height, width). Tokens lie in one row."""
        features = self.backbone(inputs.contiguous(memory_format=torch.channels_last) if self.channels_last else inputs)
        if self.neck is not None:
            features = self.neck(features)
        while isinstance(features, tuple | list):
            features = features[-1]
        if features.ndim < 4:
            return features.reshape(features.shape[0], 1, -1, features.shape[-1]).permute(0, 3, 1, 2)
        is_channels_last = getattr(getattr(self.backbone, "timm_model", None), "output_fmt", None) == "NHWC"
        return features.permute(0, 3, 1, 2) if is_channels_last else features

    @torch.no_grad()
    def _example_features(self) -> Tensor:
        """Backbones state their width in many ways, or not at all. Some take images of one size only."""
        sizes = (getattr(part, name, None) for part in self.backbone.modules() for name in ("img_size", "image_size"))
        size = to_2tuple(next(filter(None, sizes), 224))
        self.eval()
        features = self._features(torch.zeros(1, 3, *size))
        self.train()
        return features

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """The classifier serves only in training, so a checkpoint may have one for other identities."""
        for name in _STORED:  # which checkpoints of 0.2.0 lack
            state_dict.setdefault(prefix + name, torch.tensor(0.0))
        name = f"{prefix}head.classifier"
        if self.head is not None and name in state_dict and state_dict[name].shape != self.head.classifier.shape:
            state_dict[name] = self.head.classifier.detach()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _losses(self, stripes: Tensor, samples: list[DataSample]) -> dict[str, Tensor]:
        identities = torch.cat([sample.gt_label for sample in samples]).to(stripes.device)
        _require_pairs(identities.tolist())
        embeddings = _as_unit_vectors(stripes)
        losses = self._contrastive_losses(embeddings[0::2], embeddings[1::2])
        if self.head is None:
            return losses
        # MMEngine adds up all that is named a loss, and logs the sum as "loss".
        losses["contrastive_loss"] = losses.pop("loss")
        return losses | self.head.losses(stripes, identities, self.label_smoothing)

    def _contrastive_losses(self, firsts: Tensor, seconds: Tensor) -> dict[str, Tensor]:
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


def _as_unit_vectors(stripes: Tensor) -> Tensor:
    """Each stripe weighs the same."""
    return F.normalize(stripes.float(), dim=2).flatten(1) / math.sqrt(stripes.shape[1])


def _last_strided_layers(backbone: nn.Module) -> list[nn.Conv2d]:
    if last_stage := getattr(getattr(backbone, "timm_model", None), "layer4", None):  # one of timm's ResNets
        strided = [layer for layer in last_stage.modules() if getattr(layer, "stride", 1) in (2, (2, 2))]
        layers = [layer for layer in strided if not any(layer.children())]
        return layers if all(type(layer) is nn.Conv2d for layer in layers) else []
    if not isinstance(backbone, ResNet) or backbone.avg_down:
        return []
    last_stage = getattr(backbone, backbone.res_layers[-1])
    return [layer for layer in last_stage.modules() if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2)]


def _require_pairs(identities: list[int]) -> None:
    if identities[0::2] != identities[1::2]:
        raise InputError(
            "ClipReIdent trains on pairs: give the loader batch_sampler=dict(type='mmcanon.PairBatchSampler')"
        )


class IdentityHead(nn.Module):
    """Standardises the features of each horizontal stripe, and in training names the identity from each on its own.

    This is the batch-norm neck of Luo et al. (2019), with the stripes of Sun et al. (2018).

    Args:
        example: (n, channels, height, width) features of the backbone. With only one row, there is one stripe.
        num_classes: How many identities are trained on.
        stripes: More than one suits subjects that stand upright and fill the picture.
    """

    def __init__(self, example: Tensor, num_classes: int, stripes: int = 1) -> None:
        for name, value in (("num_classes", num_classes), ("stripes", stripes)):
            if not isinstance(value, int) or value < 1:
                raise InputError(f"ClipReIdent: head.{name} must be a positive whole number, not {value!r}")
        super().__init__()
        self.num_classes = num_classes
        self.stripes, channels = stripes if example.shape[2] > 1 else 1, example.shape[1]
        # The bias stays 0, so the features surround the origin and angles tell identities apart.
        self.norm = nn.BatchNorm1d(self.stripes * channels, affine=False)
        self.scale = nn.Parameter(torch.ones(self.stripes, channels))
        self.classifier = nn.Parameter(torch.zeros(self.stripes, num_classes, channels))

    def forward(self, features: Tensor) -> Tensor:
        """(n, stripes, channels)."""
        pooled = F.adaptive_avg_pool2d(features, (self.stripes, 1))[..., 0].transpose(1, 2)
        return self.norm(pooled.flatten(1)).view_as(pooled) * self.scale

    def losses(self, stripes: Tensor, identities: Tensor, label_smoothing: float) -> dict[str, Tensor]:
        if identities.min() < 0 or identities.max() >= self.num_classes:
            raise InputError(
                f"ClipReIdent's head needs identities numbered from 0 to {self.num_classes - 1}: "
                "give the training dataset renumber=True, and leave model.head.num_classes at None"
            )
        logits = torch.einsum("nsc,sic->nis", stripes, self.classifier)
        wanted = identities[:, None].expand(-1, self.stripes)
        return {"identity_loss": F.cross_entropy(logits, wanted, label_smoothing=label_smoothing)}
