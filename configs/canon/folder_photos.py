# Ordinary photos, one folder a class: mmcanon train canon/folder_photos --data-root DIR
# One frozen DINOv2 finds each subject's pose, and then describes it upright for a linear head.
_base_ = ["folder_boot.py"]

_size = 224

model = dict(
    canonicalizer=dict(
        _delete_=True,
        type="mmcanon.CanonicalizerNeck",
        scorer=dict(type="mmcanon.FeatureScorer", looks=4, margin=1.25),  # a tighter disc cuts off beaks and tails
    ),
    backbone=dict(_delete_=True, type="mmcanon.ScorerBackbone"),
    neck=None,
    head=dict(in_channels=None, loss=dict(label_smooth_val=0.02)),
    classifier_size=_size,
    channels_last=False,
)
custom_hooks = [dict(type="mmcanon.BootstrapHook"), dict(type="mmcanon.FeatureCacheHook", views=3)]

# The jitter covers what the scorer misses. Test images are larger, since the model crops the subject out of them.
train_pipeline = [
    dict(type="mmcanon.LoadImage", least_side=3 * _size),
    dict(type="mmcanon.RandomSquareResize", size=_size, zoom=(0.8, 1.25), shift=0.08, degrees=25),
    dict(type="RandomFlip", prob=0.5),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
test_pipeline = [
    dict(type="mmcanon.LoadImage", least_side=1152),
    dict(type="mmcanon.SquareResize", size=384),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=16, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=16, dataset=dict(pipeline=test_pipeline))

optim_wrapper = dict(paramwise_cfg=dict(_delete_=True, custom_keys={"head": dict(lr_mult=2)}))
train_cfg = dict(max_epochs=20, val_interval=20)
default_hooks = dict(checkpoint=dict(interval=10))
