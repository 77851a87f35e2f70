"""The scene scorer, its training, and the ready-made head."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from torchvision.transforms.v2.functional import to_pil_image

from mmcanon.canon import Canonicalizer, SceneScorer, canonicalizer_file, fit_scorer
from mmcanon.canon.scorers._details import close_up, grey_page, ink
from mmcanon.errors import InputError, WeightsUnavailableError
from mmcanon.practice import write_pages

FIXTURES = Path(__file__).parents[1] / "fixtures"


def under_a_blue_sky():
    photo = 0.4 * torch.rand(3, 60, 80)
    photo[2, : torch.randint(15, 30, ())] += 0.6
    return to_pil_image(photo)


def test_it_learns_the_way_up_and_a_second_fit_reads_no_photo_again(backbone, tmp_path, monkeypatch):
    photos = [tmp_path / f"{number}.png" for number in range(16)]
    for path in photos:
        under_a_blue_sky().save(path)
    scorer, cache = SceneScorer(backbone, input_size=56).eval(), tmp_path / "cache"
    with torch.autocast("cpu", torch.bfloat16):
        fit_scorer(scorer, photos, views=12, epochs=10, cache=cache)
    canonicalizer, photo = Canonicalizer(scorer, turns=4), under_a_blue_sky()
    for degrees in (0, 90, 180, 270):
        assert canonicalizer.align(photo.rotate(degrees, expand=True))[0].tobytes() == photo.tobytes()
    monkeypatch.setattr(scorer, "tokens", lambda views: pytest.fail("The backbone ran again"))
    fit_scorer(scorer, photos, views=12, epochs=1, cache=cache)
    with pytest.raises(InputError, match="no images"):
        fit_scorer(scorer, [])


def test_the_ready_made_head_is_small_and_fits_its_scorer():
    file = canonicalizer_file("everyday")
    assert file.stat().st_size < 600_000
    with safe_open(file, "pt") as stored:
        header = json.loads(stored.metadata()["mmcanon.canonicalizer"])
        shapes = {key: stored.get_tensor(key).shape for key in stored.keys()}  # noqa: SIM118
    assert header["options"]["turns"] == 4
    heads = SceneScorer(**header["arguments"] | {"pretrained": False}).heads()
    assert {key: shapes[key] for key in heads} == {key: value.shape for key, value in heads.items()}
    assert "non-commercial" in file.with_name("NOTICE").read_text()


def typed_page():
    """Every letter is an L."""
    corners = (torch.rand(1, 1, 160, 140) < 0.01).float()
    letter = torch.zeros(1, 1, 7, 7)
    letter[..., 0, :] = letter[..., -1] = 1
    return (2 - 4 * torch.nn.functional.conv2d(corners, letter).clamp(max=1))[0].expand(3, -1, -1)


def test_it_learns_to_tell_pages_from_photos_and_which_way_up_letters_stand(backbone, monkeypatch):
    monkeypatch.setattr("mmcanon.canon.fitting._from_scenes._PATCHES_A_PAGE", 40)
    photos, pages = [under_a_blue_sky() for _ in range(5)], [typed_page() for _ in range(5)]
    scorer = SceneScorer(backbone, input_size=56, reads_pages=True)
    canonicalizer = fit_scorer(scorer, photos[1:] + pages[1:], views=8, epochs=40, pages=range(4, 8)).canonicalizer
    views = torch.cat([scorer.round_view(image) for image in (canonicalizer.prepare(photos[0]), pages[0][None])])
    assert scorer._look(views, (0,))[1].tolist() == [False, True]
    for page in (pages[0], -pages[0]):
        assert scorer.reader(ink(page[None, :1])) > 1
    for wrong in ((), [5]):
        with pytest.raises(InputError, match="pages"):
            fit_scorer(scorer, photos, pages=wrong)


def test_a_close_up_finds_print_outside_the_middle_and_passes_over_bars_and_noise():
    page = torch.full((1, 1, 700, 224), 2.0)
    page[..., 200:300, ::3] = -2
    page[..., 350:450, :] = torch.randn(100, 224)
    page[..., 620:676, 150:206] -= 5.0 * (torch.rand(56, 56) < 0.1)
    for turn in range(4):
        assert (close_up(page.rot90(turn, (2, 3)), 56) == -3).sum() > 0.8 * (page == -3).sum()


@pytest.mark.parametrize(
    ("size", "prepared"), [((900, 450), (560, 280)), ((50, 80), (50, 80)), ((3, 5000), (3, 12)), ((1, 1), (1, 1))]
)
def test_a_scorer_that_reads_pages_gets_the_whole_picture_but_for_the_ends_of_a_strip(backbone, size, prepared):
    canonicalizer = Canonicalizer(SceneScorer(backbone, input_size=56, reads_pages=True))
    image = canonicalizer.prepare(np.zeros(size, np.uint8))
    assert image.shape == (1, 3, *prepared)
    assert close_up(grey_page(image, 280), 112).shape == (1, 1, 112, 112)


class Logits(torch.nn.Module):
    def __init__(self, scorer):
        super().__init__()
        self.scorer = scorer

    def forward(self, images):
        return self.scorer.read_quarter_turns(images).logits, self.scorer.read(images).logits


@torch.no_grad()
def test_a_picture_gets_the_same_answer_alone_in_a_mixed_batch_and_in_a_graph(backbone):
    scorer = SceneScorer(backbone, input_size=56, reads_pages=True, reads_lines=True).eval()
    images = torch.nn.functional.interpolate(torch.randn(12, 3, 3, 3), (90, 64)) + 0.2 * torch.randn(12, 3, 90, 64)
    squares = torch.nn.functional.interpolate(images[..., 13:-13, :], 56, mode="bilinear", antialias=True)
    scorer.head.waves.weight *= 30
    scorer.reader.layers[-1].weight *= 1000
    scorer.head.page.bias -= scorer.head(scorer.tokens(squares), scorer._grid)[1].quantile(0.6)
    looks = []
    with scorer.head.register_forward_hook(lambda _, inputs, answer: looks.append(len(inputs[0]))):
        scorer.read_quarter_turns(images)
    assert 0 < looks[1] < 12  # some are clear at once

    model, batch = Logits(scorer).eval(), {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(model, (images[:2].clone(),), dynamic_shapes=(batch,), strict=False).module()(images)
    alone = map(torch.cat, zip(*map(model, images.split(1)), strict=True))
    for together, single, graph in zip(model(images), alone, exported, strict=True):
        assert torch.allclose(single, together, atol=1e-3)
        assert torch.allclose(graph, together, atol=1e-3)


@pytest.mark.parametrize(
    ("version", "level", "quarters", "any_angle"),
    [
        ("0.2.0", False, [-0.7015, 1.1316, 0.42, -1.8009], [0.0928, -0.8849, -1.3122]),
        ("0.3.0", True, [-0.7015, 1.1331, 0.42, -1.8024], [5.288, -0.5926, 0.1754]),
    ],
)
def test_a_stored_head_gives_the_answers_of_its_release(version, level, quarters, any_angle):
    canonicalizer = Canonicalizer.load(FIXTURES / version / "scene.safetensors", backbone=FIXTURES / "0.2.0/backbone")
    image = torch.arange(3 * 150 * 120.0).reshape(1, 3, 150, 120).mul(0.013).sin()
    assert (canonicalizer.turns, canonicalizer.leave_alone, canonicalizer.level) == (4, 5, level)
    assert canonicalizer.scorer.read_quarter_turns(image).logits[0].tolist() == pytest.approx(quarters, abs=1e-3)
    assert canonicalizer.scorer.read(image).logits[0, :60:20].tolist() == pytest.approx(any_angle, abs=1e-3)


def test_the_ready_made_head_mends_and_levels_new_pages(tmp_path):
    try:
        canonicalizer = Canonicalizer.load("everyday")
    except WeightsUnavailableError:
        pytest.skip("DINOv2-small cannot be downloaded")
    write_pages(tmp_path, np.random.default_rng(1), 4)
    pages = [Image.open(file) for file in sorted(tmp_path.iterdir())]
    for turn, page in enumerate(pages):
        assert canonicalizer.align(page.rotate(90 * turn, expand=True))[0].tobytes() == page.tobytes()
    canonicalizer.level = True
    assert canonicalizer.align(pages[0])[0].tobytes() == pages[0].tobytes()
    slanted = canonicalizer.prepare(pages[0].rotate(97, Image.Resampling.BICUBIC, expand=True))
    assert canonicalizer.estimate(slanted).pose.degrees.item() == pytest.approx(97, abs=0.5)
