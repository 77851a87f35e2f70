"""Where a classifier finds the evidence for a class: a late layer's activations times their gradient."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError

_EXTRA_TOKENS = (0, 1, 2, 5)  # for the class, for distillation, and registers
_LAYERS_TRIED = 24


class ActivationMaps:
    """Heat maps of where a classifier finds the evidence for a class. They need Captum.

    A map is a layer's activations times their gradient, summed over the channels. That is Grad-CAM (Selvaraju et al.,
    2017) without averaging the gradient over the image.

    Args:
        model: A convolutional network or a vision transformer.
        layer: The name of one of its modules. By default it is the last one that gives a map.
    """

    def __init__(self, model: nn.Module, layer: str | None = None) -> None:
        try:
            from captum.attr import LayerGradientXActivation
        except ImportError as error:
            raise InputError("Activation maps need Captum: pip install 'mmcanon[explain]'") from error
        self._method, self._modules, self.layer = LayerGradientXActivation, dict(model.named_modules()), layer
        if layer is not None and layer not in self._modules:
            raise InputError(f"The model has no layer {layer}. Leave --layer out to see the name of one that it has")

    def __call__(self, logits: Callable[[Tensor], Tensor], image: Tensor, label: int) -> Tensor:
        """The map of one image for one class.

        Args:
            logits: Runs the model on a batch, and gives (n, classes) logits.
            image: A (1, channels, h, w) batch, normalised as the model expects.
            label: The class to explain.

        Returns:
            An (h, w) map with values from 0 to 1.
        """
        size, image = (image.shape[2], image.shape[3]), image.detach().requires_grad_()
        names = [self.layer] if self.layer else self._last_spatial_layers(logits, image)
        found = self._method(logits, [self._modules[name] for name in names]).attribute(image, label) if names else []
        grids = {name: _as_grid(values, size) for name, values in zip(names, found, strict=True)}
        usable = {name: grid for name, grid in grids.items() if grid is not None}
        if not usable:
            culprit = f"The output of {self.layer} is not" if self.layer else "No layer's output is"
            raise InputError(f"{culprit} laid out as the image is, so there is no map to draw")
        # A transformer's last layers no longer reach its class token, so they have no gradient.
        self.layer = next((name for name, grid in usable.items() if grid.any()), next(iter(usable)))
        evidence = F.interpolate(usable[self.layer].detach().float().relu()[None], size, mode="bilinear")[0, 0]
        return evidence / evidence.max().clamp(min=1e-30)

    def _last_spatial_layers(self, logits: Callable[[Tensor], Tensor], image: Tensor) -> list[str]:
        """Those that run once and keep the image's layout, last first."""
        calls: list[tuple[str, bool]] = []

        def watch(name: str) -> Callable[..., None]:
            return lambda _, __, output: calls.append((name, _as_grid(output, image.shape[2:]) is not None))

        layers = {name: layer for name, layer in self._modules.items() if not isinstance(layer, nn.Linear)}
        hooks = [layer.register_forward_hook(watch(name)) for name, layer in layers.items()]
        try:
            with torch.no_grad():
                logits(image)
        finally:
            for hook in hooks:
                hook.remove()
        runs = Counter(name for name, _ in calls)
        return [name for name, is_spatial in reversed(calls) if is_spatial and runs[name] == 1][:_LAYERS_TRIED]


def _as_grid(values: Any, size: tuple[int, ...]) -> Tensor | None:
    """(1, rows, columns): one image's features, summed over their channels. None if they do not lie in a grid."""
    if not isinstance(values, Tensor) or values.ndim not in (3, 4) or len(values) != 1:
        return None
    if values.ndim == 4:
        grids = [values.sum(dim=1), values.sum(dim=3)]
    else:
        tokens, grids = values.sum(dim=2), []
        for places in (tokens[:, extra:] for extra in _EXTRA_TOKENS):
            rows = round((places.shape[1] * size[0] / size[1]) ** 0.5)
            grids += [places.unflatten(1, (rows, -1))] if rows and places.shape[1] % rows == 0 else []
    fits = (grid for grid in grids if abs(grid.shape[1] * size[1] - grid.shape[2] * size[0]) < max(size))
    return next((grid for grid in fits if min(grid.shape[1:]) > 1), None)
