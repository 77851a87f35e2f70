# Baseline: a steerable canonicalizer trained by its prior, without re-alignment (the paper's CanPrior).
_base_ = ["swin_b_eumoths_vanilla.py"]

model = dict(
    type="mmcanon.CanonClassifier",
    canonicalizer=dict(type="mmcanon.CanonicalizerNeck", scorer=dict(type="mmcanon.SteerableResNet"), prior_weight=1.0),
)
