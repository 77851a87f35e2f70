# AutoCrowd: a tenth of the images are distorted, amid their mirrored crowd.
_base_ = ["p2pnet_vgg16_shtech_a.py"]

_base_.train_dataloader.dataset.pipeline[2].update(prob=0.1, auto_crowd=True)
