from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import RandomResizedCrop

from mmcanon.errors import InputError
from mmcanon.geometry import CropDistribution, Mobius, MobiusDistribution


def test_the_four_views_are_equally_likely_and_the_magnitude_is_uniform():
    uniform = np.random.default_rng(0).random
    drawn = [MobiusDistribution().draw(uniform) for _ in range(3000)]
    c = np.array([mobius.c for mobius in drawn if mobius])
    assert len(c) / len(drawn) == pytest.approx(0.6, abs=0.03)
    counts = Counter(np.round(c / abs(c)))
    assert set(counts) == {1, -1, 1j, -1j}
    assert stats.chisquare(list(counts.values())).pvalue > 0.01
    assert stats.kstest(abs(c), stats.uniform(0.2, 0.1).cdf).pvalue > 0.01


def test_a_batch_of_draws_equals_the_same_draws_one_by_one():
    views = MobiusDistribution(d=0.75, views=Mobius.VIEWS + Mobius.DIAGONAL_VIEWS)
    uniform = np.random.default_rng(0).random
    singly = [views.draw(uniform) or Mobius() for _ in range(40)]
    together = views.draw_coefficients(40, np.random.default_rng(0).random)
    np.testing.assert_allclose(np.transpose(together), [(mobius.c, mobius.d) for mobius in singly])


def test_probability_zero_leaves_the_generator_alone():
    generator = np.random.default_rng(0)
    assert MobiusDistribution(prob=0).draw(generator.random) is None
    assert generator.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize("size", [(375, 500), (10, 300)])
def test_crops_are_distributed_as_torchvisions(size):
    crops, uniform = CropDistribution(8), np.random.default_rng(0).random
    edges = np.array([crops.draw(size, uniform).inverse().warp_points([[-0.5, -0.5], [7.5, 7.5]]) for _ in range(500)])
    ours = np.hstack([edges[:, 0, ::-1] + 0.5, (edges[:, 1] - edges[:, 0])[:, ::-1]]).round()
    theirs = [RandomResizedCrop.get_params(torch.empty(size), crops.area, crops.aspect) for _ in range(500)]
    assert (ours[:, :2] >= 0).all()
    assert (ours[:, :2] + ours[:, 2:] <= size).all()
    np.testing.assert_allclose(ours.mean(axis=0), np.mean(theirs, axis=0), rtol=0.12, atol=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prob": 1.5}, "between 0 and 1"),
        ({"prob": -0.1}, "between 0 and 1"),
        ({"prob": float("nan")}, "between 0 and 1"),
        ({"magnitude": (0.3, 0.2)}, "reversed"),
        ({"magnitude": (0.1, 0.2, 0.3)}, "a number or a pair"),
        ({"magnitude": (0.2, 1.0)}, "pole"),
        ({"magnitude": 0.8, "d": 0.75}, "pole"),
        ({"d": 0}, "singular"),
        ({"views": []}, "at least one"),
        ({"views": "up"}, "must be one of"),
    ],
)
def test_bad_views_are_refused_when_built(options, message):
    with pytest.raises(InputError, match=message):
        MobiusDistribution(**options)


@pytest.mark.parametrize("options", [{"size": 0}, {"size": 2.5}, {"area": (0.9, 0.1)}, {"aspect": (0, 1)}])
def test_bad_crops_are_refused_when_built(options):
    with pytest.raises(InputError, match="crop's"):
        CropDistribution(**{"size": 8, **options})
