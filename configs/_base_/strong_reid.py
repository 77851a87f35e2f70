# The "bag of tricks" baseline (Luo et al., 2019) on a ResNet-18 for two CPU cores, less the data set and the size.
_base_ = ["fast_reid.py"]

model = dict(
    backbone=dict(
        frozen_stages=0,  # only the stem
        # The weights that the baseline's learning rate suits. Those of resnet18.a1_in1k are 5 to 15 times as large.
        init_cfg=dict(checkpoint="hf://timm/resnet18.tv_in1k"),
    ),
    head=dict(num_classes=None),
    last_stride=1,
    channels_last=True,
)

_base_.train_dataloader.dataset.pipeline.insert(3, dict(type="mmcanon.RandomShift", fraction=0.04))
train_dataloader = dict(batch_size=64, batch_sampler=dict(across_cameras=True))

optim_wrapper = dict(
    optimizer=dict(lr=5e-4, weight_decay=0.05),
    # The classifier starts from nothing, and has few steps to catch up.
    paramwise_cfg=dict(custom_keys={"head.classifier": dict(lr_mult=4)}),
)
_base_.param_scheduler[1].power = 1
auto_scale_lr = dict(base_batch_size=64)
