# The paper's recipe with a narrower steerable scorer that learns faster, and cannot learn the photos by heart.
_base_ = ["swin_b_nabirds_boot.py"]

model = dict(canonicalizer=dict(scorer=dict(width=8, input_size=49, augment=True), end_to_end=False))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"canonicalizer": dict(lr_mult=100)}))
