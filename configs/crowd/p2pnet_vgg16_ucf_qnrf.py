# The baseline on UCF-QNRF.
_base_ = ["../_base_/p2pnet.py"]

_data = dict(type="mmcanon.UCFQNRF", data_root="data/UCF-QNRF", val_fraction=0.1)
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset=dict(**_data, split="test"))
