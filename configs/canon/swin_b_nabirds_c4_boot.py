# The paper's recipe with quarter turns only.
_base_ = ["swin_b_nabirds_boot.py"]

model = dict(canonicalizer=dict(scorer=dict(type="mmcanon.GroupResNet", order=4)))
