"""Hand-worked cases. An "image" here is already its scores."""

import json

import pytest
import torch

from mmcanon.errors import InputError
from mmcanon.evaluation import (
    PerspectiveRecipe,
    counterparts,
    imagenet_e_suite,
    imagenet_x_suite,
    perspective_suite,
    read_imagenet_x,
)
from mmcanon.evaluation._imagenet import _FACTORS


def ranked(*ranks):
    """Images of class 0, which comes at these ranks among 8 classes, in batches of three."""
    scores = -torch.arange(8.0).repeat(len(ranks), 1)
    scores[:, 0] = 0.5 - torch.tensor(ranks)
    return [(batch, torch.zeros(len(batch), dtype=torch.long)) for batch in scores.split(3)]


SETS = {None: ranked(1, 1, 1, 6), "PD-L": ranked(1, 5, 6, 6), "PD-R": ranked(1, 1, 2, 5)}


def test_perspective_figures():
    result = perspective_suite(torch.clone, SETS.get, ["PD-L", "PD-R"])
    assert result.original == {"top1": 75, "top5": 75}
    assert result.conditions == {"PD-L": {"top1": 25, "top5": 50}, "PD-R": {"top1": 50, "top5": 100}}
    assert (result.samples, result.clean, result.mean, result.stable) == (4, 75, 37.5, 50)


def test_a_subset_of_other_images_is_refused():
    with pytest.raises(InputError, match="PD-L must hold the original's images"):
        perspective_suite(torch.clone, {None: ranked(1, 1), "PD-L": ranked(1)}.get, ["PD-L"])


def test_imagenet_e_drops():
    result = imagenet_e_suite(torch.clone, SETS.get, ["PD-L", "PD-R"])
    assert result.conditions == {"PD-L": {"top1": 25, "drop": 50}, "PD-R": {"top1": 50, "drop": 25}}


def test_imagenet_x_ratios_leave_out_prototypes_and_unannotated_images(tmp_path):
    tops = {"a": "pose", "b": "pose", "c": "pose", "d": "texture", "typical": "pose"}
    records = [{"file_name": name, **{each: int(each == top) for each in _FACTORS}} for name, top in tops.items()]
    (tmp_path / "imagenet_x_val_top_factor.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "prototypical_paths.csv").write_text("file_name\ntypical\n")
    paths = [f"val/n01/{name}" for name in ("other", *tops)]
    result = imagenet_x_suite(torch.clone, ranked(2, 1, 1, 2, 2, 1), paths, read_imagenet_x(tmp_path))
    assert (result.samples, result.clean) == (4, 50)
    assert result.conditions == {
        "pose": pytest.approx({"top1": 200 / 3, "error_ratio": 2 / 3, "images": 3}),
        "texture": {"top1": 0, "error_ratio": 2, "images": 1},
    }
    with pytest.raises(InputError, match="validation set"):
        imagenet_x_suite(torch.clone, ranked(1), ["moth.jpg"], read_imagenet_x(tmp_path))


@pytest.mark.parametrize(("text", "message"), [('{"file_name": "a"}', "has no 'pose'"), ("a,b", "expected one JSON")])
def test_malformed_annotations_are_named(tmp_path, text, message):
    (tmp_path / "x.jsonl").write_text(text)
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read_imagenet_x(tmp_path / "x.jsonl")


def test_a_files_distortion_follows_its_name_and_not_its_place():
    recipe, mobius = PerspectiveRecipe(), PerspectiveRecipe().mobius("left", "gr\u00fcn/1.jpg")
    assert (mobius.d, -0.3 <= mobius.c.real <= -0.2) == (0.75, True)
    assert recipe.mobius("left", "D:\\data\\gru\u0308n\\1.jpg") == mobius
    assert (
        recipe.mobius("left", "gr\u00fcn/2.jpg")
        != mobius
        != PerspectiveRecipe(seed=1).mobius("left", "gr\u00fcn/1.jpg")
    )


def test_counterparts_match_across_formats_and_layouts_but_never_across_classes(tmp_path):
    for name in ("a/1.jpg", "a/1.png", "b/1.jpg.png", "b/2.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    expected = {"v/a/1.jpg": "a/1.jpg", "v/a/1.png": "a/1.png", "v/b/1.jpg": "b/1.jpg.png", "flat/2.JPEG": "b/2.png"}
    assert counterparts(expected, tmp_path) == {key: str(tmp_path / name) for key, name in expected.items()}
    with pytest.raises(InputError, match="but holds 0"):
        counterparts(["v/a/2.png"], tmp_path)
    with pytest.raises(InputError, match="cannot stand for both"):  # the folder lacks class c
        counterparts(["v/b/2.png", "v/c/2.png"], tmp_path)
