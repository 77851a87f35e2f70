# CLIP-ReIdent, less the backbone and the data set. The last checkpoint is the result: validation is on the test set.
_base_ = ["runtime.py"]

model = dict(type="mmcanon.ClipReIdent", label_smoothing=0.1)
tta_model = dict(type="mmcanon.AverageEmbeddingTTA")
data_preprocessor = dict(mean=[122.771, 116.746, 104.094], std=[68.5, 66.632, 70.323], to_rgb=True, flip_prob=0.5)
# Each process has batch norm statistics of its own, but queries and gallery must be embedded by one model.
custom_hooks = [dict(type="SyncBuffersHook"), dict(type="mmcanon.ThresholdHook")]

_pipeline = [
    dict(type="mmcanon.LoadImage"),
    dict(type="mmcanon.Letterbox", size=224),
    dict(type="PackInputs", algorithm_keys=("camera", "is_query", "gt_keypoints", "flip_indices")),
]
train_dataloader = dict(
    batch_size=32,  # 16 pairs
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="mmcanon.PairBatchSampler"),
    dataset=dict(split="train", pipeline=_pipeline),
)
val_dataloader = dict(
    batch_size=64,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="test", pipeline=_pipeline),
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="mmcanon.RankingMetric")

optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=4e-5, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys={"logit_scale": dict(decay_mult=0)}),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=1, convert_to_iter_based=True),
    # From the warm-up's last step. With begin=1, MMEngine would refuse a run of one epoch.
    dict(type="PolyLR", power=2, eta_min=1e-5, begin=0.999, convert_to_iter_based=True),
]
auto_scale_lr = dict(base_batch_size=32)

train_cfg = dict(by_epoch=True, max_epochs=8, val_interval=8)
val_cfg = dict()
test_cfg = dict()
