# The plain model of `mmcanon demo`: a narrow ResNet-18, from scratch, on the specimens that the demo draws.
_base_ = ["../_base_/runtime.py"]

model = dict(
    type="ImageClassifier",
    backbone=dict(type="ResNet", depth=18, stem_channels=16, base_channels=16),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", num_classes=None, in_channels=128, loss=dict(type="CrossEntropyLoss")),
)

data_preprocessor = dict(mean=[128, 128, 128], std=[64, 64, 64], to_rgb=True)
_pipeline = [
    dict(type="mmcanon.LoadImage", least_side=192),
    dict(type="mmcanon.SquareResize", size=64),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
_specimens = dict(type="mmcanon.ClassFolders", data_root="work_dirs/demo/specimens", pipeline=_pipeline)
_loader = dict(num_workers=0, persistent_workers=False, pin_memory=False)
train_dataloader = dict(
    **_loader,
    batch_size=24,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(**_specimens, split="train"),
)
val_dataloader = dict(
    **_loader,
    batch_size=60,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(**_specimens, split="val"),
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="Accuracy", topk=(1,))

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.05))
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]

train_cfg = dict(by_epoch=True, max_epochs=8, val_interval=8)
val_cfg = dict()
test_cfg = dict()
