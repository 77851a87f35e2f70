"""What keeps the MM stack from importing on Python 3.14, or beside transformers 5."""

import importlib
import importlib.util
import pkgutil
import sys
from importlib.abc import MetaPathFinder
from typing import Any


class _MultimodalGuard(MetaPathFinder):
    """With transformers 5 and pycocotools installed, MMPretrain 1.2.0 and 1.3.6 cannot import any of their models.

    Their multimodal models need a function that transformers has dropped, so those are switched off. This finds
    nothing. It only acts just before that import, so that other programs never load either package.
    """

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


def restore_find_loader() -> None:
    """MMEngine 0.10.7 and every MMCV up to 2.3.6 call `pkgutil.find_loader`, which Python 3.14 has removed."""
    vars(pkgutil).setdefault("find_loader", _find_loader)


def _find_loader(name: str) -> Any:
    spec = importlib.util.find_spec(name)
    return None if spec is None else spec.loader
