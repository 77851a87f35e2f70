# The canonicalized model of `mmcanon demo`.
_base_ = ["tiny_specimens_vanilla.py"]

model = dict(
    type="mmcanon.CanonClassifier",
    canonicalizer=dict(
        type="mmcanon.CanonicalizerNeck",
        scorer=dict(type="mmcanon.PolarScorer", width=8),
        prior=dict(concentration=100, outlier_share=0.2),
        turned_copies=1,
    ),
)
custom_hooks = [dict(type="mmcanon.BootstrapHook", interval=1, fraction=0.08, rank_by="prior")]
