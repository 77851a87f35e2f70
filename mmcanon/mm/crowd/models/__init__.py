"""P2PNet and its parts."""

from ._p2pnet import CrowdDataPreprocessor, P2PNet, UnpooledVGG
