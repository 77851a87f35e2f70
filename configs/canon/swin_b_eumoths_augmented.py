# Baseline: Swin-B trained on the rotations that it is tested on.
_base_ = ["swin_b_eumoths_vanilla.py"]

_base_.train_dataloader.dataset.pipeline[1] = dict(type="mmcanon.RandomSquareResize", size=224, degrees=180)
