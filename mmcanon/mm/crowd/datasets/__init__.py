"""Images with a point on each head."""

from ._published import UCFCC50, UCFQNRF, JHUCrowd, NWPUCrowd, ShanghaiTech

__all__ = ["UCFCC50", "UCFQNRF", "JHUCrowd", "NWPUCrowd", "ShanghaiTech"]
