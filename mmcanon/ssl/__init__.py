"""Self-supervised learning with Möbius views, on Lightly. None of it needs the MM stack."""

from ._checkpoints import load_backbone
from ._transforms import MobiusDINOTransform, MobiusSimCLRTransform, with_homography, with_mobius

__all__ = ["MobiusDINOTransform", "MobiusSimCLRTransform", "load_backbone", "with_homography", "with_mobius"]
