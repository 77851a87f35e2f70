"""Finding and fetching a pretrained network, by its timm name or its folder."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from mmcanon.errors import InputError, InputWarning, WeightsUnavailableError, first_misfit, is_misfit
from mmcanon.files import name_some

DEFAULT_BACKBONE = "vit_small_patch14_dinov2"

# DINOv2's weights come from its authors' own repositories, which hold them in the layout of `transformers`.
_DINOV2 = {
    "vit_small_patch14_dinov2": ("facebook/dinov2-small", 384),
    "vit_base_patch14_dinov2": ("facebook/dinov2-base", 768),
    "vit_large_patch14_dinov2": ("facebook/dinov2-large", 1024),
}
_TIMM_NAMES = {
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


@dataclass(frozen=True)
class Pretrained:
    """A published network: `name` and `options` are what timm builds it from.

    `source` finds it again from any working directory, and `file` holds its weights if they are not on the hub.
    """

    source: str
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None

    @classmethod
    def find(cls, source: str) -> "Pretrained":
        """The timm model of this name, or the model in this folder."""
        import timm

        source, folder = source.removeprefix("timm/"), Path(source).expanduser()
        if ":" not in source and timm.is_model(source):
            return cls(source, source)
        if not folder.is_dir():
            raise InputError(f"The backbone {source} is neither a timm model nor a folder")
        return cls(str(folder.resolve()), *_architecture_in(folder), folder / "model.safetensors")

    def build(
        self, input_size: int, weights: bool = True, given_as: str = "backbone=DIR or --backbone DIR", **options: Any
    ) -> Any:
        """`options` are timm's. `given_as` tells a user who is offline how to name a folder."""
        from huggingface_hub import hf_hub_download

        options = self.options | options
        try:
            network = _built(self.name, input_size, **options)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"Cannot build the backbone {self.source} for {input_size} px: {error}") from error
        if weights and self.file is not None:
            _load(network, self.file)
        elif weights and self.name in _DINOV2:
            with _fetching(_DINOV2[self.name][0], given_as):
                file = Path(hf_hub_download(_DINOV2[self.name][0], "model.safetensors"))
            _load(network, file)
        elif weights:
            if not network.pretrained_cfg.get("hf_hub_id") and not network.pretrained_cfg.get("url"):
                raise InputError(f"timm has no pretrained weights for {self.name}")
            with _fetching(network.pretrained_cfg.get("hf_hub_id") or self.name, given_as):
                build = partial(_built, self.name, input_size, **options)
                network, untrained = pretrained_with_gaps(build) if options else (build(pretrained=True), [])
            if untrained:
                message = f"With these options, {self.name} has no weights for {name_some(untrained)}"
                warnings.warn(f"{message}. Those layers start from random values", InputWarning, stacklevel=2)
        return network


def pretrained_with_gaps(build: Callable[..., nn.Module]) -> tuple[nn.Module, list[str]]:
    """The result of `build(pretrained=True)`, and the names of its weights that are still as they were drawn.

    timm leaves such gaps in silence for a model without a classifier.
    """
    with torch.random.fork_rng(devices=[]):
        drawn = build(pretrained=False)
    trained = build(pretrained=True)
    return trained, [
        name
        for name, start in drawn.named_parameters()
        if _is_random(start) and torch.equal(start, trained.get_parameter(name))
    ]


def _is_random(weights: Tensor) -> bool:
    return weights.requires_grad and weights.ndim > 1 and bool(weights.min() < weights.max())


@contextmanager
def _fetching(repository: str, given_as: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's HTTP clients share no other base
        if is_misfit(error):  # timm fetches and loads in one call
            fault = first_misfit(error)
            raise InputError(f"The weights of {repository} do not fit a model with these options: {fault}") from error
        raise WeightsUnavailableError(
            f"Cannot fetch the weights of {repository} ({type(error).__name__}). Download that model from "
            f"Hugging Face on another machine, and give its folder as {given_as}"
        ) from error


def _built(name: str, input_size: int, **options: Any) -> Any:
    import timm

    options |= {"num_classes": 0, "img_size": input_size}
    try:
        return timm.create_model(name, **options)
    except TypeError:  # only transformers need to know the size
        return timm.create_model(name, **{key: value for key, value in options.items() if key != "img_size"})


def _architecture_in(folder: Path) -> tuple[str, dict[str, Any]]:
    import timm

    try:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") == "dinov2":
            return {width: name for name, (_, width) in _DINOV2.items()}[config["hidden_size"]], {}
        if ":" in config["architecture"] or not timm.is_model(config["architecture"]):
            raise KeyError(config["architecture"])
        colours = {key: value for key, value in config.get("pretrained_cfg", {}).items() if key in ("mean", "std")}
        return config["architecture"], config.get("model_args", {}) | {"pretrained_cfg_overlay": colours}
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder} must hold the config.json and model.safetensors of a timm model or of DINOv2"
        ) from error


def _load(network: Any, file: Path) -> None:
    from timm.layers import resample_abs_pos_embed

    try:
        weights = load_file(file)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{file} is missing or damaged") from error
    if "embeddings.cls_token" in weights:
        weights = _in_timm_layout(weights)
    try:
        if "pos_embed" in weights and weights["pos_embed"].shape != network.pos_embed.shape:
            prefix = 0 if network.no_embed_class else network.num_prefix_tokens
            grid = list(network.patch_embed.grid_size)
            weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], grid, num_prefix_tokens=prefix)
        missing = network.load_state_dict(weights, strict=False).missing_keys  # a classifier's head is left over
    except (AttributeError, RuntimeError) as error:
        raise InputError(f"{file} does not fit the model that its config.json names") from error
    if missing:
        raise InputError(f"{file} does not fit the model that its config.json names: it has no {missing[0]}")


def _in_timm_layout(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for theirs, ours in _TIMM_NAMES.items():
        weights = {re.sub(theirs, ours, key): value for key, value in weights.items()}
    for key in [key for key in weights if ".query." in key]:
        parts = [weights.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        weights[key.replace("query", "qkv")] = torch.cat(parts)
    return weights
