"""One photo with its pose undone, in its original's format and with all that the original holds.

Encoders supply only pixels. The rest is the original's own bytes, with the few values mended that a turn makes untrue.
"""

from ._formats import aligned_copy

__all__ = ["aligned_copy"]
