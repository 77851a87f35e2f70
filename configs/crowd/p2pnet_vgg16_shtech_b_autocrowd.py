# AutoCrowd: a tenth of the images are distorted, amid their mirrored crowd.
_base_ = ["p2pnet_vgg16_shtech_b.py"]

_base_.train_dataloader.dataset.pipeline[2] = dict(type="mmcanon.CrowdMobius", auto_crowd=True)
