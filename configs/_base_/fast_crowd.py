# Our recipe for two CPU cores, less the data set: P2PNet on three stages of ResNet-18, at half the resolution.
_base_ = ["crowd_runtime.py"]

model = dict(
    type="mmcanon.P2PNet",
    backbone=dict(
        type="ResNet",
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        frozen_stages=1,
        norm_eval=True,  # a batch holds only two images, whose statistics are not those of another camera
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.tv_in1k"),
    ),
    in_channels=(128, 256),
    channels=64,
    offset_scale=16,  # the paper's 100 needs the paper's small learning rate
    distance_cost=0.07,
    point_weight=1.2e-3,
    heatmap_weight=1,
    heatmap_spread=3,
    channels_last=True,
)

train_pipeline = [
    dict(type="mmcanon.LoadImage"),
    dict(type="mmcanon.CrowdScale", factor=0.5),
    dict(type="mmcanon.CrowdMobius", prob=0),
    dict(type="mmcanon.CrowdCrops", size=128, count=4, scale=(0.8, 1.25), flip=0.5, near_heads=0.5, grey=0.2),
    dict(type="mmcanon.PackCrowdInputs"),
]
test_pipeline = [*train_pipeline[:2], train_pipeline[-1]]
_loader = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(**_loader, batch_size=2, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(**_loader, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(**_loader, dataset=dict(pipeline=test_pipeline))

optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.3)}),
    clip_grad=dict(max_norm=0.1),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=40),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=2)
# On a few validation images, an earlier epoch can get the counts right by luck while its points are still poor.
train_cfg = dict(by_epoch=True, max_epochs=16, val_interval=16)
