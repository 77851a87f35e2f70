import math
import runpy
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("name", ["simclr_mobius", "dino_mobius"])
def test_the_examples_train(name, specimens, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, str(specimens / "val"), "--epochs", "2", "--size", "32"])
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    loss = float(capsys.readouterr().out.partition("epoch 2: loss ")[2])
    assert 0 < loss < math.inf
