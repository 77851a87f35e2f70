# Our recipe for two CPU cores, less the data set: an ImageNet ResNet-18 at 96 px, with Möbius perspective distortion.
_base_ = ["reid.py"]

model = dict(
    backbone=dict(
        type="ResNet",
        depth=18,
        frozen_stages=2,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k"),
    )
)
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])

_base_.train_dataloader.dataset.pipeline[1].size = 96
_base_.val_dataloader.dataset.pipeline[1].size = 96
_base_.test_dataloader.dataset.pipeline[1].size = 96
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="mmcanon.RandomMobius", prob=0.1, magnitude=(0.2, 0.6)))
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0, persistent_workers=False, pin_memory=False)

optim_wrapper = dict(optimizer=dict(lr=1e-3, fused=True))
train_cfg = dict(max_epochs=3, val_interval=3)
