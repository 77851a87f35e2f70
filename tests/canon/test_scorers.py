import copy
import functools
import pickle

import pytest
import torch

from mmcanon.canon import Canonicalizer, GroupResNet, PolarScorer, Prior, SteerableResNet
from mmcanon.canon.scorers.paper._harmonics import fourier_basis
from mmcanon.canon.scorers.paper._steerable import _SteerableConv
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from tests.support import arc, fit_to_upright_specimens, random_turns, specimen_batch

NARROW = {
    "polar": lambda: PolarScorer(width=4),
    "augmented polar": lambda: PolarScorer(width=4, augment=True),
    "c4": lambda: GroupResNet(width=2, input_size=33),
    "c8": lambda: GroupResNet(order=8, width=2, input_size=33),
    "steerable": lambda: SteerableResNet(width=2, input_size=49),
}
each_scorer = pytest.mark.parametrize("name", NARROW)


@functools.cache
def trained(name):
    torch.manual_seed(0)
    canonicalizer = Canonicalizer(NARROW[name](), Prior(concentration=100), turned_copies=1)
    fit_to_upright_specimens(canonicalizer)
    return canonicalizer.eval()


def assert_quarter_turns_are_exact(scorer, images):
    with torch.no_grad():
        logits = scorer(images)
        assert logits.std(dim=1).min() > 1e-3  # flat scores would pass for any network
        for turns in (1, 2, 3):
            expected = logits.roll(turns * scorer.bins // 4, dims=1)
            torch.testing.assert_close(scorer(images.rot90(turns, (2, 3))), expected, atol=1e-4, rtol=0)


def at_224(images):
    return torch.nn.functional.interpolate(images, 224) + 0.2 * torch.randn(len(images), 3, 224, 224)


@pytest.mark.parametrize("scorer", [PolarScorer, GroupResNet, SteerableResNet])
def test_quarter_turns_are_exact_at_full_width(scorer):
    assert_quarter_turns_are_exact(scorer(), at_224(specimen_batch([20, 130])))


@each_scorer
def test_quarter_turns_are_exact_on_trained_weights(name):
    canonicalizer, images = trained(name), at_224(specimen_batch([0, 20, 130, 250]))
    assert_quarter_turns_are_exact(canonicalizer.scorer, images)
    with torch.no_grad():
        (aligned, pose), (turned_aligned, turned_pose) = canonicalizer(images), canonicalizer(images.rot90(1, (2, 3)))
    assert arc(turned_pose, Pose.from_degrees(90) @ pose).deg2rad().max() < 1e-4
    assert (aligned - turned_aligned).abs().mean() < 1e-4


@each_scorer
def test_a_predicted_pose_undoes_a_known_one(name):
    canonicalizer = trained(name)
    bins = canonicalizer.scorer.bins
    known = random_turns(16) if canonicalizer.scorer.continuous else Pose.from_degrees(torch.arange(16) * 360 / bins)
    turned, upright = specimen_batch(known.degrees, seed=1), specimen_batch([0] * 16, seed=1)
    with torch.no_grad():
        aligned, pose = canonicalizer(turned)
    assert arc(pose, known).max() < 8
    middle = (..., slice(12, 52), slice(12, 52))
    assert (aligned - upright)[middle].abs().mean() < 0.3 * (turned - upright)[middle].abs().mean()


@pytest.mark.parametrize("size", [3, 7])
def test_a_steerable_convolution_commutes_with_any_turn(size):
    """Quarter turns cannot tell frequency 2 from -2, so this turns a smooth field by 30 degrees."""
    turn, conv = Pose.from_degrees(30), _SteerableConv(1, 1, size)
    steps = torch.linspace(-1, 1, 65)
    field = torch.stack([(6 * a * steps + 6 * b * steps[:, None] + c).sin() for a, b, c in torch.randn(5, 3)])[None]
    waves = fourier_basis(12)
    shift = waves.T @ waves.roll(1, dims=0) / 12

    def turned(features):
        return torch.einsum("pq,nqyx->npyx", shift, turn.warp_batch(features))

    with torch.no_grad():
        difference = (conv(turned(field)) - turned(conv(field)))[..., 20:45, 20:45]
        assert difference.norm() < 0.02 * conv(field)[..., 20:45, 20:45].norm()


@each_scorer
def test_copies_score_the_same(name):
    scorer, images = trained(name).scorer, specimen_batch([40, 200])
    reloaded = NARROW[name]().eval()
    reloaded.load_state_dict(copy.deepcopy(scorer).train().state_dict())
    assert copy.deepcopy(scorer).train().state_dict().keys() == scorer.state_dict().keys()
    for twin in (copy.deepcopy(scorer), pickle.loads(pickle.dumps(scorer)), reloaded):
        assert torch.equal(twin(images), scorer(images))


@each_scorer
def test_only_the_centred_disc_is_looked_at(name):
    scorer, square = trained(name).scorer, specimen_batch([40])
    wide = torch.nn.functional.pad(square, (10, 10), value=5.0)
    wide[..., :4, :14] = 9
    torch.testing.assert_close(scorer(wide), scorer(square))


@each_scorer
def test_blank_images_and_mixed_precision_give_finite_gradients(name):
    canonicalizer = Canonicalizer(NARROW[name]())
    with torch.autocast("cpu", dtype=torch.bfloat16):
        estimate = canonicalizer.estimate(torch.zeros(2, 3, 40, 40))
    assert estimate.pose.angle.dtype == torch.float32
    (estimate.prior_loss.sum() + estimate.pose.angle.sum()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in canonicalizer.parameters())


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: GroupResNet(input_size=64), "input_size"),
        (lambda: GroupResNet(order=0), "order"),
        (lambda: PolarScorer(bins=70), "bins"),
        (lambda: PolarScorer()(torch.zeros(1, 3, 8, 8, dtype=torch.uint8)), "floats"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def test_the_steerable_scorers_augmented_views_answer_for_the_image_itself():
    class ReadsTheSlope(SteerableResNet):
        def score(self, views):
            self.seen = views
            middle = views[:, 0, 15:18, 15:18]
            angle = torch.atan2(middle[:, 1, 0] - middle[:, 1, 2], middle[:, 0, 1] - middle[:, 2, 1])
            return (torch.arange(72) * torch.pi / 36 - angle[:, None]).cos()

    torch.manual_seed(0)
    bins = torch.arange(0, 72, 3)
    images = Pose.from_degrees(5.0 * bins).warp_batch(torch.linspace(1, -1, 66)[:, None].expand(24, 3, 66, 66))
    scorer = ReadsTheSlope(width=1, input_size=33, augment=True)
    assert torch.equal(scorer(images).argmax(dim=1), bins)
    assert not torch.allclose(scorer.seen, scorer.round_view(images), atol=0.1)
    assert torch.equal(scorer.eval()(images).argmax(dim=1), bins)
    assert torch.equal(scorer.seen, scorer.round_view(images))
