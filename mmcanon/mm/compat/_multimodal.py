"""With transformers 5 and pycocotools installed, MMPretrain 1.2.0 and 1.3.6 cannot import any of their models.

Their multimodal models need a function that transformers has dropped. Only those are switched off.
"""

import importlib
import sys
from importlib.abc import MetaPathFinder
from typing import Any


class _MultimodalGuard(MetaPathFinder):
    """It finds nothing. It only acts just before that import, so that other programs never load either package."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> None:
        if fullname == "mmpretrain.models.multimodal":
            switches: Any = importlib.import_module("mmpretrain.utils.dependency")
            switches.WITH_MULTIMODAL = switches.WITH_MULTIMODAL and _transformers_fits()


def guard_multimodal_import() -> None:
    if _MultimodalGuard not in map(type, sys.meta_path):
        sys.meta_path.insert(0, _MultimodalGuard())


def _transformers_fits() -> bool:
    home = "modeling_utils" if sys.modules["mmpretrain"].__version__.startswith("1.2.") else "pytorch_utils"
    return hasattr(importlib.import_module(f"transformers.{home}"), "find_pruneable_heads_and_indices")
