# The paper's recipe: ImageNet-1k Swin-B, a steerable canonicalizer, and 1% re-aligned every 5 epochs.
_base_ = ["swin_b_eumoths_prior.py"]

custom_hooks = [dict(type="mmcanon.BootstrapHook", interval=5, fraction=0.01)]
