"""Drawn crowds, and a counter small enough to train on them in seconds."""

import cv2
import numpy as np

from mmcanon.mm.config import LOADERS, load_config

SIZE = 48, 64


def write_crowds(folder, count, seed):
    """Light discs on noise, each image with a CSV file. The first has nobody in it, and the second is greyscale."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    grid = np.mgrid[8 : SIZE[1] : 16, 8 : SIZE[0] : 16].reshape(2, -1).T
    for index in range(count):
        heads = random.permutation(grid)[: random.integers(3, 11) if index else 0]
        heads = heads + random.integers(-3, 4, heads.shape)
        image = random.integers(0, 60, (*SIZE, 3), np.uint8)
        for head in heads.tolist():
            cv2.circle(image, head, 2, (255, 255, 255), -1)
        cv2.imwrite(str(folder / f"{index}.png"), image[..., 0] if index == 1 else image)
        np.savetxt(folder / f"{index}.csv", heads, "%d", ",", header="x,y", comments="")


def tiny_counter(data_root, work_dir, **overrides):
    """Write `a__b` for the option `a.b`."""
    options = {
        "work_dir": str(work_dir),
        "model.backbone": {"stem_channels": 8, "base_channels": 8, "frozen_stages": -1, "init_cfg": None},
        "model.backbone.norm_eval": False,
        "model.in_channels": (16, 32),
        "model.channels": 16,
        "optim_wrapper.optimizer.lr": 5e-3,
        "train_cfg": {"max_epochs": 2, "val_interval": 1},
        **{key.replace("__", "."): value for key, value in overrides.items()},
    }
    config = load_config("crowd/p2pnet_resnet18_folder", str(data_root), options)
    for loader in LOADERS:
        config[loader].dataset.pipeline[1].factor = 1.5
    config.train_dataloader.dataset.pipeline[2].update(prob=0.2, auto_crowd=True)
    config.train_dataloader.dataset.pipeline[3].update(size=48, count=2)
    return config
