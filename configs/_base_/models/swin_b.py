_weights = (
    "https://download.openmmlab.com/mmclassification/v0/swin-transformer/"
    "swin_base_224_b16x64_300e_imagenet_20210616_190742-93230b0d.pth"
)
model = dict(
    type="ImageClassifier",
    backbone=dict(
        type="SwinTransformer",
        arch="base",
        img_size=224,
        init_cfg=dict(type="Pretrained", checkpoint=_weights, prefix="backbone"),
    ),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", num_classes=None, in_channels=1024, loss=dict(type="CrossEntropyLoss")),
)
