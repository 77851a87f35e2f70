"""Measure the memory that counting in a large image takes, whole and in tiles. Each gets a process of its own.

python benchmarks/crowd_tiles.py
"""

import multiprocessing
import resource

import torch
from mmengine.registry import init_default_scope

from mmcanon.mm.config import load_config
from mmcanon.mm.inference import build_model


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB


def added_megabytes(side: int, tile_size: int) -> float:
    init_default_scope("mmpretrain")
    model = build_model(load_config("crowd/p2pnet_resnet18_shtech_b_fast", None, {"model.tile_size": tile_size})).eval()
    image = torch.randint(0, 256, (3, side, side), dtype=torch.uint8)
    before = peak()
    with torch.no_grad():
        model.test_step({"inputs": [image]})
    return peak() - before


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Peak memory beyond the model and the decoded image, with tiles of 512 px", flush=True)
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for side in (1280, 1792):
            whole, tiled = (pool.apply(added_megabytes, (side, tile_size)) for tile_size in (side, 512))
            print(f"  {side} x {side}: whole {whole:6.0f} MB, tiled {tiled:6.0f} MB, {tiled / whole:.2f}x", flush=True)
