# Fine-tuning DINO's ViT-S with MPD. The paper only probes it linearly, so the optimiser is our choice.
_base_ = ["resnet50_in1k_finetune.py"]

model = dict(
    _delete_=True,
    type="ImageClassifier",
    backbone=dict(
        type="VisionTransformer",
        arch="deit-small",  # MMPretrain's "small" is another model
        drop_path_rate=0.1,
        init_cfg=dict(type="Pretrained", checkpoint="work_dirs/dino/backbone.pth", prefix="backbone"),
    ),
    head=dict(
        type="LinearClsHead", num_classes=1000, in_channels=384, loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1)
    ),
)

optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=1e-4, weight_decay=0.05),
    paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=5, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
