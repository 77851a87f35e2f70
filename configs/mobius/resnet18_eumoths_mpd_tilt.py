# The same with either a Möbius view or a tilt, at equal chances.
_base_ = ["resnet18_eumoths.py"]

_either = [dict(type="mmcanon.RandomMobius"), dict(type="mmcanon.RandomHomography")]
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="RandomChoice", transforms=_either))
