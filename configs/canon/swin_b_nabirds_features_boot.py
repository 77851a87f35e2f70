# The paper's classifier and schedule, behind a scorer on frozen DINOv2 features that also centres the bird.
_base_ = ["swin_b_nabirds_vanilla.py"]

model = dict(
    type="mmcanon.CanonClassifier",
    canonicalizer=dict(type="mmcanon.CanonicalizerNeck", scorer=dict(type="mmcanon.FeatureScorer", memory_mb=2000)),
    classifier_size=224,
)
custom_hooks = [dict(type="mmcanon.BootstrapHook", upright="photo")]

# The jitter covers what the scorer misses. Test images are larger, since the model crops the bird out of them.
_base_.train_dataloader.dataset.pipeline[1] = dict(
    type="mmcanon.RandomSquareResize", size=224, zoom=(0.8, 1.25), shift=0.08, degrees=25
)
_base_.val_dataloader.dataset.pipeline[1].size = 448
_base_.test_dataloader.dataset.pipeline[1].size = 448
