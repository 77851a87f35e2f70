"""Drawn moths with known poses, for the demo and for tests."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmcanon.files import write_image
from mmcanon.geometry import Pose

_CANVAS = 192
_SIZE = 64
# A species is where the two spots sit on the right wing, so telling them apart needs to know which way is up.
_SPOT_PLACES = [(24, -12), (50, -22), (52, 6), (24, 24)]
_SPECIES = [(dark, pale) for dark in _SPOT_PLACES for pale in _SPOT_PLACES if dark != pale]


def write_specimens(
    folder: Path, per_class: int, turned_share: float, seed: int, classes: int = len(_SPECIES)
) -> dict[str, float]:
    """Draw class folders of specimens, a share of them turned at random. Returns each relative path's degrees."""
    random = np.random.default_rng(seed)
    poses = {}
    for species in range(classes):
        for number in range(per_class):
            name = f"species_{species:02}/{number:03}.png"
            poses[name] = random.uniform(-180, 180) if random.random() < turned_share else 0.0
            write_image(folder / name, Image.fromarray(draw_specimen(species, poses[name], random)))
    return poses


def draw_specimen(species: int, degrees: float, random: np.random.Generator) -> np.ndarray:
    """A 64 x 64 RGB moth, turned counter-clockwise from head-up."""
    ground, wing = random.uniform(170, 225, 3), random.uniform((110, 80, 40), (170, 130, 100))
    canvas = np.full((_CANVAS, _CANVAS, 3), ground, dtype=np.float32)

    def ellipse(centre: tuple[float, float], axes: tuple[float, float], tilt: float, colour: np.ndarray) -> None:
        for side in (-1, 1):
            place = ((_CANVAS - 1) / 2 + side * centre[0], (_CANVAS - 1) / 2 + centre[1])
            cv2.ellipse(canvas, (place, (2 * axes[0], 2 * axes[1]), side * tilt), colour.tolist(), cv2.FILLED)

    ellipse((24, 22), (26 * random.uniform(0.9, 1.1), 20), 35, wing * 0.9)
    ellipse((38, -10), (38 * random.uniform(0.9, 1.1), 26), -10, wing)
    ellipse((0, 6), (7, 40), 0, wing * 0.5)
    ellipse((0, -38), (9, 9), 0, wing * 0.4)
    ellipse((12, -58), (18, 2), -55, wing * 0.4)
    for place, shade in zip(_SPECIES[species], (30, 240), strict=True):
        x, y = place + random.normal(0, 1.5, 2)
        ellipse((x, y), (7, 7), 0, np.full(3, shade))
    pose = Pose.from_degrees(degrees, random.uniform(0.9, 1.1) * _SIZE / _CANVAS)
    image = pose.as_warp((_CANVAS, _CANVAS), (_SIZE, _SIZE)).warp_image(canvas, padding_mode="edge")
    return (image + random.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8)
