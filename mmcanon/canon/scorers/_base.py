"""What all scorers share: a small, round view of the image in, one logit an angle out."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError
from mmcanon.geometry import disc


class Scorer(nn.Module):
    """Maps (n, channels, h, w) images to (n, bins) logits. Subclasses write `score`.

    Logit k says that the image is turned counter-clockwise by `k * 360 / bins` degrees. Only the centred disc is
    looked at, since a frame's corners would give its pose away.
    """

    _disc: Tensor

    def __init__(self, bins: int, input_size: int, continuous: bool) -> None:
        super().__init__()
        require_positive(bins=bins, input_size=input_size)
        self.bins = bins
        self.input_size = input_size
        self.continuous = continuous
        self.register_buffer("_disc", torch.from_numpy(disc((input_size, input_size))), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or not images.is_floating_point():
            raise InputError(f"A scorer takes (n, channels, h, w) floats, not {tuple(images.shape)} {images.dtype}")
        height, width = images.shape[-2:]
        top, left = max(height - width, 0) // 2, max(width - height, 0) // 2
        square = images[..., top : height - top, left : width - left]
        small = F.interpolate(square.float(), self.input_size, mode="bilinear", antialias=True)
        return self.score((small * self._disc).to(self._disc.dtype))

    def score(self, views: Tensor) -> Tensor:
        """The logits of (n, channels, input_size, input_size) views that are zero outside their disc."""
        raise NotImplementedError


def require_positive(**options: int) -> None:
    for name, value in options.items():
        if not isinstance(value, int) or value < 1:
            raise InputError(f"{name} must be a positive whole number, not {value!r}")
