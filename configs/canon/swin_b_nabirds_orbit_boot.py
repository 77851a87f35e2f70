# For birds in clutter: a pretrained ResNet-18 scores turned copies, and learns from the prior alone.
_base_ = ["swin_b_nabirds_boot.py"]

model = dict(
    canonicalizer=dict(
        scorer=dict(type="mmcanon.OrbitScorer", backbone="resnet18.a1_in1k", stage=-2, input_size=128),
        prior=dict(concentration=50, outlier_share=0.05),
        turned_copies=1,
        end_to_end=False,
    )
)
custom_hooks = [dict(type="mmcanon.BootstrapHook", interval=5, fraction=0.01, rank_by="prior", min_confidence=0.7)]
