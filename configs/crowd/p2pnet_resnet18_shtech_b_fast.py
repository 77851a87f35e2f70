# ShanghaiTech B on two CPU cores. A fifth of the training images choose the threshold.
_base_ = ["../_base_/fast_crowd.py"]

_data = dict(type="mmcanon.ShanghaiTech", data_root="data/ShanghaiTech", part="B", val_fraction=0.2)
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset=dict(**_data, split="test"))

# At full size, since distant heads are only a few pixels wide. Distances in the network's pixels double.
for _loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    _loader.dataset.pipeline[1].update(factor=1)
del _loader
_base_.train_pipeline[1].update(factor=1)
_base_.test_pipeline[1].update(factor=1)
model = dict(point_weight=3e-4, heatmap_spread=6)

train_cfg = dict(max_epochs=60, val_interval=60)
