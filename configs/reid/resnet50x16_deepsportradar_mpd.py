# The same with Möbius perspective distortion, at the magnitudes that the paper found best for this tower.
_base_ = ["resnet50x16_deepsportradar.py"]

_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="mmcanon.RandomMobius", prob=0.1, magnitude=(0.4, 0.6)))
