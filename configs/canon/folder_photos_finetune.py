# As folder_photos, but a ResNet-18 is fine-tuned on the subjects, which are upright, centred and enlarged.
_base_ = ["folder_boot.py"]

_size = 160

model = dict(
    canonicalizer=dict(_delete_=True, type="mmcanon.CanonicalizerNeck", scorer=dict(type="mmcanon.FeatureScorer")),
    classifier_size=_size,
)
custom_hooks = [dict(type="mmcanon.BootstrapHook")]

# The jitter covers what the scorer misses. Test images are larger, since the model crops the subject out of them.
train_pipeline = [
    dict(type="mmcanon.LoadImage", least_side=3 * _size),
    dict(type="mmcanon.RandomSquareResize", size=_size, zoom=(0.8, 1.25), shift=0.08, degrees=25),
    dict(type="RandomFlip", prob=0.5),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
test_pipeline = [
    dict(type="mmcanon.LoadImage", least_side=864),
    dict(type="mmcanon.SquareResize", size=288),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))

train_cfg = dict(max_epochs=20, val_interval=10)
