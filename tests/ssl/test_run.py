import signal

import pytest
import timm
import torch
from torch import nn

from mmcanon.cli import main
from mmcanon.ssl._simclr import SimCLR
from mmcanon.ssl._sync_norm import TimmLayerSync
from tests.ssl.support import history, pretrain_arguments, refusal


def test_synchronised_batch_norm_keeps_timms_activations():
    model, images, sync = timm.create_model("test_efficientnet").eval(), torch.randn(2, 3, 32, 32), TimmLayerSync()
    expected = model.forward_features(images)
    model = sync.apply(model)
    assert isinstance(model.bn1, nn.SyncBatchNorm)
    assert torch.equal(model.forward_features(images), expected)
    assert torch.equal(sync.revert(model).eval().forward_features(images), expected)
