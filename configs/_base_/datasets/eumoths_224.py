_base_ = ["paper_224.py"]

data_root = "data/eu-moths"
train_dataloader = dict(dataset=dict(type="mmcanon.EUMoths", data_root=data_root))
val_dataloader = dict(dataset=dict(type="mmcanon.EUMoths", data_root=data_root))
test_dataloader = dict(dataset=dict(type="mmcanon.EUMoths", data_root=data_root))
