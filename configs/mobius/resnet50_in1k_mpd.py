# The paper's supervised:MPD. The distortion and the crop after it share one resampling.
_base_ = ["resnet50_in1k.py"]

_base_.train_dataloader.dataset.pipeline[1] = dict(type="mmcanon.RandomMobiusResizedCrop", scale=224, prob=0.6)
