import shutil
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.mm import reid
from tests.support import log_of

IdentityFolders = partial(reid.IdentityFolders, serialize_data=False)
ANIMALS = ("ada", "bo", "c3po", "dot", "émile", "fig")


def make(root, names, identities=ANIMALS):
    for number, identity in enumerate(identities):
        for name in names:
            (path := root / identity / name).parent.mkdir(parents=True, exist_ok=True)
            noise = np.random.default_rng(zlib.crc32(f"{root.name}/{identity}/{name}".encode())).random((12, 16, 3))
            Image.fromarray((6 * noise + (40 * number, 240 - 40 * number, 50)).astype(np.uint8)).save(path)
    return root


def listed(root, split, *keys):
    dataset = IdentityFolders(root, split)
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    return [tuple(sample[key] for key in keys) for sample in samples]


def test_whole_identities_are_held_out_and_a_lone_image_is_trained_on(tmp_path):
    make(make(tmp_path, ["1.png", "2.png", "3.png"]), ["1.png"], ["lone"])
    trained, scored, every = (set(IdentityFolders(tmp_path, split).CLASSES) for split in ("train", "val", "all"))
    assert (len(scored), trained & scored, trained | scored) == (2, set(), every)
    assert "lone" in trained
    assert set(listed(tmp_path, "train", "gt_label", "camera")) == {(label, None) for label in range(5)}
    assert listed(tmp_path, "test", "gt_label", "is_query") == [
        (0, True),
        (1, True),
        *[(0, False)] * 2,
        *[(1, False)] * 2,
    ]


@pytest.mark.parametrize(
    ("names", "cameras"),
    [
        (["0001_c1s1_01.png", "0001_c1s1_02.png", "0001_c21s1_01.png"], [1, 1, 21]),
        (["Cam 1/a.png", "Cam 1/b.png", "camera_2/a.png"], [1, 1, 2]),
        (["DSC01.png", "DSC02.png", "pic3.png"], [None] * 3),
        (["c1_a.png", "c2_a.png", "other.png"], [None] * 3),
        (["c1_a.png", "c1_b.png", "c1_c.png"], [None] * 3),  # no match from another camera
    ],
)
def test_cameras_count_if_every_image_has_one(tmp_path, names, cameras):
    samples = listed(make(tmp_path, names), "test", "gt_label", "camera", "is_query")
    assert [sample[1:] for sample in samples if sample[0] == 0] == list(zip(cameras, [True, False, False], strict=True))


def test_folders_of_your_own_for_testing_are_followed(tmp_path):
    make(tmp_path / "train", ["1.png"], ANIMALS[:2])
    make(tmp_path / "query", ["1.png"], ANIMALS[3:4])
    make(tmp_path / "gallery", ["1.png"], ANIMALS[2:4])
    assert ANIMALS[:2] == IdentityFolders(tmp_path).CLASSES
    assert listed(tmp_path, "val", "gt_label", "is_query") == [(0, True), (1, False), (0, False)]
    make(tmp_path / "val", ["1.png", "2.png"], ANIMALS[4:])
    assert {Path(path).parts[-3] for (path,) in listed(tmp_path, "val", "img_path")} == {"val"}
    assert {Path(path).parts[-3] for (path,) in listed(tmp_path, "test", "img_path")} == {"query", "gallery"}


def test_a_prepared_market_is_scored_on_its_queries_without_junk(tmp_path):
    make(tmp_path / "train", ["c1.png", "c2.png"], ANIMALS[:2])
    make(tmp_path / "val", ["c3.png"], ANIMALS[:2])
    make(tmp_path / "query", ["c1.png"], ["0005"])
    make(tmp_path / "gallery", ["c2.png"], ["-1", "0000", "0005"])
    assert listed(tmp_path, "val", "gt_label", "is_query") == [(0, True), (-1, False), (1, False), (0, False)]


def test_a_copy_of_a_query_is_no_match_for_it(tmp_path):
    for split, identities in (("train", ANIMALS[:2]), ("val", ["dot"])):
        make(tmp_path / split, ["1.png", "2.png"], identities)
    shutil.copy(tmp_path / "val/dot/1.png", tmp_path / "val/dot/3.png")
    assert [Path(path).name for (path,) in listed(tmp_path, "val", "img_path")] == ["1.png", "2.png"]


def test_too_little_data_is_named(tmp_path):
    with pytest.raises(InputError, match="has no folders with images"):
        IdentityFolders(tmp_path)
    with pytest.raises(InputError, match=r"four or more identities.*has 3.*split=all"):
        IdentityFolders(make(tmp_path / "few", ["1.png", "2.png"], ANIMALS[:3]))
    for split in ("train", "test"):
        make(tmp_path / "lone" / split, ["1.png"])
    with pytest.raises(InputError, match="none can be scored"):
        IdentityFolders(tmp_path / "lone", "test")


def test_from_folders_to_a_search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make(tmp_path / "animals", ["a.png", "bb.png", "ccc.png"])
    narrow = ["--cfg-options", "model.backbone.stem_channels=4", "model.backbone.base_channels=4"]
    short = ["model.backbone.init_cfg=None", "train_cfg.max_epochs=2"]
    assert main(["train", "reid/resnet18_folder", "--data-root", "animals", *narrow, *short]) == 0
    assert "reid/mAP: 100" in log_of("work_dirs/resnet18_folder")
    model = ["reid/resnet18_folder", "work_dirs/resnet18_folder/epoch_2.pth"]
    shutil.copy("animals/bo/a.png", "animals/ada/copy.png")
    assert main(["predict", *model, "animals/bo/a.png", "--gallery", "animals", "--top", "2", *narrow]) == 0
    assert Path("predictions/matches.csv").read_text().count("animals/bo/") == 4
