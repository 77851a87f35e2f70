"""MMEngine 0.10.7 and every MMCV up to 2.3.6 call `pkgutil.find_loader`, which Python 3.14 has removed."""

import importlib.util
import pkgutil
from typing import Any


def restore_find_loader() -> None:
    vars(pkgutil).setdefault("find_loader", _find_loader)


def _find_loader(name: str) -> Any:
    spec = importlib.util.find_spec(name)
    return None if spec is None else spec.loader
