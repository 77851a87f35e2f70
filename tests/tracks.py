"""Drawn subjects with a white head, and a scorer that finds it without training."""

import math

import cv2
import numpy as np
import torch

from mmcanon.canon import Scorer

SIZE = (96, 160)


def gap(first, second):
    return np.abs((np.subtract(first, second) + 180) % 360 - 180)


def draw_subjects(subjects):
    """Each is its x, its y and its turn in degrees."""
    frame = np.full((*SIZE, 3), 40, np.uint8)
    for x, y, degrees in subjects:
        head = x - 12 * math.sin(math.radians(degrees)), y - 12 * math.cos(math.radians(degrees))
        cv2.ellipse(frame, (round(x), round(y)), (7, 16), -degrees, 0, 360, (90, 90, 90), -1, cv2.LINE_AA)
        cv2.circle(frame, [round(16 * value) for value in head], 16 * 4, (255, 255, 255), -1, cv2.LINE_AA, 4)
    return frame


def head_logits(scorer, views):
    white, places = (views[:, 0] - 1).clamp(min=0), torch.linspace(-1, 1, views.shape[-1])
    heading = torch.atan2(-(white * places).sum(dim=(1, 2)), -(white * places[:, None]).sum(dim=(1, 2)))
    return 20 * torch.cos(torch.arange(scorer.bins) * math.tau / scorer.bins - heading[:, None])


class HeadScorer(Scorer):
    score = head_logits

    def __init__(self):
        super().__init__(72, 48, continuous=True)
