# DeepSportradar on two CPU cores.
_base_ = ["../_base_/fast_reid.py"]

_players = dict(type="mmcanon.DeepSportradar", data_root="data/deepsportradar")
train_dataloader = val_dataloader = test_dataloader = dict(dataset=_players)
