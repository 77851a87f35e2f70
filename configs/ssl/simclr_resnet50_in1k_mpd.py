# SimCLR with Möbius views inside MMPretrain: the paper's 100 epochs, for 8 devices with 64 images each.
# Every image below data_root is used, and no label.
_base_ = ["../_base_/runtime.py"]

model = dict(
    type="SimCLR",
    backbone=dict(type="ResNet", depth=50, norm_cfg=dict(type="SyncBN"), zero_init_residual=True),
    neck=dict(type="NonLinearNeck", in_channels=2048, hid_channels=2048, out_channels=128, num_layers=2),
    head=dict(type="ContrastiveHead", loss=dict(type="CrossEntropyLoss"), temperature=0.1),
)
data_preprocessor = dict(
    type="SelfSupDataPreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True
)

# MMPretrain's own ColorJitter overflows on NumPy 2 when it shifts the hue.
_colour_jitter = [
    dict(type="NumpyToPIL", to_rgb=True),
    dict(type="torchvision/ColorJitter", brightness=0.8, contrast=0.8, saturation=0.8, hue=0.2),
    dict(type="PILToNumpy", to_bgr=True),
]
_view = [
    dict(type="mmcanon.RandomMobiusResizedCrop", scale=224, prob=0.8),
    dict(type="RandomFlip", prob=0.5),
    dict(type="RandomApply", transforms=_colour_jitter, prob=0.8),
    dict(type="RandomGrayscale", prob=0.2, keep_channels=True, channel_weights=(0.114, 0.587, 0.299)),
    dict(type="GaussianBlur", magnitude_range=(0.1, 2.0), magnitude_std="inf", prob=0.5),
]
train_dataloader = dict(
    batch_size=64,
    drop_last=True,
    num_workers=5,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="CustomDataset",
        data_root="data/imagenet/train",
        with_label=False,
        pipeline=[
            dict(type="mmcanon.LoadImage"),
            dict(type="MultiView", num_views=2, transforms=[_view]),
            dict(type="PackInputs"),
        ],
    ),
)

_spared = dict(decay_mult=0, lars_exclude=True)
optim_wrapper = dict(
    optimizer=dict(type="LARS", lr=0.6, momentum=0.9, weight_decay=1e-6),
    paramwise_cfg=dict(custom_keys={"bn": _spared, "bias": _spared, "downsample.1": _spared}),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-4, end=10, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=512)

train_cfg = dict(by_epoch=True, max_epochs=100)
