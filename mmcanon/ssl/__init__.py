"""Self-supervised learning with Möbius views, on Lightly. None of it needs the MM stack.

The method is that of Chhipa et al., "Möbius Transform for Mitigating Perspective Distortions in Representation
Learning".
"""

from ._backbones import checkpoint_file, epochs_done, load_backbone, read_pretrained, timm_options
from ._settings import Pretraining
from ._transforms import MobiusDINOTransform, MobiusSimCLRTransform, with_homography, with_mobius

__all__ = ["MobiusDINOTransform", "MobiusSimCLRTransform", "load_backbone", "with_homography", "with_mobius"]
