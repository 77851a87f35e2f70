# The same on your own class folders, on one device. The classes are counted.
_base_ = ["resnet50_in1k_finetune.py"]

model = dict(head=dict(num_classes=None, topk=(1,)))

_folders = dict(type="mmcanon.ClassFolders", data_root="data/images")
train_dataloader = dict(dataset=_folders)
val_dataloader = dict(dataset=_folders)
test_dataloader = dict(dataset=dict(**_folders, split="test"))
val_evaluator = test_evaluator = dict(topk=(1,))

optim_wrapper = dict(optimizer=dict(lr=0.0125))
auto_scale_lr = dict(base_batch_size=32)
