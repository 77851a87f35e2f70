"""The training behind the ready-made head, and the file that it ships in."""

import json

import pytest
import torch
from safetensors import safe_open
from torchvision.transforms.v2.functional import to_pil_image

from mmcanon.canon import Canonicalizer, SceneScorer, canonicalizer_file, fit_scorer
from mmcanon.errors import InputError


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
        fit_scorer(scorer, photos, views=3, epochs=10, cache=cache)
    canonicalizer, photo = Canonicalizer(scorer, turns=4), under_a_blue_sky()
    for degrees in (0, 90, 180, 270):
        assert canonicalizer.align(photo.rotate(degrees, expand=True))[0].tobytes() == photo.tobytes()
    monkeypatch.setattr(scorer, "tokens", lambda views: pytest.fail("The backbone ran again"))
    fit_scorer(scorer, photos, views=3, epochs=1, cache=cache)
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
