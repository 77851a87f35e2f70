import copy
import math

import pytest
import torch
from safetensors.torch import save_file

from mmcanon.canon import Canonicalizer, GroupResNet, OrbitScorer, PolarScorer, Posterior, Prior, Scorer
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from tests.support import arc


class Pointer(Scorer):
    """Reads where the light is, and answers only `gain` times that angle."""

    def __init__(self, gain=1.0, bias=0.0):
        super().__init__(bins=72, input_size=32, continuous=True)
        self.gain, self.bias = gain, math.radians(bias)

    def score(self, views):
        steps = torch.arange(32) - 15.5
        left, up = -(views * steps).mean(dim=(1, 2, 3)), -(views * steps[:, None]).mean(dim=(1, 2, 3))
        angle = self.gain * torch.atan2(left, up) + self.bias
        return 100 * torch.hypot(left, up)[:, None] * (torch.arange(72) * math.tau / 72 - angle[:, None]).cos()


def lit(degrees):
    upright = (torch.arange(32) < 16).float()[:, None].expand(len(degrees), 1, 32, 32)
    return Pose.from_degrees(degrees).warp_batch(upright)


@pytest.mark.parametrize(("passes", "expected"), [(1, 40), (2, 60), (3, 70)])
def test_each_pass_takes_up_what_the_last_left(passes, expected):
    _, pose = Canonicalizer(Pointer(gain=0.5), passes=passes).eval()(lit([80.0]))
    assert pose.degrees.item() == pytest.approx(expected, abs=1)


def test_mirroring_cancels_a_lean_to_one_side():
    plain, both = (Canonicalizer(Pointer(bias=8), mirror=mirror).eval()(lit([50.0]))[1] for mirror in (False, True))
    assert (plain.degrees.item(), both.degrees.item()) == pytest.approx((58, 50), abs=0.5)


def test_an_uncertain_image_is_left_alone_but_keeps_its_confidence():
    images = lit([80.0, 80.0]) * torch.tensor([1, 0.002]).view(2, 1, 1, 1)
    canonicalizer = Canonicalizer(Pointer(), min_confidence=0.5).eval()
    pose, confidence, _ = canonicalizer.estimate(images)
    assert pose.degrees.tolist() == [pytest.approx(80, abs=0.5), 0]
    assert 0.125 < confidence[1] < 0.5
    torch.testing.assert_close(canonicalizer(images)[0][1], images[1])
    assert canonicalizer.train().estimate(images).pose.degrees[1].item() == pytest.approx(80, abs=2)


def test_peaks_beyond_a_small_group_have_no_mass():
    peaks = Posterior(torch.tensor([[0.1, 0.4, 0.2, 0.3]]).log(), continuous=False).peaks(5)
    assert [round(pose.degrees.item()) % 360 for pose, _ in peaks[:4]] == [90, 270, 180, 0]
    assert [mass.item() for _, mass in peaks] == pytest.approx([0.4, 0.3, 0.2, 0.1, 0])


@pytest.mark.parametrize(
    "build",
    [
        lambda: PolarScorer(2, 24, scales=3, augment=True),
        lambda: GroupResNet(width=1, input_size=33),
        lambda: OrbitScorer("test_resnet", turns=4, input_size=32, pretrained=False),
    ],
)
def test_a_saved_canonicalizer_comes_back_whole(build, tmp_path):
    saved = Canonicalizer(build(), Prior(50, 0.1), 1, fill=torch.tensor([-1.0, 0, 1]), passes=2, mirror=True)
    images = torch.randn(3, 3, 40, 40)
    saved(images)  # moves the batch norms' statistics
    copy.deepcopy(saved).save(tmp_path / "c.safetensors")
    loaded = Canonicalizer.load(tmp_path / "c.safetensors")
    torch.testing.assert_close(loaded(images)[0], saved.eval()(images)[0], rtol=0, atol=0)
    assert (loaded.prior, loaded.turned_copies, loaded.training) == (saved.prior, 1, False)


def test_your_own_scorer_is_asked_for_and_filled(tmp_path):
    def build():
        return OrbitScorer(torch.nn.Conv2d(3, 4, 5, 4), input_size=32)

    saved, images = Canonicalizer(build()).eval(), torch.randn(2, 3, 32, 32)
    saved.save(tmp_path / "c.safetensors")
    with pytest.raises(InputError, match="only the weights of its OrbitScorer"):
        Canonicalizer.load(tmp_path / "c.safetensors")
    with pytest.raises(InputError, match="does not fit"):
        Canonicalizer.load(tmp_path / "c.safetensors", PolarScorer(width=1))
    assert arc(Canonicalizer.load(tmp_path / "c.safetensors", build())(images)[1], saved(images)[1]).max() == 0


def test_other_files_are_refused_by_name(tmp_path):
    (tmp_path / "text").write_text("hello")
    save_file({"a": torch.ones(1)}, tmp_path / "weights")
    save_file({"a": torch.ones(1)}, tmp_path / "newer", {"mmcanon.canonicalizer": '{"version": 4}'})
    for name, cause in {
        "text": "not a saved",
        "weights": "not a saved",
        "newer": "upgrade",
        "none": "no canon",
    }.items():
        with pytest.raises(InputError, match=cause):
            Canonicalizer.load(tmp_path / name)


@pytest.mark.parametrize("options", [{"passes": 0}, {"passes": 1.5}, {"min_confidence": 70}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Canonicalizer(Pointer(), **options)
