# Your own images, one folder a class: mmcanon train canon/folder_boot --data-root DIR
_base_ = ["../_base_/fast_boot.py"]

_folders = dict(type="mmcanon.ClassFolders", data_root="data/images")
train_dataloader = dict(dataset=dict(**_folders, split="train"))
val_dataloader = dict(dataset=dict(**_folders, split="val"))
test_dataloader = dict(dataset=dict(**_folders, split="test"))

train_cfg = dict(val_interval=2)
