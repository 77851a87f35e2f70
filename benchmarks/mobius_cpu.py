"""Time Möbius views and tilts beside their peers, on one thread and with a new draw on each call.

pip install mobius-mpd albumentations kornia    # each is left out if it is missing
python benchmarks/mobius_cpu.py
"""

import functools
import importlib.util
import os
import time
from collections.abc import Callable

import _side_by_side
import cv2
import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from mmcanon.geometry import CropDistribution, Mobius
from mmcanon.mm import transforms as steps
from mmcanon.vision import RandomHomography, RandomHomographyResizedCrop, RandomMobius, RandomMobiusResizedCrop

Contenders = dict[str, Callable[[], object]]

print_ratios = functools.partial(_side_by_side.print_ratios, clock=time.process_time)


def pictures(height: int, width: int) -> tuple[np.ndarray, Image.Image, torch.Tensor]:
    array = np.random.randint(0, 256, (height, width, 3), np.uint8)
    return array, Image.fromarray(array), torch.from_numpy(array).permute(2, 0, 1).contiguous()


def peers(array: np.ndarray, pil: Image.Image, tensor: torch.Tensor) -> tuple[Contenders, Contenders, Contenders]:
    """Those that are installed, by the kind of image that they take."""
    on_arrays, on_pil, on_tensors = {}, {}, {}
    if importlib.util.find_spec("albumentations"):
        import albumentations

        from mmcanon import albumentations as ours

        for name, transform in {
            "albumentations Perspective": albumentations.Perspective(p=1),
            "mmcanon.albumentations.RandomHomography": ours.RandomHomography(p=1),
        }.items():
            on_arrays[name] = lambda transform=transform: transform(image=array)
    if importlib.util.find_spec("mobius_mpd"):
        from mobius_mpd import MobiusMPDTransform

        authors = MobiusMPDTransform(p=1, min=0.2, max=0.3)
        on_pil["mobius-mpd"] = lambda: authors(pil)
    if importlib.util.find_spec("kornia"):
        import kornia

        augment, floats = kornia.augmentation.RandomPerspective(p=1), tensor[None] / 255
        on_tensors["kornia RandomPerspective (float32)"] = lambda: augment(floats)
    return on_arrays, on_pil, on_tensors


def whole_image(height: int, width: int) -> None:
    array, pil, tensor = pictures(height, width)
    tilt, mobius, stock = RandomHomography(p=1), RandomMobius(p=1), v2.RandomPerspective(p=1)
    step, slight = steps.RandomHomography(prob=1), RandomHomography(p=1, degrees=5)
    xs, ys = np.moveaxis(Mobius.view("left", 0.25).source_coords((height, width)), 2, 0).astype(np.float32, order="C")
    on_arrays, on_pil, on_tensors = peers(array, pil, tensor)
    on_arrays["RandomHomography as an MM step"] = lambda: step({"img": array})
    # A border is quick to fill, and a slight tilt has next to none.
    on_arrays["RandomHomography at 5 degrees"] = lambda: slight(array)
    on_arrays["cv2.remap, ready maps"] = lambda: cv2.remap(array, xs, ys, cv2.INTER_LINEAR)
    on_pil["torchvision RandomPerspective"] = lambda: stock(pil)
    on_tensors["torchvision RandomPerspective"] = lambda: stock(tensor)
    for kind, image, others in (
        ("array", array, on_arrays),
        ("PIL image", pil, on_pil),
        ("tensor", tensor, on_tensors),
    ):
        ours = {"RandomHomography": lambda image=image: tilt(image), "RandomMobius": lambda image=image: mobius(image)}
        print_ratios(f"{width} x {height} {kind}", ours | others)


def fused_crop() -> None:
    array, pil, tensor = pictures(375, 500)
    fused, mobius, crop = RandomMobiusResizedCrop(224, p=1), RandomMobius(p=1), v2.RandomResizedCrop(224)
    crops, fused_tilt = CropDistribution(224), RandomHomographyResizedCrop(224, p=1)
    for kind, image in (("PIL image", pil), ("tensor", tensor)):
        contenders = {
            "RandomMobiusResizedCrop": lambda image=image: fused(image),
            "RandomHomographyResizedCrop": lambda image=image: fused_tilt(image),
            "RandomMobius, then RandomResizedCrop": lambda image=image: crop(mobius(image)),
            "RandomResizedCrop alone": lambda image=image: crop(image),
        }
        print_ratios(f"500 x 375 {kind} to 224", contenders)
    contenders = {
        "RandomMobiusResizedCrop": lambda: fused(array),
        "RandomHomographyResizedCrop": lambda: fused_tilt(array),
        "RandomMobius, then a filtered crop": lambda: crops.draw((375, 500), np.random.random).warp_image(
            mobius(array)
        ),
    }
    contenders["RandomMobius, then cv2.resize (aliases)"] = lambda: cv2.resize(
        mobius(array)[55:320, 73:427], (224, 224)
    )
    if importlib.util.find_spec("albumentations"):
        import albumentations as A

        theirs = A.Compose([A.Perspective(p=1), A.RandomResizedCrop((224, 224))])
        contenders["albumentations Perspective and crop (aliases)"] = lambda: theirs(image=array)
    print_ratios("500 x 375 array to 224", contenders)


def points() -> None:
    size = 768, 1024
    array, xy = pictures(*size)[0], np.random.random((10_000, 2)) * size[::-1]
    view = Mobius.view("left", 0.4)
    for mode in ("constant", "reflect"):
        contenders = {
            "image": lambda mode=mode: view.warp_image(array, mode),
            "10,000 points": lambda mode=mode: view.warp_labels(size, points=xy, padding_mode=mode),
        }
        print_ratios(f"1024 x 768, {mode} padding", contenders)


if __name__ == "__main__":
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    torch.manual_seed(0)
    np.random.seed(0)
    print(f"OpenCV {cv2.__version__}, torch {torch.__version__}, NumPy {np.__version__}")
    whole_image(224, 224)
    whole_image(768, 1024)
    fused_crop()
    points()
