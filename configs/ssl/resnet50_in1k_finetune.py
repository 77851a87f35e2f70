# The paper's ssl:MPD: torchvision's recipe with MPD, from the SimCLR backbone that `mmcanon export backbone` wrote.
# For another file: --cfg-options model.backbone.init_cfg.checkpoint=backbone.pth
_base_ = ["../mobius/resnet50_in1k_mpd.py"]

model = dict(
    backbone=dict(init_cfg=dict(type="Pretrained", checkpoint="work_dirs/simclr/backbone.pth", prefix="backbone"))
)
custom_hooks = [dict(type="mmcanon.BackboneCheckHook")]

_base_.train_dataloader.dataset.pipeline[1].update(prob=0.8)
