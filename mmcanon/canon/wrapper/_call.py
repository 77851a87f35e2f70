"""The user's call of a wrapped model."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from mmcanon.errors import InputError


@dataclass(frozen=True)
class Call:
    """Checked, and ready to be made with other images."""

    model: Callable[..., Any]
    images: Any
    name: str | None  # None if the images came by position
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Call":
        """`model` is a module, or one of its methods."""
        name = None
        if not args:
            name = "pixel_values" if "pixel_values" in kwargs else _parameters(model)[0]
        elif len(args) == 2 and _parameters(model)[1:2] == ["pixel_mask"]:
            return cls.of(model, args[:1], {**kwargs, "pixel_mask": args[1]})
        others = {key: value for key, value in kwargs.items() if key != name}
        call = cls(model, args[0] if name is None else kwargs.get(name), name, args[1:], others)
        call._check()
        return call

    def __call__(self, images: Any) -> Any:
        kwargs = dict(self.kwargs)
        if (mask := kwargs.get("pixel_mask")) is not None:
            kwargs["pixel_mask"] = mask.new_ones(images.shape[0], *images.shape[2:])
        if self.name is None:
            return self.model(images, *self.args, **kwargs)
        return self.model(**{self.name: images}, **kwargs)

    def require_only_images(self) -> None:
        if any(isinstance(value, Tensor) for value in self._others()):
            raise InputError(
                "Some of these images lie on their side, so the model has to run twice, and its other tensor arguments "
                "cannot be shared out: pass square images, or one at a time"
            )

    def _others(self) -> list[Any]:
        return [*self.args, *(value for key, value in self.kwargs.items() if key != "pixel_mask")]

    def _check(self) -> None:
        is_list = isinstance(self.images, list | tuple) and len(self.images) > 0
        for images in self.images if is_list else [self.images]:
            if not isinstance(images, Tensor) or not images.is_floating_point() or images.ndim != 4 - is_list:
                found = f"{tuple(images.shape)} {images.dtype}" if isinstance(images, Tensor) else type(images).__name__
                raise InputError(
                    "The first argument must be (n, channels, h, w) floats or a list of (channels, h, w), "
                    f"not {found}. For a PIL image or an array, use canonicalizer.align"
                )
            if images.shape[-3] not in (1, 3):
                raise InputError(f"The images must be RGB or grey, but they have {images.shape[-3]} channels")
        if (mask := self.kwargs.get("pixel_mask")) is not None and not is_traced() and not mask.all():
            raise InputError(
                "A padded batch cannot be turned: pass one image at a time, or use canonicalizer.align first"
            )
        if any(_lies_in_the_frame(value, images.shape[-2:]) for value in self._others()):
            raise InputError("Targets and masks would not turn with the images: call the model itself to train it")


def _parameters(model: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters)


def _lies_in_the_frame(value: Any, size: torch.Size) -> bool:
    if isinstance(value, list | tuple):
        return any(_lies_in_the_frame(item, size) for item in value)
    if isinstance(value, Mapping):
        return "boxes" in value or "masks" in value
    return isinstance(value, Tensor) and value.ndim >= 3 and value.shape[-2:] == size


def is_traced() -> bool:
    return torch.compiler.is_exporting() or torch.jit.is_tracing()
