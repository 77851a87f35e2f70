# The baseline on JHU-Crowd++, which has its own validation images.
_base_ = ["../_base_/p2pnet.py"]

_data = dict(type="mmcanon.JHUCrowd", data_root="data/jhu_crowd_v2.0")
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset=dict(**_data, split="test"))
