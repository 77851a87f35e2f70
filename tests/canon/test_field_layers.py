"""The layers that are tuned for a CPU, against their plain definitions."""

from functools import partial

import pytest
import torch
from torch.nn import functional as F

from mmcanon.canon import GroupResNet, SteerableResNet
from mmcanon.canon.scorers.paper._fourier_fields import FieldNorm, FourierReLU
from mmcanon.canon.scorers.paper._group import _GroupConv
from mmcanon.canon.scorers.paper._harmonics import fourier_basis
from mmcanon.canon.scorers.paper._steerable import _SteerableConv
from mmcanon.mm.models import InvariantResNet
from tests.support import specimen_batch

CONVS = {f"c{order}": partial(_GroupConv, order=order) for order in (1, 2, 3, 4, 8)} | {"so2": _SteerableConv}


def assert_same_to_second_order(layer, plain, features):
    inputs, results = [features.requires_grad_(), *layer.parameters()], []
    for function in (layer, plain):
        values = function(features)
        first = torch.autograd.grad(values.sin().sum(), inputs, create_graph=True)
        results.append([values, *first, *torch.autograd.grad(first[0].square().sum(), inputs)])
    for ours, expected in zip(*results, strict=True):
        assert (ours - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("name", CONVS)
def test_a_factored_convolution_equals_the_dense_one(name, size):
    conv = CONVS[name](32, 3, size)
    features = torch.randn(7, conv.kernel().shape[1], 15, 17)  # two pieces, the second shorter
    assert "Convolve" in type(conv(features).grad_fn.next_functions[0][0]).__name__
    assert_same_to_second_order(conv, lambda x: F.conv2d(x, conv.kernel(), padding=size // 2), features)


def around_the_circle(features):
    return torch.einsum("ap,npfyx->nfayx", fourier_basis(16), features.unflatten(1, (5, -1)))


def as_coefficients(values):
    return torch.einsum("ap,nfayx->npfyx", fourier_basis(16) / 16, values).flatten(1, 2)


def test_the_fourier_relu_is_a_relu_around_the_circle():
    features = torch.randint(-9, 9, (9, 15, 17, 19)) + 0.37  # no sample is near the kink
    assert_same_to_second_order(FourierReLU(), lambda x: as_coefficients(around_the_circle(x).relu()), features)


def test_the_field_norm_is_a_batch_norm_around_the_circle():
    norm = FieldNorm(3)
    for parameter in norm.parameters():
        parameter.data.normal_()

    def plain(features):
        return as_coefficients(F.batch_norm(around_the_circle(features), None, None, norm.weight, norm.bias, True))

    features = 2 * torch.randn(4, 15, 5, 7) + 1
    torch.testing.assert_close(norm(features), plain(features))
    assert_same_to_second_order(norm, plain, features)


@pytest.mark.parametrize("scorer", [GroupResNet, SteerableResNet])
def test_the_plain_path_of_gpus_and_exporters_scores_the_same(scorer):
    scorer, images = scorer(width=4, input_size=33), specimen_batch([20, 130])
    torch.testing.assert_close(scorer(images), scorer.double()(images).float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("scorer", [GroupResNet, SteerableResNet])
def test_views_that_mixed_precision_has_rounded_are_scored(scorer):
    scorer, views = scorer(width=4, input_size=33), torch.rand(2, 3, 33, 33).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        found = scorer.score(views)
    torch.testing.assert_close(found, scorer.score(views.float()), atol=0, rtol=0)


@pytest.mark.parametrize("network", [GroupResNet, SteerableResNet, InvariantResNet])
def test_mixed_precision_on_a_cpu_keeps_the_tuned_float32_layers(network):
    network, images = network(width=4, input_size=33), specimen_batch([20, 130])
    expected = network(images)
    with torch.autocast("cpu", torch.bfloat16):
        found = network(images)
        found[0].sum().backward()  # some training loops do this inside the block
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
