"""P2PNet and its parts."""

from ._p2pnet import P2PNet
from ._preprocessor import CrowdDataPreprocessor
from ._vgg import UnpooledVGG

__all__ = ["CrowdDataPreprocessor", "P2PNet", "UnpooledVGG"]
