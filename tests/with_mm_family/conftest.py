"""These tests run under `make test-mm-family`, and are skipped without the packages that it installs."""

import importlib.util
import sys
from types import ModuleType

import pytest

from tests.with_mm_family.coco import write_coco


class _NoCompiledOps(ModuleType):
    """MMDetection and its siblings import mmcv's compiled operators, though no data pipeline calls one."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: pytest.fail(f"The compiled operator {name} was called")


if importlib.util.find_spec("mmdet") and not importlib.util.find_spec("mmcv._ext"):
    sys.modules["mmcv._ext"] = _NoCompiledOps("mmcv._ext")
    sys.modules["mmcv._ext"].__spec__ = importlib.util.spec_from_loader("mmcv._ext", None)


@pytest.fixture(scope="session")
def coco(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco")
    write_coco(real_data / "coco", folder)
    return folder
