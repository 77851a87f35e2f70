# Baseline: Swin-B on its own.
_base_ = [
    "../_base_/models/swin_b.py",
    "../_base_/datasets/nabirds_224.py",
    "../_base_/schedules/adamw_100e.py",
    "../_base_/runtime.py",
]

model = dict(head=dict(num_classes=555))
