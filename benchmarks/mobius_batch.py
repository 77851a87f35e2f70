"""Time a float32 batch of 224 px images, each with a new c, beside a plain copy and kornia. Uses a GPU if there is one.

pip install kornia    # left out if it is missing
python benchmarks/mobius_batch.py [--batch 256] [--no-compile]
"""

import argparse
import importlib.util
from collections.abc import Callable

import torch
from _side_by_side import print_ratios

from mmcanon.vision import RandomBatchMobius


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which needs a compiler")
    arguments = parser.parse_args()
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else torch.device("cpu")
    images = torch.rand(arguments.batch, 3, 224, 224, device=device)

    def finished(transform: Callable[[torch.Tensor], object]) -> Callable[[], None]:
        def run() -> None:
            transform(images)
            if device.type != "cpu":
                torch.accelerator.synchronize()

        return run

    transforms = {"copy": torch.empty_like(images).copy_, "RandomBatchMobius": RandomBatchMobius(p=1)}
    if not arguments.no_compile:
        transforms["RandomBatchMobius(compiled=True)"] = RandomBatchMobius(p=1, compiled=True)
    if importlib.util.find_spec("kornia"):
        import kornia

        transforms["kornia RandomPerspective"] = kornia.augmentation.RandomPerspective(p=1)
    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print_ratios(f"{arguments.batch} images on {name}", {label: finished(each) for label, each in transforms.items()})


if __name__ == "__main__":
    main()
