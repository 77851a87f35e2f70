# Your own images, one folder a class, without distortion: mmcanon train mobius/folder --data-root DIR
_base_ = ["resnet18_eumoths.py"]

model = dict(head=dict(num_classes=None))

_folders = dict(_delete_=True, type="mmcanon.ClassFolders", data_root="data/images")
train_dataloader = dict(dataset=dict(**_folders, split="train", pipeline=_base_.train_pipeline))
val_dataloader = dict(dataset=dict(**_folders, split="val", pipeline=_base_.test_pipeline))
test_dataloader = dict(dataset=dict(**_folders, split="test", pipeline=_base_.test_pipeline))
val_evaluator = test_evaluator = dict(topk=(1,))
