# The baseline on the first of five folds of UCF_CC_50. For another, set fold in all three datasets.
_base_ = ["../_base_/p2pnet.py"]

_data = dict(type="mmcanon.UCFCC50", data_root="data/UCF_CC_50", fold=0, val_fraction=0.1)
train_dataloader = dict(dataset=dict(**_data, split="train"))
val_dataloader = dict(dataset=dict(**_data, split="val"))
test_dataloader = dict(dataset=dict(**_data, split="test"))
