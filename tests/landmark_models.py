"""A scorer and models whose right answers are known: a photo is upright when its red spot is above the middle."""

import math
import re

import torch
from torch import nn

from mmcanon.canon import Canonicalized, Canonicalizer, Scorer
from mmcanon.geometry import Pose
from tests.support import ROOT


class RedIsUp(Scorer):
    def __init__(self, sharpness=50.0):
        super().__init__(bins=72, input_size=32, continuous=True)
        self.sharpness = sharpness

    def score(self, views):
        red = (views[:, 0] - views[:, 2] - 1).relu()
        steps = torch.arange(32) - 15.5
        x, y = (red * steps).sum(dim=(1, 2)), (red * steps[:, None]).sum(dim=(1, 2))
        angles = torch.arange(72) * math.tau / 72
        towards = -x[:, None] * angles.sin() - y[:, None] * angles.cos()
        return self.sharpness * towards / (x * x + y * y + 1e-6).sqrt()[:, None]


def red_is_up(sharpness=50.0, **options):
    return Canonicalizer(RedIsUp(sharpness), **options).eval()


def wrapped(model, canonicalizer=None, **options):
    return Canonicalized(model, canonicalizer or red_is_up(turns=4), **{"mean": 0, "std": 1} | options).eval()


def guide_example(words, **names):
    """Run the example in the wrapper's guide that holds these words, and return its variables."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/wrapper.md").read_text(encoding="utf-8"), re.DOTALL)
    (example,) = (block for block in blocks if words in block)
    exec(example, names)
    return names


def spotted(height=64, width=96, seed=0):
    """(3, height, width): dark noise, a red spot above the middle, and a green block to the lower left of it."""
    photo = 0.1 * torch.rand(3, height, width, generator=torch.Generator().manual_seed(seed))
    top, left = height // 2, width // 2
    photo[0, top - 24 : top - 14, left - 5 : left + 5] = 1
    photo[1, top + 4 : top + 12, left - 18 : left - 4] = 1
    return photo


def turned(photo, degrees):
    if degrees % 90 == 0:
        return photo.rot90(degrees // 90, (-2, -1))
    return Pose.from_degrees(degrees).warp_batch(photo[None])[0]


def green_box(photo):
    """Counted from the frame's outer corner, as torchvision does."""
    rows, columns = (photo[1] > 0.5).nonzero().T
    return torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float()


def turned_boxes(boxes, width):
    """Where (..., 4) corners go when an image of this width makes a quarter turn counter-clockwise."""
    left, top, right, bottom = boxes.unbind(dim=-1)
    return torch.stack([top, width - right, bottom, width - left], dim=-1)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class GreenDetector(nn.Module):
    """Answers as torchvision's detectors do."""

    def forward(self, images):
        return [
            {
                "boxes": green_box(image)[None],
                "labels": torch.tensor([7]),
                "masks": image[None, 1:2],
                "keypoints": torch.cat([(image[1] > 0.5).nonzero().float().mean(dim=0).flip(0) + 0.5, torch.ones(1)])[
                    None, None
                ],
            }
            for image in images
        ]
