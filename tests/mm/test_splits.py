"""No dataset scores what was trained on, and a run keeps its split."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmcanon.errors import InputError, InputWarning
from mmcanon.mm.config import use_trained_classes
from mmcanon.mm.crowd.datasets import P2PNetLists, PointFolder
from mmcanon.mm.datasets import ClassFolders
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import open_run
from mmcanon.mm.reid import IdentityFolders
from mmcanon.registry import DATASETS
from tests.support import tiny_config, train

KINDS = [ClassFolders, IdentityFolders, PointFolder]


def draw(root, pictures):
    """Each name gets the picture of its number, and a head."""
    for name, number in pictures.items():
        (path := root / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (16, 16, 3), np.uint8)).save(path)
        path.with_suffix(".txt").write_text("5 5")
    return root


def grid(folders, numbers, pattern="{}/{}"):
    return {pattern.format(folder, number): 100 * folder + number for folder in folders for number in numbers}


def paths(dataset):
    return {Path(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))}


@pytest.mark.parametrize("kind", KINDS)
def test_no_held_out_image_is_a_copy_of_a_trained_one(tmp_path, kind):
    draw(tmp_path, grid(range(6), range(6)))
    victim = min(paths(kind(tmp_path, "val")))
    shutil.copy(max(paths(kind(tmp_path, "train"))), victim)
    with pytest.warns(InputWarning, match="1 of .* as copies"):
        assert victim not in paths(kind(tmp_path, "val"))


@pytest.mark.parametrize("kind", KINDS)
def test_copies_across_the_users_own_splits_are_not_scored(tmp_path, kind):
    draw(tmp_path, grid((0, 1), (0, 1), "train/{}/{}") | grid((0, 1), (2, 3), "val/{}/{}") | {"val/0/copy": 101})
    draw(tmp_path, grid((0, 1), (4, 5), "test/{}/{}") | {"test/0/copy": 0})
    for split in ("val", "test"):
        with pytest.warns(InputWarning, match="copy.png is a copy of"):
            assert len(paths(kind(tmp_path, split))) == 4


def test_lists_that_test_on_the_training_images_are_refused(tmp_path):
    draw(tmp_path, {"a": 0, "b": 0})
    (tmp_path / "train.list").write_text("a.png a.txt")
    (tmp_path / "test.list").write_text("b.png b.txt")
    with pytest.raises(InputError, match="all are copies"):
        P2PNetLists(tmp_path, "test")


@pytest.mark.parametrize("kind", KINDS)
def test_new_photos_and_folders_move_nothing_out_of_training(tmp_path, kind):
    draw(tmp_path, grid(range(6), range(6)) | grid(range(6, 12), [0]))
    trained = paths(kind(tmp_path, "train"))
    if kind is ClassFolders:  # only its run knows that a class once had one image
        trained = {path for path in trained if int(path.parent.name) < 6}
    assert trained <= paths(kind(draw(tmp_path, grid(range(14), range(9))), "train"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_test_folder_beside_the_others_is_refused(tmp_path, kind):
    draw(tmp_path, grid(range(4), range(2)) | {"test/0/9": 9})
    with pytest.raises(InputError, match="test is named like a split"):
        kind(tmp_path, "train")


def test_a_run_keeps_its_lone_images_and_an_earlier_releases_run_its_split(tmp_path):
    data = draw(tmp_path / "data", grid((0, 1), range(12)) | grid(range(2, 8), [0]))
    config = tiny_config(data, tmp_path / "run", "canon/tiny_specimens_vanilla", train_cfg__max_epochs=1)
    trained = paths(train(config).train_dataloader.dataset)

    def tested():
        opened, filename = open_run(tmp_path / "run", with_test_set=True)
        use_trained_classes(opened, torch.load(filename, weights_only=True))
        return paths(DATASETS.build(opened.test_dataloader.dataset))

    draw(data, grid(range(8), range(12)))
    assert trained & paths(ClassFolders(data, "test"))
    assert not trained & tested()

    checkpoint = torch.load(tmp_path / "run/epoch_1.pth", weights_only=True)
    del checkpoint["meta"]["dataset_meta"]["split_version"], checkpoint["meta"]["spared_lots"]
    torch.save(checkpoint, tmp_path / "run/epoch_1.pth")
    earlier = paths(ClassFolders(data, "val", trained_split={"version": 1}))
    assert len(earlier) == 2 * 8
    assert tested() == earlier != paths(ClassFolders(data, "val"))
    config.resume = True
    assert paths(build_runner(config).val_dataloader.dataset) == earlier
