import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from mmcanon.cli import main
from mmcanon.mm.datasets import ClassFolders
from mmcanon.ssl import load_backbone, read_pretrained
from mmcanon.ssl.training import initial_model
from mmcanon.ssl.training._loading import labelled_images
from mmcanon.ssl.training._probe import NearestNeighbours
from tests.ssl.support import checkpoint, history, pretrain, probe, probe_arguments, refusal

LINEAR = "--protocol linear --epochs 8 --batch-size 6 --lr 2"


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Three classes that any features tell apart, until a black background comes in."""
    root, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for name, colour in {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}.items():
        (root / name).mkdir()
        for number in range(10):
            pixels = random.normal(colour, 5, (30, 40, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root


def test_one_close_neighbour_outvotes_two_far_ones_but_not_two_near_ones():
    def ranking(far):
        angles = torch.tensor([0.0, far, -far, 3.0])
        bank = 5 * torch.stack([angles.cos(), angles.sin()], dim=1)
        model = NearestNeighbours(nn.Identity(), [(bank, torch.tensor([1, 0, 0, 2]))], classes=3, k=20, count=4)
        return model(torch.tensor([[2.0, 0.0]]))[0].argsort(descending=True).tolist()

    # 2 exp((cos(far) - 1) / 0.07) = 1 at far = 0.313
    assert ranking(0.32) == [1, 0, 2]
    assert ranking(0.30) == [0, 1, 2]


@pytest.mark.parametrize("options", ["", LINEAR])
def test_both_protocols_report_clean_and_the_eight_subsets(options, pretrained, colours, tmp_path, capsys):
    results = probe(pretrained["dino"], colours, tmp_path, options)
    assert (results["samples"], results["clean"]) == (5, 100)
    names = [condition["name"] for condition in results["conditions"]]
    assert names == ["PD-T", "PD-B", "PD-L", "PD-R", "PD-TI", "PD-BI", "PD-LI", "PD-RI"]
    assert [condition["top1"] for condition in results["conditions"][4:]] == [100] * 4
    assert "PD-RI" in capsys.readouterr().out


def test_a_built_set_gives_the_figures_of_distorting_on_the_fly(pretrained, specimens, tmp_path):
    data = tmp_path / "data"
    for split, others in (("train", "*[0-2].png"), ("val", "*[3-9].png")):
        shutil.copytree(specimens / "train", data / split, ignore=shutil.ignore_patterns(others))
    assert main(["make-pd", str(data / "val"), "--out", str(tmp_path / "pd"), "--lossless"]) == 0
    live = probe(pretrained["dino"], data, tmp_path / "live", "--neighbours 1")
    built = probe(pretrained["dino"], data, tmp_path / "built", f"--neighbours 1 --pd-set {tmp_path / 'pd'}")
    assert live["conditions"] == built["conditions"]
    assert len({condition["top1"] for condition in live["conditions"]}) > 1


def test_the_linear_probe_uses_mpd_and_leaves_the_backbone_frozen(specimens, colours, tmp_path):
    run = pretrain("simclr", specimens, tmp_path / "run", "--epochs 1 --mobius-prob 0 --mobius-padding-mode edge")
    settings = probe(run, colours, tmp_path / "mpd", LINEAR)["settings"]["probe"]
    assert (settings["mobius_prob"], settings["mobius_padding_mode"]) == (0.8, "edge")
    weights = checkpoint(tmp_path / "mpd")["state_dict"]
    assert all(torch.equal(weights[key], was) for key, was in load_backbone(run).state_dict(prefix="backbone.").items())
    probe(run, colours, tmp_path / "plain", f"{LINEAR} --mobius-prob 0")
    assert history(tmp_path / "mpd", "loss") != history(tmp_path / "plain", "loss")


def test_a_linear_probe_resumes_only_on_its_own_backbone(pretrained, specimens, tmp_path, capsys):
    first = probe(pretrained["simclr"], specimens, tmp_path, "--protocol linear --epochs 2")
    assert probe(pretrained["simclr"], specimens, tmp_path, "--protocol linear --resume") == first
    other = probe_arguments(pretrained["simclr"], specimens, tmp_path, "--protocol linear --resume --untrained")
    assert "another backbone" in refusal(other, capsys)


def test_untrained_means_the_weights_that_the_run_started_from(specimens, tmp_path):
    teacher, settings = read_pretrained(pretrain("dino", specimens, tmp_path, "--teacher-momentum 1 --epochs 1"))
    torch.testing.assert_close(initial_model(settings).backbone.state_dict(), teacher.state_dict(), rtol=0, atol=0)


def test_the_held_out_images_are_those_of_fine_tuning(colours):
    _, *splits = labelled_images(colours)
    for split, images in zip(("train", "test"), splits, strict=True):
        expected = {
            (sample["img_path"], sample["gt_label"]) for sample in ClassFolders(colours, split).load_data_list()
        }
        assert set(zip(map(str, images.paths), images.labels, strict=True)) == expected


def test_mistakes_are_named(pretrained, specimens, tmp_path, capsys):
    def message(data, options="", run=pretrained["simclr"]):
        return refusal(probe_arguments(run, data, tmp_path / "out", options), capsys)

    assert "needs labels" in message(specimens / "train/species_00")
    assert "--epochs belongs to --protocol linear" in message(specimens, "--epochs 3")
    assert "larger than the 21 images" in message(specimens, "--protocol linear --batch-size 64")
    assert "last.ckpt is missing" in message(specimens, run=tmp_path)
    data = shutil.copytree(specimens, tmp_path / "data")
    (data / "val/species_00/empty.jpg").touch()
    assert "empty.jpg is not an image" in message(data)
    (data / "val/species_00").rename(data / "val/other")
    assert "other is not one of the classes" in message(data)


def test_the_results_say_how_far_pretraining_had_come(specimens, colours, tmp_path):
    run = pretrain("simclr", specimens, tmp_path / "run", "--stop-after 1")
    settings = probe(run, colours, tmp_path / "out")["settings"]
    assert (settings["pretrained_epochs"], settings["pretraining"]["epochs"], settings["data"]) == (
        1,
        3,
        f".../{colours.name}",
    )
