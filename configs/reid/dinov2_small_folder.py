# Few photos of each individual, one folder an identity: mmcanon train reid/dinov2_small_folder --data-root DIR
# DINOv2's blocks stay frozen, and only the scaling of its features is learnt.
_base_ = ["resnet18_folder.py"]

_size = 154

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmcanon.TimmBackbone",
        model_name="vit_small_patch14_dinov2",
        img_size=_size,
        frozen_stages=3,
    ),
    last_stride=2,
    channels_last=False,
)

_base_.train_dataloader.dataset.pipeline[2].size = _size
_base_.val_dataloader.dataset.pipeline[1].size = _size
_base_.test_dataloader.dataset.pipeline[1].size = _size

optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=0))
train_cfg = dict(max_epochs=3, val_interval=3)
