"""Internal: the one factory of timm networks, with their weights from the hub, a folder or a file."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from mmcanon.errors import InputError, InputWarning, WeightsUnavailableError, first_misfit, is_misfit
from mmcanon.files import name_some

DEFAULT_BACKBONE = "vit_small_patch14_dinov2"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
TIMM_REFUSALS = (AssertionError, IndexError, KeyError, RuntimeError, TypeError, ValueError)  # it has no error class

# The commit of each model that mmcanon chooses itself, since fitted heads and published figures depend on every weight.
_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
# DINOv2's weights come from its authors' own repositories, in the layout of `transformers`.
_DINOV2 = {f"vit_{size}_patch14_dinov2": f"facebook/dinov2-{size}" for size in ("small", "base", "large")}
_DINOV2_BY_WIDTH = dict(zip((384, 768, 1024), _DINOV2, strict=True))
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
class BackboneSource:
    """A published network: `name` and `options` are what timm builds it from.

    `location` finds it again from any working directory, and `file` holds its weights if they are not on the hub.
    """

    location: str
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None

    @classmethod
    def find(cls, source: str | Path) -> "BackboneSource":
        """The timm model of this name, or the model in this folder."""
        name, folder = str(source).removeprefix("timm/"), Path(source).expanduser()
        if _is_timm_name(name):
            return cls(name, name)
        if not folder.is_dir():
            raise InputError(f"The backbone {name} is neither a timm model nor a folder")
        return cls(str(folder.resolve()), *_architecture_in(folder), folder / "model.safetensors")


def create_backbone(
    source: str | Path,
    *,
    pretrained: bool | str = False,
    img_size: int | None = None,
    folder_option: str = "backbone=DIR or --backbone DIR",
    **options: Any,
) -> Any:
    """A network without its classifier.

    Args:
        source: A timm model's name, or a folder with the `config.json` and `model.safetensors` of one or of DINOv2.
        pretrained: True for the source's own weights, False for random ones, or a file in any format that timm reads.
        img_size: The side of the images. Only networks that must know it are told.
        folder_option: How a user who is offline can give the weights.
        **options: timm's.
    """
    found = BackboneSource.find(source)
    arguments = {"num_classes": 0} | found.options | options
    try:
        network, arguments = _with_random_weights(found.name, img_size, arguments)
    except TIMM_REFUSALS as error:
        size = "" if img_size is None else f" for {img_size} px"
        raise InputError(f"Cannot build the backbone {found.location}{size}: {error}") from error
    if not pretrained:
        return network
    if pretrained is not True:
        return _from_file(found.name, arguments, str(pretrained))
    if found.file is not None:
        return _load(network, found.file)
    if found.name in _DINOV2:
        return _load(network, hub_file(_DINOV2[found.name], folder_option))
    repository = network.pretrained_cfg.get("hf_hub_id")
    if not repository and not network.pretrained_cfg.get("url"):
        raise InputError(f"timm has no pretrained weights for {found.name}")
    if repository in _REVISIONS:
        pin = {"hf_hub_id": f"{repository}@{_REVISIONS[repository]}"}
        arguments["pretrained_cfg_overlay"] = pin | (arguments.get("pretrained_cfg_overlay") or {})
    with fetching(repository or found.name, folder_option):
        network, missing = _loaded_by_timm(found.name, arguments)
    if missing:
        message = f"With these options, {found.name} has no weights for {name_some(missing)}"
        warnings.warn(f"{message}. Those layers start from random values", InputWarning, stacklevel=2)
    return network


def as_tokens(features: Any, network: nn.Module) -> Tensor:
    """(n, tokens, channels) from a network's maps in either layout, tokens or vectors, or a tuple that ends in them."""
    while isinstance(features, tuple | list):
        features = features[-1]
    if features.ndim == 2:
        return features[:, None]
    if features.ndim == 4 and getattr(network, "output_fmt", None) != "NHWC":
        features = features.permute(0, 2, 3, 1)
    return features.flatten(1, -2)


