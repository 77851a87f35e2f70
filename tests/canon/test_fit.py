"""`fit_scorer` takes every scorer, and every kind of image."""

import numpy as np
import pytest
import torch
from PIL import Image

from mmcanon.canon import GroupResNet, OrbitScorer, PolarScorer, RotoScaleResNet, SteerableResNet, fit_scorer
from mmcanon.evaluation._specimens import draw_specimen
from mmcanon.geometry import Pose
from tests.support import arc


@pytest.fixture(scope="module")
def photos():
    random = np.random.default_rng(0)
    return [draw_specimen(0, turn, random) for turn in (0, 0, 0, 90)]


def seeded(kind, **options):
    torch.manual_seed(0)
    return kind(**options)


def weights(fit):
    return fit.canonicalizer.scorer.state_dict()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (GroupResNet, {"width": 2, "input_size": 33}),
        (SteerableResNet, {"width": 2, "input_size": 33}),
        (RotoScaleResNet, {"width": 2, "input_size": 33, "order": 4, "scales": 2}),
        (OrbitScorer, {"backbone": "test_resnet", "pretrained": False, "turns": 4, "input_size": 32}),
    ],
)
def test_every_kind_of_scorer_learns_and_still_follows_a_quarter_turn(kind, options, photos):
    before, fit = seeded(kind, **options), fit_scorer(seeded(kind, **options), photos, epochs=1)
    assert any(not torch.equal(value, weights(fit)[name]) for name, value in before.named_parameters())
    images = torch.randn(2, 3, 33, 33)
    pose, turned = (fit.canonicalizer.estimate(batch).pose for batch in (images, images.rot90(1, (2, 3))))
    assert arc(turned, Pose.from_degrees(90) @ pose).max() < 0.5


def test_paths_pil_images_and_arrays_give_the_same_fit(photos, tmp_path):
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(tmp_path / f"{number}.png")
    kinds = photos, sorted(tmp_path.iterdir()), list(map(Image.fromarray, photos))
    first, *others = (weights(fit_scorer(seeded(PolarScorer, width=2), images, epochs=1)) for images in kinds)
    torch.testing.assert_close(others, [first, first], rtol=0, atol=0)


def test_a_restored_fit_ends_as_an_unbroken_one_and_leaves_the_global_generator_alone(photos, tmp_path):
    def interrupt(share):
        raise KeyboardInterrupt

    unbroken, stopped, restored = (seeded(PolarScorer, width=2, scales=3) for _ in range(3))
    generator, shares = torch.get_rng_state(), []
    expected = fit_scorer(unbroken, photos, epochs=2)
    with pytest.raises(KeyboardInterrupt):
        fit_scorer(stopped, photos, epochs=2, cache=tmp_path, progress=interrupt)
    fit = fit_scorer(restored, photos, epochs=2, cache=tmp_path, progress=shares.append)
    torch.testing.assert_close(weights(fit), weights(expected), rtol=0, atol=0)
    assert (shares, fit.spreads) == ([1], expected.spreads)
    assert torch.equal(torch.get_rng_state(), generator)
