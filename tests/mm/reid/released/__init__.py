"""A narrow model that the first `resnet18_market1501_fast` trained, and what it then computed. Never make them anew."""

from pathlib import Path

CONFIG = "reid/resnet18_market1501_fast"
NARROW = {"model.backbone.stem_channels": 2, "model.backbone.base_channels": 2}
CHECKPOINT = Path(__file__).with_name("epoch_3.pth")
EMBEDDINGS = Path(__file__).with_name("embeddings.json")
