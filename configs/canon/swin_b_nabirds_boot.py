# The paper's recipe: ImageNet-1k Swin-B, a steerable canonicalizer, and 1% re-aligned every 5 epochs.
# On a few hundred photos this scorer finds few poses: use swin_b_nabirds_features_boot.py there.
_base_ = ["swin_b_nabirds_prior.py"]

# A weight of 100 gains nothing on birds, and follows turns worse on moths: see docs/results.md.
model = dict(canonicalizer=dict(prior_weight=1.0))
custom_hooks = [dict(type="mmcanon.BootstrapHook", interval=5, fraction=0.01)]
