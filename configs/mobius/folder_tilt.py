# The same with the tilt of a real camera: mmcanon train mobius/folder_tilt --data-root DIR
_base_ = ["folder.py"]

_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="mmcanon.RandomHomography"))
