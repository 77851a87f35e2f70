# The paper's recipe for turns and scales together (its Fig. 4): 8 angles x 8 scales.
_base_ = ["swin_b_eumoths_boot.py"]

model = dict(
    canonicalizer=dict(
        scorer=dict(type="mmcanon.RotoScaleResNet", order=8, scales=8),
        turned_copies=1,  # ours: without zoomed copies, the mask's edge alone would meet the prior
    )
)
