# ShanghaiTech B on two CPU cores. A fifth of the training images choose the checkpoint and the threshold.
_base_ = ["../_base_/fast_crowd.py"]

_data = dict(type="mmcanon.ShanghaiTech", data_root="data/ShanghaiTech", part="B", val_fraction=0.2)
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset=dict(**_data, split="test"))
