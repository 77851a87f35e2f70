"""Any trained model behind a canonicalizer."""

from ._canonicalized import Canonicalized

__all__ = ["Canonicalized"]
