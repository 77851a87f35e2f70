"""Our plain-torch layers, held against escnn's. Its channels run (field, component), and ours the other way."""

import pytest
import torch

from mmcanon.canon import EscnnScorer, GroupResNet
from mmcanon.canon.scorers.paper._fourier_fields import FieldNorm, FourierReLU
from mmcanon.canon.scorers.paper._group import _GroupConv
from mmcanon.canon.scorers.paper._steerable import _SteerableConv
from tests.support import specimen_batch

gspaces = pytest.importorskip("escnn.gspaces")
enn = pytest.importorskip("escnn.nn")


def swapped(features, outer):
    return features.unflatten(1, (outer, -1)).transpose(1, 2).flatten(1, 2)


def so2_fields(count):
    space = gspaces.rot2dOnR2(-1)
    return space.type(*[space.fibergroup.spectral_regular_representation(*space.fibergroup.bl_irreps(2))] * count)


def share_outside(rows, span):
    """How much of `rows` no sum of the rows of `span` gives."""
    rows, span = rows.flatten(1).double(), span.flatten(1).double()
    return (rows - rows @ torch.linalg.pinv(span, rtol=1e-5) @ span).norm() / rows.norm()


@pytest.mark.parametrize(("size", "lifts"), [(1, False), (3, False), (7, False), (7, True)])
@pytest.mark.parametrize("order", [3, 8, None])
def test_our_kernels_span_what_escnns_do_on_every_ring_of_pixels(order, size, lifts):
    """Radial profiles are a free choice, so the constraint is one on each ring. Rings of 8 pixels tell any turn."""
    space = gspaces.rot2dOnR2(order or -1)
    fields = space.type(space.regular_repr) if order else so2_fields(1)
    ours = (_GroupConv(1, 1, size, order, lifts) if order else _SteerableConv(1, 1, size, 0 if lifts else 2))._basis
    steps = torch.arange(size) - size // 2
    squared = steps**2 + steps[:, None] ** 2
    for ring in squared.unique().tolist()[:5]:
        before = space.type(space.trivial_repr) if lifts else fields
        options = {"rings": [ring**0.5], "sigma": 0.6, "frequencies_cutoff": lambda radius: 2 if radius else 0}
        basis = enn.R2Conv(before, fields, size, **options, initialize=False).basisexpansion
        theirs = torch.stack([basis(weights) for weights in torch.eye(basis.dimension())])
        on_ring = ours[..., squared == ring], theirs[..., squared.flatten() == ring]
        assert share_outside(*on_ring) < 1e-4
        assert share_outside(*reversed(on_ring)) < 1e-4


def test_a_c4_network_with_escnns_filters_gives_its_scores_and_gradients():
    """At width 4 the last stage takes the factored path."""
    theirs, ours = EscnnScorer(order=4, width=4, input_size=33), GroupResNet(order=4, width=4, input_size=33)
    sources = [module for module in theirs.modules() if isinstance(module, enn.R2Conv)]
    targets = [module for module in ours.modules() if isinstance(module, _GroupConv)]
    for source, target in zip(sources, targets, strict=True):
        unturned = source.expand_parameters()[0][::4]
        target.weight.data = unturned.detach().reshape(target.weight.shape)
    images, results = specimen_batch([20, 130, 250]).requires_grad_(), []
    for scorer in (ours, theirs):
        logits = scorer(images)
        results.append([logits, *torch.autograd.grad(logits[:, 0].sum(), images), scorer.eval()(images)])
    for mine, expected in zip(*results, strict=True):
        assert (mine - expected).norm() < 1e-3 * expected.norm()


def test_the_fourier_relu_is_escnns():
    fields, features = so2_fields(3), torch.randn(2, 15, 4, 4)
    theirs = enn.FourierPointwise(fields.gspace, 3, fields.fibergroup.bl_irreps(2), N=16)
    torch.testing.assert_close(FourierReLU()(swapped(features, 3)), swapped(theirs(fields(features)).tensor, 3))


def test_the_field_norm_is_escnns_up_to_a_constant_gain():
    """Ours brings the function around the circle to unit variance, and escnn each of its five coefficients."""
    fields, drawn = so2_fields(3), 2 * torch.randn(8, 15, 16, 16) + 1
    features = torch.cat([fields.transform_fibers(drawn, turn) for turn in fields.fibergroup.grid(N=4)])
    expected = swapped(enn.IIDBatchNorm2d(fields)(fields(features)).tensor, 3)
    torch.testing.assert_close(FieldNorm(3)(swapped(features, 3)) * 5**0.5, expected, atol=1e-3, rtol=0)
