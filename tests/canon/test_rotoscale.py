import copy
import math
import pickle

import pytest
import torch

from mmcanon.canon import Canonicalizer, RotoScaleResNet
from mmcanon.canon.scorers.paper._rotoscale import _GaussianConv
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from tests.support import arc, specimen_batch


def blobs(degrees=0, scale=1.0):
    """A smooth (1, 3, 65, 65) picture, worked out in its pose and not resampled."""
    random = torch.Generator().manual_seed(0)
    centres = torch.view_as_complex(0.9 * torch.rand(12, 2, generator=random) - 0.45)
    widths, colours = 0.06 + 0.1 * torch.rand(12, generator=random), torch.randn(12, 3, generator=random)
    steps = torch.linspace(-1, 1, 65)
    z = torch.complex(steps, -steps[:, None]) / scale * complex(math.e ** (-1j * math.radians(degrees)))
    return ((-0.5 * ((z[..., None] - centres).abs() / widths).square()).exp() @ colours).permute(2, 0, 1)[None]


def error(found, expected):
    return float((found - expected).norm() / (expected - expected.mean()).norm())


@pytest.mark.parametrize("derivatives", [1, 2, 3])
def test_a_filter_answers_a_turn_or_zoom_in_the_next_stream(derivatives):
    conv = _GaussianConv(3, 8, 65, [4 * 1.25**step for step in range(4)], order=8, derivatives=derivatives)
    images = torch.cat([blobs(), blobs(degrees=45), blobs(scale=1.25)])
    with torch.no_grad():
        plain, turned, zoomed = conv(images.permute(2, 3, 0, 1)[None, None])[:, :, 32, 32].unbind(2)
    assert error(turned, plain.roll(1, dims=0)) < 0.05 < 0.1 < error(turned, plain)
    assert error(zoomed[:, 1:], plain[:, :-1]) < 0.05 < 0.1 < error(zoomed, plain)


def test_the_scores_shift_with_a_turn_and_with_a_zoom():
    scorer = RotoScaleResNet(width=4)
    assert scorer.scales == pytest.approx([1.12**step for step in range(-4, 4)])
    with torch.no_grad():
        plain, quarter, eighth, smaller = scorer(torch.cat([blobs(), blobs(90), blobs(45), blobs(scale=1.12**-2)]))
    assert plain.shape == (8, 8)
    assert error(quarter, plain.roll(2, dims=1)) < 1e-3
    # Seventeen random layers magnify the grid's small errors, which quarter turns alone escape.
    by_turn = sorted((error(eighth, plain.roll(shift, dims=1)), shift) for shift in range(8))
    by_zoom = sorted((error(smaller[:4], plain[shift : shift + 4]), shift) for shift in range(5))
    assert (by_turn[0][1], by_zoom[0][1]) == (1, 2)
    assert max(by_turn[0][0], by_zoom[0][0]) < 0.2


def test_trained_on_upright_specimens_alone_it_finds_turns_and_zooms():
    """It never sees a posed copy, so only its build can carry the answer over."""
    canonicalizer = Canonicalizer(RotoScaleResNet(order=4, scales=3, scale_ratio=1.25, width=4, input_size=49))
    optimizer = torch.optim.Adam(canonicalizer.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)

    def specimens(known, seed):
        upright = specimen_batch([0] * len(known), seed)
        return (known @ Pose(0, 0.85)).warp_batch(upright - upright[..., :8, :8].mean(dim=(2, 3), keepdim=True))

    upright = specimens(Pose(torch.zeros(40)), seed=0)
    for step in range(40):
        optimizer.zero_grad()
        canonicalizer.estimate(upright[step % 10 :: 10]).prior_loss.mean().backward()
        optimizer.step()
        schedule.step()
    known = Pose.from_degrees(torch.arange(24) * 90, 1.25 ** (torch.arange(24) % 3 - 1))
    with torch.no_grad():
        found = canonicalizer.eval().estimate(specimens(known, seed=1)).pose
    assert (arc(found, known) < 1).float().mean() > 0.8
    small, usual, large = found.scale.view(-1, 3).mean(dim=0)
    assert 1.03 * small < usual < large / 1.03


def test_copies_score_the_same_and_mixed_precision_gives_finite_gradients():
    scorer, images = RotoScaleResNet(4, 2, width=2, input_size=33), specimen_batch([40, 200])
    for twin in (copy.deepcopy(scorer), pickle.loads(pickle.dumps(scorer))):
        assert torch.equal(twin(images), scorer(images))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = Canonicalizer(scorer).estimate(images).prior_loss.sum()
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in scorer.parameters())


def test_with_one_scale_it_scores_turns_alone():
    assert RotoScaleResNet(scales=1, width=1, input_size=33)(specimen_batch([40])).shape == (1, 8)


@pytest.mark.parametrize("option", [{"input_size": 64}, {"derivatives": 4}, {"sigma": 0}, {"scales": 0}, {"order": 0}])
def test_bad_arguments_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        RotoScaleResNet(**option)
