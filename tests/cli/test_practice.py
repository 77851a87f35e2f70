"""The practice data are what the tutorials say, and the shipped configs read them."""

import numpy as np
import pytest
from mmengine.registry import init_default_scope
from mmpretrain.registry import DATASETS

from mmcanon.cli import main
from mmcanon.files import image_files, read_image
from mmcanon.mm.config import load_config


def drawn(name, tmp_path):
    assert main(["practice", name, "--out", str(tmp_path / name)]) == 0
    return tmp_path / name


def training_set(config, folder):
    config = load_config(config, str(folder))
    init_default_scope(config.default_scope)
    return DATASETS.build(config.train_dataloader.dataset)


def test_a_scenes_name_says_how_it_is_turned(tmp_path):
    paths = image_files(drawn("scenes", tmp_path))
    turns = [int(path.stem.split("_")[-1]) // 90 for path in paths]
    assert np.bincount(turns).tolist() == [18, 6, 6, 6]
    for path, turn in zip(paths, turns, strict=True):
        blue = np.rot90(read_image(path), -turn)[..., 2]
        assert blue[:20].mean() > blue[-20:].mean() + 50  # sky above grass


@pytest.mark.parametrize(("name", "config"), [("moths", "canon/folder_boot"), ("signs", "mobius/folder_tilt")])
def test_class_folders_have_twelve_classes(name, config, tmp_path):
    dataset = training_set(config, drawn(name, tmp_path))
    assert len(set(dataset.get_gt_labels())) == 12
    assert dataset[0]["inputs"].shape[0] == 3


def test_a_crowds_points_lie_on_faces(tmp_path):
    dataset = training_set("crowd/p2pnet_resnet18_folder", drawn("crowds", tmp_path))
    sample = dataset.get_data_info(0)
    x, y = np.asarray(sample["gt_points"]).astype(int).T
    red, green, blue = read_image(sample["img_path"])[y + 3, x].astype(int).T
    assert len(x) >= 10
    assert ((red > green) & (green > blue)).all()


def test_the_people_to_search_for_are_in_the_gallery_but_not_in_training(tmp_path):
    folder = drawn("people", tmp_path)
    train, gallery, query = (
        {path.name for path in (folder / name).iterdir()} for name in ("train", "gallery", "query")
    )
    assert query == gallery
    assert (len(train), len(query)) == (30, 15)
    assert not query & train


def test_a_folder_with_files_is_refused(tmp_path, capsys):
    (tmp_path / "00_turned_0.jpg").write_text("mine")
    assert main(["practice", "scenes", "--out", str(tmp_path)]) == 2
    assert "is not empty" in capsys.readouterr().err
    assert (tmp_path / "00_turned_0.jpg").read_text() == "mine"
