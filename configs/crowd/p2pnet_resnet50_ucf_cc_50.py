# The Möbius paper's ablation: three stages of ResNet-50 in place of VGG16.
_base_ = ["p2pnet_vgg16_ucf_cc_50.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="ResNet",
        depth=50,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet50.a1_in1k"),
    ),
    in_channels=(512, 1024),
)
