"""The steps that an exported model holds, against the real ones."""

import cv2
import numpy as np
import pytest
import torch
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

from mmcanon.mm.export._steps import prepared

PILLOW = {"backend": "pillow"}
SIZES = (1, 1), (2, 3), (30, 41), (48, 48), (95, 200), (288, 384), (700, 384), (576, 601), (5, 1000), (767, 9)


@pytest.mark.parametrize(
    "pipeline",
    [
        [{"type": "mmcanon.SquareResize", "size": 48}, {"type": "mmcanon.CircularMask"}],
        [{"type": "mmcanon.SquareResize", "size": 33, "padding_mode": "reflect"}],
        [{"type": "mmcanon.SquareResize", "size": 64, "padding_mode": "edge"}],
        [{"type": "mmcanon.Letterbox", "size": (96, 64)}],
        [{"type": "mmcanon.CrowdScale", "factor": 0.7, "max_side": 100}],
        [{"type": "ResizeEdge", "scale": 40, **PILLOW}, {"type": "CenterCrop", "crop_size": (36, 31)}],
        [{"type": "ResizeEdge", "scale": 20, "interpolation": "bicubic", **PILLOW}],
        [{"type": "Resize", "scale": (60, 90)}],
        [{"type": "Resize", "scale": (260, 290), "keep_ratio": True, "interpolation": "bicubic"}],
    ],
    ids=lambda pipeline: pipeline[0]["type"],
)
def test_pixels_are_the_pipelines_to_within_rounding(pipeline):
    init_default_scope("mmpretrain")
    steps, random = Compose(pipeline), np.random.default_rng(0)
    most, mean = (8, 2) if cv2.__version__.startswith("4.") else (2, 0.25)  # OpenCV 4 reads at 32nds of a pixel
    for size in SIZES:
        photos = random.integers(0, 256, (2, *size, 3), np.uint8)
        found = prepared(torch.from_numpy(photos), steps.transforms).images.permute(0, 2, 3, 1).numpy()
        expected = np.stack([steps({"img": photo})["img"] for photo in photos])
        assert found.shape == expected.shape
        assert abs(found - expected).max() <= most, size
        assert abs(found - expected).mean() <= mean, size
