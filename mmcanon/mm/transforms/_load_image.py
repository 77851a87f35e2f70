"""Loading an image as every other part of mmcanon does."""

import re
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile

from mmcanon.errors import InputError
from mmcanon.files import read_image
from mmcanon.registry import TRANSFORMS

_IN_PIXELS = re.compile("point|box|mask|seg|instance|proposal")


@TRANSFORMS.register_module()
class LoadImage(LoadImageFromFile):
    """MMCV's `LoadImageFromFile`, with the orientation, formats and size limit of mmcanon's other commands.

    Remote files, and a `color_type` other than `'color'`, are left to MMCV.

    Args:
        least_side: Decode a large JPEG at a half, a quarter or an eighth of its size, if its shorter side keeps this
            many pixels. A sample with labels in pixels, such as points or boxes, is always decoded whole.
    """

    def __init__(self, least_side: int | None = None, **kwargs: Any) -> None:
        if least_side is not None and (not isinstance(least_side, int) or least_side < 1):
            raise InputError(f"LoadImage: least_side must be a positive whole number or None, not {least_side!r}")
        super().__init__(**kwargs)
        self.least_side = least_side
        self.read: Callable[[str, int | None], np.ndarray] = read_image

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        if isinstance(results.get("img"), np.ndarray):  # MMPretrain's inferencers load the image themselves
            return results
        path = str(results["img_path"])
        if "://" in path or self.backend_args or self.file_client_args or self.color_type != "color":
            return super().transform(results)
        try:
            pixels = self.read(path, None if any(map(_IN_PIXELS.search, results)) else self.least_side)
        except InputError:
            if self.ignore_empty:
                return None
            raise
        image = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        results["img"] = image.astype(np.float32) if self.to_float32 else image
        results["img_shape"] = results["ori_shape"] = image.shape[:2]
        return results

    def __repr__(self) -> str:
        return f"LoadImage(least_side={self.least_side})"
