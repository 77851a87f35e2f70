# What every crowd config shares. Validation picks the score threshold and the best checkpoint.
_base_ = ["runtime.py"]

train_dataloader = dict(sampler=dict(type="DefaultSampler", shuffle=True))
val_dataloader = dict(batch_size=1, sampler=dict(type="DefaultSampler", shuffle=False))
test_dataloader = dict(batch_size=1, sampler=dict(type="DefaultSampler", shuffle=False))
val_evaluator = dict(type="mmcanon.CrowdMetric")
test_evaluator = dict(type="mmcanon.CrowdMetric")
val_cfg = dict()
test_cfg = dict()

default_hooks = dict(checkpoint=dict(save_best="crowd/mae", rule="less"))
visualizer = dict(type="mmcanon.CrowdVisualizer")
# Each process has its own batch-norm statistics, and validation must see those that are saved.
custom_hooks = [dict(type="mmcanon.ThresholdHook"), dict(type="SyncBuffersHook")]
