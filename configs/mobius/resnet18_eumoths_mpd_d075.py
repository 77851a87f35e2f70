# MPD with d = 0.75, which also shrinks the picture, as the ImageNet-PD-style subsets do.
_base_ = ["resnet18_eumoths_mpd.py"]

_base_.train_dataloader.dataset.pipeline[1].update(d=0.75)
