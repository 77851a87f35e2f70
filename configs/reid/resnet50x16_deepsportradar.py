# OpenAI's ResNet50x16 at its own 384 px, with its output projection. Needs the `clip` extra.
_base_ = ["vit_l14_deepsportradar.py"]

model = dict(backbone=dict(model_name="RN50x16-quickgelu", projection=True))

_base_.train_dataloader.dataset.pipeline[1].size = 384
_base_.val_dataloader.dataset.pipeline[1].size = 384
_base_.test_dataloader.dataset.pipeline[1].size = 384

optim_wrapper = dict(optimizer=dict(lr=4e-4))
