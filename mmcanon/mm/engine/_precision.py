"""Mixed precision on a CPU, which MMEngine's own wrapper refuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from torch import nn

from mmcanon.errors import InputError
from mmcanon.memory import cpu_has_bfloat16
from mmcanon.mm.config import type_name
from mmcanon.registry import OPTIM_WRAPPERS

from ._channels_last_hook import use_channels_last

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
    wants_amp = type_name(config.get("optim_wrapper")) == "AmpOptimWrapper" or (config.get("test_cfg") or {}).get(
        "fp16"
    )
    if wants_amp and get_device() == "mps":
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
