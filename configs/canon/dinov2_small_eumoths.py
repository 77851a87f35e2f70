# The recipe of folder_photos on EU-Moths. Fold 0 is only ever reported: the last checkpoint is the result.
_base_ = ["folder_photos.py"]

_moths = dict(type="mmcanon.EUMoths", data_root="data/eu-moths", fold=0)
train_dataloader = dict(dataset=dict(**_moths, split="train"))
val_dataloader = dict(dataset=dict(**_moths, split="test"))
test_dataloader = dict(dataset=dict(**_moths, split="test"))

_base_.custom_hooks[0].upright = "subject"
