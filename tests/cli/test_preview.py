import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from mmcanon.cli import main
from mmcanon.evaluation import write_specimens
from mmcanon.files import read_image


@pytest.fixture(autouse=True)
def _work_in_a_folder_with_a_spotted_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = Image.new("RGB", (480, 320), "grey")
    picture.paste("blue", (100, 140, 140, 180))
    picture.save("spot.png")
    (tmp_path / "spot.csv").write_text("x,y\n120,160\n")


def test_each_spot_gets_a_dot_and_mirrored_spots_too():
    options = ["--views", "right", "--magnitudes", "0.3", "--padding-mode", "reflect"]
    assert main(["preview", "spot.png", "--points", "spot.csv", *options]) == 0
    sheet = read_image("preview.png")
    dots, count = ndimage.label((sheet == (255, 230, 0)).all(axis=2))
    assert count >= 2
    spots = ndimage.binary_fill_holes((sheet == (0, 0, 255)).all(axis=2))
    assert spots[dots > 0].all()


def test_by_default_all_views_are_drawn_at_five_strengths():
    assert main(["preview", "spot.png", "--out", "views.jpg"]) == 0
    height, width, _ = read_image("views.jpg").shape
    assert (height // 178, width // 240) == (8, 6)


def test_a_config_shows_its_pipelines_samples_in_their_true_colours(tmp_path):
    write_specimens(tmp_path / "moths", per_class=2, turned_share=0, seed=0, classes=2)
    (tmp_path / "config.py").write_text(
        "train_dataloader = dict(dataset=dict(type='CustomDataset', pipeline=[dict(type='LoadImageFromFile'),"
        "dict(type='mmcanon.RandomMobius', prob=1, d=0.75, fill=(255, 0, 0)), dict(type='PackInputs')]))"
    )
    sheets = []
    for seed in ("0", "0", "1"):
        assert main(["preview", "config.py", "--data-root", "moths", "--samples", "6", "--seed", seed]) == 0
        sheets.append(read_image("preview.png"))
    assert (sheets[0] == (0, 0, 255)).all(axis=2).mean() > 0.1
    assert np.array_equal(sheets[0], sheets[1])
    assert not np.array_equal(sheets[0], sheets[2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photo.jpg"], "photo.jpg is missing"),
        (["spot.png", "--out", "spot.png"], "would overwrite"),
        (["spot.png", "--views", "up"], "must be one of"),
        (["spot.png", "--views", "top", "--out", "views.txt"], "image format"),
        (["mobius/resnet18_eumoths"], "--data-root"),
    ],
)
def test_mistakes_are_named(arguments, message, capsys):
    assert main(["preview", *arguments]) == 2
    assert message in capsys.readouterr().err
