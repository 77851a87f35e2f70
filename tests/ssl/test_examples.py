import runpy
import sys

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from mmcanon.geometry import Warp
from tests.support import ROOT


@pytest.mark.parametrize("name", ["simclr_mobius", "dino_mobius"])
def test_the_examples_train_on_distorted_views(name, specimens, monkeypatch, capsys):
    warps, first_weights, warp_image = [], {}, Warp.warp_image

    def note_warp(warp, *arguments):
        warps.append(warp)
        return warp_image(warp, *arguments)

    def note_weights(optimizer, *_):
        for weight in optimizer.param_groups[0]["params"]:
            first_weights.setdefault(weight, weight.detach().clone())

    monkeypatch.setattr(Warp, "warp_image", note_warp)
    monkeypatch.setattr(sys, "argv", [name, str(specimens / "val"), "--epochs", "2", "--size", "32"])
    with register_optimizer_step_pre_hook(note_weights):
        runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert "epoch 2: loss" in capsys.readouterr().out
    assert any(warp.matrix is None for warp in warps), "no view was bent"
    for weight, first in first_weights.items():
        assert weight.isfinite().all()
        if weight.requires_grad and weight.ndim > 1:
            assert weight.grad.any()
            assert not torch.equal(weight, first)
    assert len(first_weights) > 50
