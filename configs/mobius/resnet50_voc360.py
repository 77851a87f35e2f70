# Multi-label transfer to fisheye pictures. The paper gives the epochs and the batch size; the optimiser is our choice.
# As it stands this is the baseline. To transfer your own ImageNet run, or to use a fifth of the labels:
#   --cfg-options model.backbone.init_cfg.checkpoint=epoch_90.pth model.backbone.init_cfg.prefix=backbone
#   --cfg-options train_dataloader.dataset.label_fraction=0.2
_base_ = ["resnet50_in1k.py"]

model = dict(
    backbone=dict(init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet50")),
    head=dict(_delete_=True, type="MultiLabelLinearClsHead", num_classes=20, in_channels=2048),
)

# A crop could cut off an object that the labels name, so the whole picture is kept.
_whole = [dict(type="mmcanon.LoadImage"), dict(type="Resize", scale=(224, 224), backend="pillow")]
train_pipeline = [*_whole, dict(type="RandomFlip", prob=0.5), dict(type="PackInputs")]
test_pipeline = [*_whole, dict(type="PackInputs")]
_voc = dict(type="mmcanon.VOC360", data_root="data/voc360")
train_dataloader = dict(batch_size=16, dataset=dict(**_voc, pipeline=train_pipeline, label_fraction=1.0))
val_dataloader = dict(batch_size=16, dataset=dict(**_voc, pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = test_evaluator = [
    dict(type="mmcanon.ExactMatch"),
    dict(type="MultiLabelMetric", thr=0.5, average="micro", items=("precision", "recall")),
]

optim_wrapper = dict(optimizer=dict(lr=1e-3))
auto_scale_lr = dict(base_batch_size=16)
train_cfg = dict(max_epochs=100)
