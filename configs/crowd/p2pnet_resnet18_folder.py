# Your own images and points: mmcanon train crowd/p2pnet_resnet18_folder --data-root DIR
_base_ = ["../_base_/fast_crowd.py"]

_data = dict(type="mmcanon.PointFolder", data_root="data/crowd")
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset=dict(**_data, split="test"))
