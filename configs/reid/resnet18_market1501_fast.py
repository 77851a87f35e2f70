# Market-1501 on two CPU cores, at the 128 x 64 px of its images.
_base_ = ["../_base_/strong_reid.py"]

model = dict(head=dict(stripes=4))

_base_.train_dataloader.dataset.pipeline[2].size = (128, 64)
_base_.val_dataloader.dataset.pipeline[1].size = (128, 64)
_base_.test_dataloader.dataset.pipeline[1].size = (128, 64)

_market = dict(type="mmcanon.Market1501", data_root="data/market1501")
train_dataloader = dict(dataset=dict(**_market, renumber=True))
val_dataloader = test_dataloader = dict(dataset=_market)

train_cfg = dict(max_epochs=5, val_interval=5)
