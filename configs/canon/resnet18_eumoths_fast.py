# EU-Moths on two CPU cores. Fold 0 is only ever reported: the last checkpoint is the result.
_base_ = ["../_base_/fast_boot.py"]

model = dict(head=dict(num_classes=200))

_moths = dict(type="mmcanon.EUMoths", data_root="data/eu-moths", fold=0)
train_dataloader = dict(dataset=dict(**_moths, split="train"))
val_dataloader = dict(dataset=dict(**_moths, split="test"))
test_dataloader = val_dataloader