def hub_file(source: str, folder_option: str) -> Path:
    """The `model.safetensors` of `<repository>` or `<repository>@<revision>`, downloaded if it is not cached."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = source.partition("@")
    with fetching(source, folder_option):
        return Path(hf_hub_download(repository, "model.safetensors", revision=revision or _REVISIONS.get(repository)))


@contextmanager
def fetching(repository: str, folder_option: str) -> Iterator[None]:
    """A download that fails in this block ends in one line."""
    try:
        yield
    except Exception as error:  # the hub's HTTP clients share no other base
        if is_misfit(error):  # timm fetches and loads in one call
            fault = first_misfit(error)
            raise InputError(f"The weights of {repository} do not fit a model with these options: {fault}") from error
        raise WeightsUnavailableError(
            f"Cannot fetch the weights of {repository} ({type(error).__name__}). Download that model from "
            f"Hugging Face on another machine, and give it as {folder_option}"
        ) from error


def _is_timm_name(name: str) -> bool:
    import timm

    return ":" not in name and timm.is_model(name)  # a prefix would make timm fetch a config


def _with_random_weights(name: str, img_size: int | None, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The network, and the arguments that built it."""
    import timm

    if img_size is not None:
        sized: dict[str, Any] = arguments | {"img_size": img_size}
        try:
            return timm.create_model(name, pretrained=False, checkpoint_path=None, **sized), sized
        except TypeError:  # only transformers take the size
            pass
    return timm.create_model(name, pretrained=False, checkpoint_path=None, **arguments), arguments


def _loaded_by_timm(name: str, arguments: dict[str, Any]) -> tuple[nn.Module, list[str]]:
    """Also the weights that the file lacked, which timm leaves as they were drawn, in silence."""
    import timm

    missing: dict[str, None] = {}

    def note(module: nn.Module, keys: Any) -> None:
        missing.update(dict.fromkeys(keys.missing_keys))

    with ExitStack() as hooks:

        def watch(parent: nn.Module, *_: Any) -> None:
            hooks.enter_context(parent.register_load_state_dict_post_hook(note))

        hooks.enter_context(register_module_module_registration_hook(watch))
        return timm.create_model(name, pretrained=True, **arguments), list(missing)


def _from_file(name: str, arguments: dict[str, Any], file: str) -> nn.Module:
    if not Path(file).is_file():
        raise WeightsUnavailableError(f"pretrained={file} is not a file")
    refusal = f"pretrained={file} does not hold the weights of timm/{name}"
    try:
        network, missing = _loaded_by_timm(name, arguments | {"pretrained_cfg_overlay": {"file": file}})
    except Exception as error:  # each format that timm reads has errors of its own
        raise WeightsUnavailableError(f"{refusal}: {first_misfit(error)}" if is_misfit(error) else refusal) from error
    if missing:
        raise WeightsUnavailableError(f"{refusal}: it has no {missing[0]}")
    return network


def _architecture_in(folder: Path) -> tuple[str, dict[str, Any]]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") == "dinov2":
            return _DINOV2_BY_WIDTH[config["hidden_size"]], {}
        if not _is_timm_name(config["architecture"]):
            raise KeyError(config["architecture"])
        colours = {key: value for key, value in config.get("pretrained_cfg", {}).items() if key in ("mean", "std")}
        options = {"num_classes": 0, "pretrained_cfg_overlay": colours}
        return config["architecture"], config.get("model_args", {}) | options
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder} must hold the config.json and model.safetensors of a timm model or of DINOv2"
        ) from error


def _load(network: Any, file: Path) -> nn.Module:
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
            # DINOv2's authors do not antialias, but on small views it gives better features.
            weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], grid, None, prefix, antialias=True)
        missing = network.load_state_dict(weights, strict=False).missing_keys  # a classifier's head is left over
    except (AttributeError, RuntimeError) as error:
        raise InputError(f"{file} does not fit the model that its config.json names") from error
    if missing:
        raise InputError(f"{file} does not fit the model that its config.json names: it has no {missing[0]}")
    return network


def _in_timm_layout(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for theirs, ours in _TIMM_NAMES.items():
        weights = {re.sub(theirs, ours, key): value for key, value in weights.items()}
    for key in [key for key in weights if ".query." in key]:
        parts = [weights.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        weights[key.replace("query", "qkv")] = torch.cat(parts)
    return weights
