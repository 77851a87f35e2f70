# The paper's recipe with its steerable scorer built from escnn: pip install '.[escnn]'. For C4, set order=4.
_base_ = ["swin_b_eumoths_boot.py"]

model = dict(canonicalizer=dict(scorer=dict(type="mmcanon.EscnnScorer", order=None)))
