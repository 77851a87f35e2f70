# P2PNet's published recipe, less the data set. Step 2 of the training pipeline is off in the baselines.
_base_ = ["crowd_runtime.py"]

_weights = "https://download.openmmlab.com/mmclassification/v0/vgg/vgg16_bn_batch256_imagenet_20210208-7e55cd29.pth"
model = dict(
    type="mmcanon.P2PNet",
    backbone=dict(
        type="mmcanon.UnpooledVGG",
        depth=16,
        norm_cfg=dict(type="BN"),
        init_cfg=dict(type="Pretrained", checkpoint=_weights, prefix="backbone"),
    ),
    in_channels=(512, 512),
)

train_pipeline = [
    dict(type="mmcanon.LoadImage"),
    dict(type="mmcanon.CrowdScale", max_side=2048),  # for UCF-QNRF, JHU-Crowd++ and NWPU-Crowd
    dict(type="mmcanon.CrowdMobius", prob=0),
    dict(type="mmcanon.CrowdCrops", size=128, count=4, scale=(0.7, 1.3), flip=0.5),
    dict(type="mmcanon.PackCrowdInputs"),
]
test_pipeline = [*train_pipeline[:2], train_pipeline[-1]]
train_dataloader = dict(batch_size=8, num_workers=4, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(num_workers=2, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(num_workers=2, dataset=dict(pipeline=test_pipeline))

optim_wrapper = dict(
    optimizer=dict(type="Adam", lr=1e-4),
    paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.1)}),
    clip_grad=dict(max_norm=0.1),
)
auto_scale_lr = dict(base_batch_size=8)
train_cfg = dict(by_epoch=True, max_epochs=3500, val_interval=5)
default_hooks = dict(checkpoint=dict(interval=5))
