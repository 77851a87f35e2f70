# Our recipe for two CPU cores, less the data set: ResNet-18 at 128 px behind a polar scorer.
_base_ = ["runtime.py"]

model = dict(
    type="mmcanon.CanonClassifier",
    canonicalizer=dict(
        type="mmcanon.CanonicalizerNeck",
        scorer=dict(type="mmcanon.PolarScorer", augment=True),
        prior=dict(concentration=50, outlier_share=0.05),
        turned_copies=1,
        end_to_end=False,  # with the frozen stage, this spares a third of the backward pass
    ),
    backbone=dict(
        type="ResNet",
        depth=18,
        frozen_stages=1,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k"),
    ),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(
        type="LinearClsHead",
        num_classes=None,
        in_channels=512,
        loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1),
    ),
    channels_last=True,
)
# The scorer tends to keep a wrong correction. The rounds therefore fill the second half of the run, and a pose counts
# only if it is confident and was found twice. Without augmentation, start them at once: see docs/results.md.
custom_hooks = [
    dict(
        type="mmcanon.BootstrapHook",
        interval=8,
        schedule=[dict(from_epoch=9, interval=1)],
        fraction=0.3,
        rank_by="prior",
        min_confidence=0.7,
        confirm=True,
    )
]

data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
train_pipeline = [
    dict(type="mmcanon.LoadImage", least_side=384),
    dict(type="mmcanon.RandomSquareResize", size=128, zoom=(0.85, 1.3), shift=0.06, padding_mode="reflect"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
test_pipeline = [
    dict(type="mmcanon.LoadImage", least_side=384),
    dict(type="mmcanon.SquareResize", size=128),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
_loader = dict(batch_size=32, num_workers=0, persistent_workers=False, pin_memory=False)
train_dataloader = dict(
    **_loader, sampler=dict(type="DefaultSampler", shuffle=True), dataset=dict(pipeline=train_pipeline)
)
val_dataloader = dict(
    **_loader, sampler=dict(type="DefaultSampler", shuffle=False), dataset=dict(pipeline=test_pipeline)
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="Accuracy", topk=(1,))

optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1.5e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys={"canonicalizer": dict(lr_mult=7), "head": dict(lr_mult=3)}),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=2, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=32)

train_cfg = dict(by_epoch=True, max_epochs=14, val_interval=7)
val_cfg = dict()
test_cfg = dict()
