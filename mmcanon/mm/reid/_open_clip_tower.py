"""The image half of an OpenCLIP model, as a backbone."""

import difflib
import pickle
from pathlib import Path
from types import ModuleType
from typing import Any

from mmengine.model import BaseModule
from safetensors import SafetensorError
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.registry import MODELS

# OpenCLIP's public classes build an image tower only beside a text tower.
_NO_TEXT = {"context_length": 1, "vocab_size": 1, "width": 1, "heads": 1, "layers": 1}


@MODELS.register_module()
class OpenClipTower(BaseModule):
    """Gives one feature vector an image. Weights are fetched when training starts, so testing needs no download.

    Args:
        model_name: One of `open_clip.list_models()`, such as `'ViT-L-14-quickgelu'`.
        pretrained: One of that model's tags, such as `'openai'`; a file of OpenCLIP weights; or None.
        projection: Keep the last layer, which leads into the space shared with text. Only a ViT's can be dropped.
        image_size: One side or (height, width), if not the model's own. A ViT's position embedding is resized.
        grad_checkpointing: Recompute a ViT's activations, to train in less memory.
    """

    _is_init: bool

    def __init__(
        self,
        model_name: str,
        pretrained: str | None = None,
        projection: bool = True,
        image_size: int | tuple[int, int] | None = None,
        grad_checkpointing: bool = False,
    ) -> None:
        super().__init__()
        open_clip = _open_clip()
        self.model_name = model_name.replace("/", "-")
        self.pretrained = pretrained
        self.projection = projection
        config = self._architecture()
        tag = open_clip.get_pretrained_cfg(self.model_name, pretrained or "")
        # OpenCLIP only warns when weights that were trained with QuickGELU meet another activation.
        self._quick_gelu = bool(config.get("quick_gelu") or tag.get("quick_gelu"))
        self._image_size = image_size
        vision = {**config["vision_cfg"], **({"image_size": image_size} if image_size else {})}
        self.visual = self._tower_of(open_clip.CLIP(config["embed_dim"], vision, _NO_TEXT, self._quick_gelu))
        if grad_checkpointing:
            self.visual.set_grad_checkpointing()

    def init_weights(self) -> None:
        if self.pretrained is not None and not self._is_init:
            self.visual.load_state_dict(self._tower_of(self._load(self.pretrained)).state_dict())
        self._is_init = True

    def forward(self, images: Tensor) -> tuple[Tensor]:
        features = self.visual(images)
        return (features[0] if isinstance(features, tuple) else features,)  # CoCa's towers add their tokens

    def _architecture(self) -> dict[str, Any]:
        config = _open_clip().get_model_config(self.model_name) if ":" not in self.model_name else None
        if not config or "vision_cfg" not in config:
            close = difflib.get_close_matches(self.model_name, _open_clip().list_models(), n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise InputError(f"{self.model_name} is not an image model of open_clip.list_models(){hint}")
        return config

    def _load(self, source: str) -> nn.Module:
        tags, path = _open_clip().list_pretrained_tags_by_model(self.model_name), Path(source).expanduser()
        if source not in tags and not path.is_file():
            raise InputError(f"{source} is neither a file nor a tag of {self.model_name} ({', '.join(tags) or 'none'})")
        options = {"force_quick_gelu": self._quick_gelu, "force_image_size": self._image_size}
        try:
            return _open_clip().create_model(self.model_name, source if source in tags else str(path), **options)
        except (EOFError, OSError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"Cannot load {source} into {self.model_name}: {cause} "
                "(model.backbone.pretrained also takes the path of an open_clip_model.safetensors)"
            ) from error

    def _tower_of(self, clip: Any) -> Any:
        if not self.projection:
            if not isinstance(getattr(clip.visual, "proj", None), nn.Parameter):
                raise InputError(f"{self.model_name} has no separate projection to drop: set projection=True")
            clip.visual.proj = None
        return clip.visual


def _open_clip() -> ModuleType:
    try:
        import open_clip
    except ModuleNotFoundError as error:
        raise InputError("OpenClipTower needs OpenCLIP, the `clip` extra: pip install open_clip_torch") from error
    return open_clip
