# The same with Möbius perspective distortion, drawn for each image of a pair on its own.
_base_ = ["vit_l14_deepsportradar.py"]

_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="mmcanon.RandomMobius", prob=0.1, magnitude=(0.2, 0.6)))
