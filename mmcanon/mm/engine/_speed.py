"""What makes training faster on a CPU: bfloat16, which MMEngine refuses there, a memory layout and a cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from mmpretrain.models import GlobalAveragePooling, ResNet
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.files import read_image
from mmcanon.memory import allows_channels_last, cpu_has_bfloat16
from mmcanon.mm.config import type_name
from mmcanon.mm.datasets import leaf_datasets
from mmcanon.mm.models import TimmBackbone
from mmcanon.mm.transforms import LoadImage
from mmcanon.registry import HOOKS, OPTIM_WRAPPERS

_ONLY_FOR_AMP = ("dtype", "loss_scale", "type", "use_fsdp")
_NO_BFLOAT16 = "This CPU has no AVX-512 bfloat16 instructions, so mixed precision would be slower. Staying in float32."


@OPTIM_WRAPPERS.register_module()
class Bfloat16OptimWrapper(OptimWrapper):
    """What `AmpOptimWrapper` becomes on a CPU. bfloat16 has the range of float32, so the loss needs no scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def refuse_amp_without_support(config: Config) -> None:
    trains_in_amp = type_name(config.get("optim_wrapper")) == "AmpOptimWrapper"
    tests_in_amp = (config.get("test_cfg") or {}).get("fp16")
    if (trains_in_amp or tests_in_amp) and get_device() == "mps":
        raise InputError("MMEngine has no mixed precision on Apple's GPU: leave out --amp, or add --device cpu")


def wrapper_for_this_device(runner: Runner, wrapper: Any) -> Any:
    """The config keeps `AmpOptimWrapper`, so that it means the same on any machine."""
    if get_device() != "cpu" or not isinstance(wrapper, dict) or type_name(wrapper) != "AmpOptimWrapper":
        return wrapper
    kind = "mmcanon.Bfloat16OptimWrapper" if _prepare_for_bfloat16(runner) else "OptimWrapper"
    return {"type": kind, **{key: value for key, value in wrapper.items() if key not in _ONLY_FOR_AMP}}


def loop_for_this_device(runner: Runner, loop: Any) -> Any:
    """Of validation or testing, where `fp16` means bfloat16 on a CPU."""
    if get_device() == "cpu" and isinstance(loop, dict) and loop.get("fp16"):
        return {**loop, "fp16": _prepare_for_bfloat16(runner)}
    return loop


def precision_of(runner: Runner) -> str:
    """Of training, in words."""
    if isinstance(runner.optim_wrapper, Bfloat16OptimWrapper):
        return "bfloat16"
    if not hasattr(runner.optim_wrapper, "loss_scaler"):
        return "float32"
    return str(getattr(runner.optim_wrapper, "cast_dtype", None) or torch.float16).removeprefix("torch.")


def _prepare_for_bfloat16(runner: Runner) -> bool:
    """False, with a warning, if this CPU is better off without it."""
    if not cpu_has_bfloat16():
        runner.logger.warning(_NO_BFLOAT16)
        return False
    use_channels_last(runner.model)
    # On a GPU, autocast runs softmax in float32. On a CPU it keeps the three digits that it is given.
    for name, layer in runner.model.named_modules():
        if isinstance(layer, nn.Linear) and "head" in name.split("."):
            layer.register_forward_hook(_in_float32)
    return True


def _in_float32(layer: nn.Module, inputs: Any, output: torch.Tensor) -> torch.Tensor:
    return output.float()


@HOOKS.register_module()
class ChannelsLastHook(Hook):
    """Hands a ResNet or a `TimmBackbone` channels-last images, which saves a sixth of its time on a CPU."""

    def before_run(self, runner: Runner) -> None:
        use_channels_last(runner.model)


def use_channels_last(model: nn.Module) -> None:
    """Other backbones and necks are left alone, since some take views that this layout does not allow."""
    for part in model.modules():
        backbone, neck = getattr(part, "backbone", None), getattr(part, "neck", None)
        is_pooled_resnet = isinstance(backbone, ResNet) and isinstance(neck, GlobalAveragePooling | None)
        is_known = is_pooled_resnet or isinstance(backbone, TimmBackbone)
        if backbone is not None and is_known and allows_channels_last(backbone):
            backbone.register_forward_pre_hook(_channels_last)


def _channels_last(backbone: nn.Module, inputs: tuple[Any, ...]) -> tuple[Tensor, ...]:
    return (inputs[0].contiguous(memory_format=torch.channels_last), *inputs[1:])


@HOOKS.register_module()
class ImageCacheHook(Hook):
    """Keeps decoded images in memory during training, for loaders with `num_workers=0`. The pixels are the same.

    Args:
        megabytes: Once this much is kept, other images are decoded each time.
    """

    def __init__(self, megabytes: float = 1000) -> None:
        self._bytes_left = megabytes * 1e6
        self._images: dict[tuple[str | Path, int | None], np.ndarray] = {}

    def before_train(self, runner: Runner) -> None:
        loaders = [runner.train_dataloader, *([] if runner.val_loop is None else [runner.val_dataloader])]
        for leaf in (leaf for loader in loaders if not loader.num_workers for leaf in leaf_datasets(loader.dataset)):
            for step in leaf.pipeline.transforms:
                if isinstance(step, LoadImage):
                    step.read = self._read

    def after_train(self, runner: Runner) -> None:
        self._bytes_left += sum(image.nbytes for image in self._images.values())
        self._images.clear()

    def _read(self, path: str | Path, least_side: int | None) -> np.ndarray:
        if (image := self._images.get((path, least_side))) is None:
            image = read_image(path, least_side)
            if image.nbytes <= self._bytes_left:  # nothing is ever dropped: every image is needed equally often
                self._images[path, least_side] = image
                self._bytes_left -= image.nbytes
        return image
