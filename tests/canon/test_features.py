import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from mmcanon.canon import Canonicalizer, FeatureScorer, PolarScorer, fit_scorer
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from tests.support import arc, random_turns, specimen_batch


def scattered(turns, seed=0):
    """Small, off-centre creatures with a red head and a blue tail, which even a random backbone can tell apart."""
    random = torch.Generator().manual_seed(seed)
    shifts = torch.rand(len(turns), 2, generator=random) * 0.3 - 0.15
    upright = torch.zeros(len(turns), 3, 64, 64)
    upright[:, 1, 18:46, 25:39] = upright[:, 0, 18:30, 25:39] = upright[:, 2, 34:46, 25:39] = 2
    return turns.replace(shift=shifts).warp_batch(upright) + 0.2 * torch.randn(upright.shape, generator=random), shifts


@pytest.fixture(scope="module")
def fitted(backbone):
    """On creatures that point every way, with eight known angles that call head-right upright."""
    torch.manual_seed(0)
    scorer, turns = FeatureScorer(backbone), random_turns(60)
    anchors = {row: turns[row].degrees.item() + 90 for row in range(8)}
    return scorer.eval(), fit_scorer(scorer, scattered(turns)[0], "subject", anchors=anchors, rounds=3), turns


def test_anchors_say_which_way_is_up_and_new_images_follow(fitted):
    scorer, fit, turns = fitted
    assert (fit.upright, fit.verdict.found, fit.leave_alone) == ("subject", True, 1)
    assert (
        arc(Canonicalizer(scorer).decide(fit.reading).pose, Pose.from_degrees(90) @ turns) < 20
    ).float().mean() > 0.9
    new = random_turns(40)
    images, shifts = scattered(new, seed=1)
    pose = Canonicalizer(scorer).eval().estimate(images).pose
    assert (arc(pose, Pose.from_degrees(90) @ new) < 20).float().mean() > 0.85
    assert (pose.shift - shifts).norm(dim=1).mean() < 0.6 * shifts.norm(dim=1).mean()
    assert pose.scale.median() < 0.9


@pytest.mark.parametrize("looks", [1, 3])
def test_a_quarter_turn_of_the_image_turns_the_whole_pose(fitted, looks, monkeypatch):
    monkeypatch.setattr(fitted[0], "turns", 4)
    monkeypatch.setattr(fitted[0], "looks", looks)
    canonicalizer, images = Canonicalizer(fitted[0]).eval(), scattered(random_turns(6))[0]
    (aligned, pose), (again, turned) = canonicalizer(images), canonicalizer(images.rot90(1, (2, 3)))
    torch.testing.assert_close(turned.matrix, (Pose.from_degrees(90) @ pose).matrix, atol=2e-3, rtol=0)
    assert (aligned - again).abs().mean() < 0.01


def test_a_margin_changes_only_the_size_and_never_shrinks_the_image(fitted, monkeypatch):
    canonicalizer, images = Canonicalizer(fitted[0]).eval(), scattered(random_turns(6))[0]
    tight = canonicalizer.estimate(images).pose
    monkeypatch.setattr(fitted[0], "margin", 1.25)
    loose = canonicalizer.estimate(images).pose
    torch.testing.assert_close(loose.as_tensor(), tight.replace(scale=(1.25 * tight.scale).clamp(max=1)).as_tensor())


def test_upright_photos_stay_exactly_as_they_are_and_sideways_ones_are_turned(backbone):
    scorer, turns = FeatureScorer(backbone), Pose.from_degrees([0] * 72 + [90, 180, -90] * 2)
    fit = fit_scorer(scorer, specimen_batch(turns.degrees), upright="photo")
    pose = Canonicalizer(scorer, leave_alone=fit.leave_alone, turns=4).decide(fit.reading).pose
    assert fit.verdict.found
    is_missed = arc(pose, turns) > 1e-3
    assert is_missed.sum() <= 1  # for one seed in three, a head that saw few turned photos leaves one as it is
    assert not pose.angle[is_missed].any()


def test_one_odd_anchor_moves_no_other_photo(backbone):
    scorer, images = FeatureScorer(backbone), scattered(Pose.from_degrees([180] + [0] * 39))[0]
    fit = fit_scorer(scorer, images, "photo", anchors={0: 0}, rounds=1)
    assert not Canonicalizer(scorer, leave_alone=fit.leave_alone).decide(fit.reading).pose.angle[1:].any()


