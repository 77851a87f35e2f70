# The baseline on NWPU-Crowd. Its test labels are not published, so its validation images are the test set here.
_base_ = ["../_base_/p2pnet.py"]

_data = dict(type="mmcanon.NWPUCrowd", data_root="data/NWPU-Crowd", val_fraction=0.1)
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset={**_data, "split": "val", "val_fraction": 0})
