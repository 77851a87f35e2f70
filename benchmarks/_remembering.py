"""A quarter turn keeps every pixel, so a model meets the same input again and again. It need only run once."""

import hashlib
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor


def remembered(folder: Path, image: Tensor, compute) -> dict[str, Tensor]:
    """`compute(image)`, which gives named tensors, or what it gave for exactly these pixels before."""
    name = hashlib.sha256(repr(image.shape).encode() + image.contiguous().numpy().tobytes()).hexdigest()
    file = folder / f"{name}.safetensors"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            save_file({key: value.float().contiguous() for key, value in compute(image).items()}, file)
    return load_file(file)
