# The same with the tilt of a real camera: one more step in the pipeline.
_base_ = ["resnet18_eumoths.py"]

_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="mmcanon.RandomHomography"))