def test_anchors_can_say_that_every_photo_lies_on_its_side(backbone):
    scorer, turns = FeatureScorer(backbone), Pose.from_degrees([90] * 40)
    fit = fit_scorer(scorer, scattered(turns)[0], "subject", anchors=dict.fromkeys(range(3), 90), rounds=1)
    assert arc(Canonicalizer(scorer).decide(fit.reading).pose, turns).max() < 20


@pytest.mark.parametrize("upright", ["photo", "subject"])
def test_no_pose_is_claimed_for_noise(backbone, upright):
    verdict = fit_scorer(FeatureScorer(backbone), torch.randn(90, 3, 64, 64), upright, rounds=1).verdict
    assert verdict.found is False
    assert str(verdict).startswith("No common pose was found")


def test_each_kept_image_is_read_once_within_the_memory_limit_and_anchors_are_kept(backbone, short_fit):
    class Million:
        read = ()

        def __len__(self):
            return 10**6

        def __getitem__(self, row):
            self.read += (row,)
            return torch.randn(3, 20, 30)

    scorer, images, generator = FeatureScorer(backbone, memory_mb=1), Million(), torch.get_rng_state()
    fit = fit_scorer(scorer, images, "photo", anchors={999_999: 10})
    assert list(images.read) == fit.rows.tolist()
    assert len(fit.rows) == 10**6 // (4 * 52 * 48 * 2)
    assert 999_999 in fit.rows
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("upright", ["photo", "subject"])
def test_a_handful_of_blank_images_is_not_vouched_for(backbone, short_fit, count, upright):
    scorer = FeatureScorer(backbone)
    with torch.autocast("cpu"):
        fit = fit_scorer(scorer, torch.zeros(count, 3, 32, 32), upright)
    assert fit.verdict.found is None
    assert Canonicalizer(scorer).decide(fit.reading).pose.as_tensor().isfinite().all()


def test_the_file_holds_the_heads_and_names_the_backbone(fitted, backbone, tmp_path):
    canonicalizer, images = Canonicalizer(fitted[0], leave_alone=3.0).eval(), specimen_batch([10, 100])
    canonicalizer.save(file := tmp_path / "heads.safetensors")
    assert not any(key.startswith("backbone.") for key in load_file(file))
    moved = shutil.copytree(backbone, tmp_path / "moved")
    for loaded in (Canonicalizer.load(file), Canonicalizer.load(file, backbone=str(moved))):
        assert loaded.leave_alone == 3
        assert torch.equal(loaded.estimate(images).pose.as_tensor(), canonicalizer.estimate(images).pose.as_tensor())
    weights = {key: 1.01 * value for key, value in load_file(moved / "model.safetensors").items()}
    save_file(weights, moved / "model.safetensors")
    with pytest.raises(InputError, match="other weights"):
        Canonicalizer.load(file, backbone=str(moved))


@pytest.mark.parametrize(
    ("name", "size", "places"), [("timm/resnet10t", 128, 12), ("swin_tiny_patch4_window7_224", 224, 37)]
)
def test_convolutional_and_channels_last_backbones_serve_and_only_the_head_learns(name, size, places):
    scorer = FeatureScorer(name, size, pretrained=False)
    assert len(scorer.positions) == places
    Canonicalizer(scorer, turned_copies=1).train().estimate(torch.randn(1, 3, 64, 64)).prior_loss.sum().backward()
    learning = {key.partition(".")[0] for key, weight in scorer.named_parameters() if weight.grad is not None}
    assert learning == {"head"}
    assert not scorer.backbone.training


def test_mistakes_are_named(backbone):
    scorer, images = FeatureScorer(backbone), torch.zeros(2, 3, 16, 16)
    for arguments, cause in [
        ((PolarScorer(), images, "photo"), "are for a FeatureScorer"),
        ((scorer, images, "sky"), "upright must be"),
        ((scorer, []), "no images"),
        ((scorer, images.byte(), "photo"), "float tensors"),
        ((scorer, images, "auto", {2: 0}), "An anchor is"),
    ]:
        with pytest.raises(InputError, match=cause):
            fit_scorer(*arguments)
    with pytest.raises(InputError, match="Cannot build the backbone"):
        FeatureScorer("resnet18.no_such_tag")
    with pytest.raises(InputError, match="not a grid"):
        FeatureScorer("resnet10t", 64, pretrained=False)
