# The recipe of folder_photos on NABirds, with its published split.
_base_ = ["folder_photos.py"]

_birds = dict(type="mmcanon.NABirds", data_root="data/nabirds")
train_dataloader = dict(num_workers=4, dataset=dict(**_birds, split="train"))
val_dataloader = dict(num_workers=4, dataset=dict(**_birds, split="test"))
test_dataloader = dict(num_workers=4, dataset=dict(**_birds, split="test"))
val_evaluator = test_evaluator = dict(topk=(1, 5))

_base_.custom_hooks[0].upright = "photo"
