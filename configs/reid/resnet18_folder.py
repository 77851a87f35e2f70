# People, animals or players, one folder an identity: mmcanon train reid/resnet18_folder --data-root DIR
_base_ = ["../_base_/strong_reid.py"]

_base_.train_dataloader.dataset.pipeline[2].size = 128
_base_.val_dataloader.dataset.pipeline[1].size = 128
_base_.test_dataloader.dataset.pipeline[1].size = 128
_base_.train_dataloader.dataset.pipeline[0].least_side = 384
_base_.val_dataloader.dataset.pipeline[0].least_side = 384
_base_.test_dataloader.dataset.pipeline[0].least_side = 384

_folders = dict(type="mmcanon.IdentityFolders", data_root="data/identities")
train_dataloader = test_dataloader = dict(dataset=_folders)
val_dataloader = dict(dataset=dict(**_folders, split="val"))

train_cfg = dict(max_epochs=10, val_interval=10)
