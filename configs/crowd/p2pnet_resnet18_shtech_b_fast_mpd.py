# MPD-CC: a tenth of the images are distorted, on black.
_base_ = ["p2pnet_resnet18_shtech_b_fast.py"]

_base_.train_dataloader.dataset.pipeline[2].update(prob=0.1)
