"""Bringing any picture to 8-bit RGB without losing its subject."""

import numpy as np
from PIL import Image

_LEAST_CONTRAST = 32  # of 255 levels. A deep image that would keep fewer is stretched
_OUTLIERS = 0.1  # percent at either end, such as hot pixels
_DARK = 48


def as_rgb(image: Image.Image) -> np.ndarray:
    """(h, w, 3) bytes."""
    if image.mode.startswith("I") or image.mode == "F":
        return levels_as_rgb(np.asarray(image)[..., None])
    if image.has_transparency_data:
        return _on_a_ground(image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def levels_as_rgb(levels: np.ndarray) -> np.ndarray:
    """From (h, w, 1, 3 or 4) levels of more than 8 bits, of which the fourth is alpha."""
    colour = _as_bytes(levels[..., :3])
    if levels.shape[2] == 4:
        alpha = np.nan_to_num(levels[..., 3])
        top = 65535 if levels.dtype.kind != "f" else max(alpha.max(), 1)
        return _on_a_ground(Image.fromarray(np.dstack([colour, (alpha / top * 255).round().clip(0).astype(np.uint8)])))
    return colour.repeat(3 // colour.shape[2], axis=2)


def _as_bytes(levels: np.ndarray) -> np.ndarray:
    """Over the usual range of their type, unless they leave it or fill little of it. Then over their own."""
    finite = levels[np.isfinite(levels)] if levels.dtype.kind == "f" else levels
    if not finite.size:
        return np.zeros(levels.shape, np.uint8)
    low, high = np.percentile(finite, [_OUTLIERS, 100 - _OUTLIERS], method="nearest").tolist()
    if low == high:  # the subject is all outliers
        low, high = finite.min().item(), finite.max().item()
    is_float = levels.dtype.kind == "f"
    scale = 255 if is_float and high <= 1 else 1 if levels.itemsize > 2 and high <= 255 else 1 / 256
    if high > low and (low < 0 or high * scale >= 256 or (high - low) * scale < _LEAST_CONTRAST):
        shifted, scale = levels.astype(np.float32) - np.float32(low), 255.5 / (high - low)
    else:
        shifted = levels.astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        shifted *= scale
    return np.nan_to_num(shifted, copy=False).clip(0, 255, out=shifted).astype(np.uint8)


def _on_a_ground(image: Image.Image) -> np.ndarray:
    """On black, like all that a turn uncovers, or on white if the subject is itself nearly black."""
    alpha, colour = image.getchannel("A"), image.convert("RGB")
    if alpha.getextrema() in ((0, 0), (255, 255)):  # some programs leave the channel empty
        return np.array(colour)
    counts = np.reshape(colour.histogram(alpha), (3, 256))
    is_dark = (counts @ np.arange(256)).max() < _DARK * counts[0].sum()
    return np.array(Image.composite(colour, Image.new("RGB", image.size, "white" if is_dark else "black"), alpha))
