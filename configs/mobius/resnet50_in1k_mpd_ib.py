# The paper's supervised:MPD IB: the background repeats the picture's edge.
_base_ = ["resnet50_in1k_mpd.py"]

_base_.train_dataloader.dataset.pipeline[1].update(padding_mode="edge")
