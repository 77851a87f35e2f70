"""One call of a wrapped model, and how its images hold their pixels."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from mmcanon.canon.scorers import is_traced, normalise_for_scorer
from mmcanon.errors import InputError

Channels = Sequence[float] | Tensor | float

_GREY = 0.45  # in the corners that a turn uncovers, where black misleads a trained model more
_BRIGHTEST = 16  # far above any pixel from 0 to 1, and far below most from 0 to 255


@dataclass(frozen=True)
class Pixels:
    """Images hold `(pixels - mean) / std`, for pixels from 0 to 1. Both are in the order of the images' channels."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_bgr: bool = False

    @classmethod
    def of(cls, mean: Channels, std: Channels, is_bgr: bool = False) -> "Pixels":
        centre, spread = (tuple(torch.as_tensor(part).flatten().tolist()) for part in (mean, std))
        if not {len(centre), len(spread)} <= {1, 3} or not all(value > 0 for value in spread):
            raise InputError(f"mean and std take one number or three, and std is positive, not {mean} and {std}")
        if max(centre) > 1:
            raise InputError(f"mean and std are for pixels from 0 to 1: divide {mean} and {std} by 255")
        return cls(centre, spread, is_bgr)

    def for_scorer(self, images: Tensor) -> Tensor:
        mean, std = self._for(images)
        pixels = images.float() * std + mean
        if not is_traced() and (brightest := pixels.max().item()) > _BRIGHTEST:
            raise InputError(
                f"By the model's mean and std, these images have pixels of {brightest:.0f}, where 1 is white. "
                "Normalise them, or give the mean and std that they have: 0 and 1 / 255 for values up to 255"
            )
        return normalise_for_scorer(pixels.flip(1) if self.is_bgr else pixels)

    def grey(self, images: Tensor) -> Tensor:
        mean, std = self._for(images)
        return (_GREY - mean) / std

    def _for(self, images: Tensor) -> list[Tensor]:
        """A model for grey images may still state three channels' values."""
        parts = [torch.tensor(part, dtype=torch.float32, device=images.device) for part in (self.mean, self.std)]
        return [(part.mean() if images.shape[1] == 1 else part).reshape(-1, 1, 1) for part in parts]


@dataclass(frozen=True, eq=False)  # torch.compile hashes what can be called, before it has its fields
class Call:
    """The user's call, ready to be made with other images.

    Args:
        method: The name of the model's method.
        function: What is called.
        arguments: All of them, by name. One that has no name goes by its position.
        positional: Which of them are passed by position.
        key: Which of them holds the images.
        pixels: How the images are normalised.
    """

    method: str
    function: Callable[..., Any]
    arguments: dict[Any, Any]
    positional: Sequence[Any]
    key: Any
    pixels: Pixels

    @classmethod
    def of(
        cls, model: torch.nn.Module, method: str, args: Sequence[Any], kwargs: dict[str, Any], pixels: Pixels
    ) -> "Call":
        parameters = signature(model, method).parameters.values()
        names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        positional = [*names, *range(len(names), len(args))][: len(args)]
        arguments = dict(**kwargs) | dict(zip(positional, args, strict=True))
        if len(arguments) < len(args) + len(kwargs):
            raise TypeError(f"{method}() got an argument both by position and by name")
        key = "pixel_values" if "pixel_values" in arguments else next(iter(names), 0)
        function = model if method == "forward" else getattr(model, method)  # calling the model runs its hooks too
        return cls(method, function, arguments, positional, key, pixels)

    @property
    def images(self) -> Any:
        return self.arguments.get(self.key)

    @property
    def others(self) -> dict[Any, Any]:
        """The arguments that might lie in the image. A single number or word is a setting."""
        settings = bool | int | float | str | torch.dtype | torch.device
        return {key: part for key, part in self.arguments.items() if key != self.key and not isinstance(part, settings)}

    def given(self, arguments: dict[Any, Any]) -> "Call":
        """The same call, but for these arguments."""
        return replace(self, arguments=self.arguments | arguments)

    def __call__(self) -> Any:
        named = {key: part for key, part in self.arguments.items() if key not in self.positional}
        return self.function(*(self.arguments[key] for key in self.positional), **named)

    def require_images(self) -> None:
        is_list = isinstance(self.images, list | tuple) and len(self.images) > 0
        for images in self.images if is_list else [self.images]:
            if not isinstance(images, Tensor) or not images.is_floating_point() or images.ndim != 4 - is_list:
                found = f"{tuple(images.shape)} {images.dtype}" if isinstance(images, Tensor) else type(images).__name__
                raise InputError(
                    "The first argument must be (n, channels, h, w) floats or a list of (channels, h, w), not "
                    f"{found}. For a PIL image or an array, use canonicalizer.align and the unwrapped .model"
                )
            if images.shape[-3] not in (1, 3):
                raise InputError(f"The images must be RGB or grey, but they have {images.shape[-3]} channels")


def signature(model: torch.nn.Module, method: str) -> inspect.Signature:
    function = getattr(model, method)
    if getattr(function, "__func__", None) is torch.nn.Module.forward:  # Ultralytics writes __call__ in its place
        function = model.__call__
    try:
        return inspect.signature(function)
    except ValueError:  # TorchScript and built-in functions have none
        return inspect.signature(lambda *args, **kwargs: None)
