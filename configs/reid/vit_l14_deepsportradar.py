# OpenAI's ViT-L/14 at 224 px, without its output projection. Needs the `clip` extra.
_base_ = ["../_base_/reid.py"]

model = dict(
    backbone=dict(type="mmcanon.OpenClipTower", model_name="ViT-L-14-quickgelu", pretrained="openai", projection=False)
)

_players = dict(type="mmcanon.DeepSportradar", data_root="data/deepsportradar")
train_dataloader = dict(dataset=dict(**_players, max_frames=20))
val_dataloader = test_dataloader = dict(dataset=_players)
