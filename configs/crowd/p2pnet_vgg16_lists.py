# The baseline on data that was prepared for P2PNet's own code, with train.list and test.list.
_base_ = ["../_base_/p2pnet.py"]

_data = dict(type="mmcanon.P2PNetLists", data_root="data/crowd", val_fraction=0.1)
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset=dict(**_data, split="test"))
