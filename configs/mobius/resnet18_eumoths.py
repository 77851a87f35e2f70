# EU-Moths on two CPU cores, without distortion. Fold 0 is only ever reported: the last checkpoint is the result.
_base_ = ["../_base_/runtime.py"]

model = dict(
    type="ImageClassifier",
    backbone=dict(
        type="ResNet",
        depth=18,
        frozen_stages=1,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k"),
    ),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(
        type="LinearClsHead", num_classes=200, in_channels=512, loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1)
    ),
)
default_hooks = dict(channels_last=dict(type="mmcanon.ChannelsLastHook"))
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)

train_pipeline = [
    dict(type="mmcanon.LoadImage"),
    dict(type="RandomResizedCrop", scale=96, crop_ratio_range=(0.5, 1.0), backend="pillow"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackInputs"),
]
test_pipeline = [
    dict(type="mmcanon.LoadImage"),
    dict(type="ResizeEdge", scale=110, backend="pillow"),
    dict(type="CenterCrop", crop_size=96),
    dict(type="PackInputs"),
]
_loader = dict(batch_size=32, num_workers=0, persistent_workers=False, pin_memory=False)
_moths = dict(type="mmcanon.EUMoths", data_root="data/eu-moths", fold=0)
train_dataloader = dict(
    **_loader,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(**_moths, split="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    **_loader,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(**_moths, split="test", pipeline=test_pipeline),
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="Accuracy", topk=(1, 5))

optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1.5e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys={"head": dict(lr_mult=3)}),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=1, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=32)

train_cfg = dict(by_epoch=True, max_epochs=10, val_interval=10)
val_cfg = dict()
test_cfg = dict()
