# The canonicalization paper's pipeline (Appendix C). A data set's file adds its type and place.
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)

train_pipeline = [
    dict(type="mmcanon.LoadImage"),
    dict(type="mmcanon.SquareResize", size=224),
    dict(type="GaussianBlur", magnitude_range=(0.1, 2.0), magnitude_std="inf", prob=0.1),
    dict(type="Sharpness", magnitude=1.0, random_negative_prob=0.0, prob=0.1),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]
test_pipeline = [
    dict(type="mmcanon.LoadImage"),
    dict(type="mmcanon.SquareResize", size=224),
    dict(type="mmcanon.CircularMask"),
    dict(type="PackInputs"),
]

train_dataloader = dict(
    batch_size=32,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(split="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=32,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="test", pipeline=test_pipeline),
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="Accuracy", topk=(1, 5))
