import sys

import pytest
from mmengine.registry import MODELS

from mmcanon.errors import InputError
from mmcanon.mm.config import load_config


def test_without_escnn_its_config_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "escnn", None)
    with pytest.raises(InputError, match=r"pip install '\.\[escnn\]'"):
        MODELS.build(load_config("canon/swin_b_eumoths_escnn_boot").model.canonicalizer)
