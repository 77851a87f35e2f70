_base_ = ["paper_224.py"]

data_root = "data/nabirds"
train_dataloader = dict(dataset=dict(type="mmcanon.NABirds", data_root=data_root))
val_dataloader = dict(dataset=dict(type="mmcanon.NABirds", data_root=data_root))
test_dataloader = dict(dataset=dict(type="mmcanon.NABirds", data_root=data_root))
