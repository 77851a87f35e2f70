# "Ours" in the comparison of methods: the fast recipe, changed to give one answer however the picture is turned.
_base_ = ["resnet18_eumoths_fast.py"]

# The pipeline gives 128 px. Double both sizes for more accuracy.
model = dict(classifier_size=64, canonicalizer=dict(passes=2, mirror=True))
_base_.custom_hooks[0].update(match_first=True, interval=4, schedule=[dict(from_epoch=5, interval=1)])

train_cfg = dict(max_epochs=8)
