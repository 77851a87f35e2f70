import os

import pytest

from mmcanon.errors import InputError, InputWarning
from mmcanon.files import PREDICTIONS_MARK, class_folders, image_files


def test_all_that_may_be_a_photo_is_listed_or_named(tmp_path):
    for name in ("ant/1.AVIF", "ant/2.CR2", "ant/1.txt", "bee/deep/1.heic", "wasp/1.nef", "loose.jpg", "ant/.DS_Store"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with pytest.warns(InputWarning) as caught:
        assert class_folders(tmp_path) == {"ant": [tmp_path / "ant/1.AVIF"], "bee": [tmp_path / "bee/deep/1.heic"]}
    named = [str(warning.message).partition("): ")[2].replace(f"{tmp_path}{os.sep}", "") for warning in caught]
    assert named == ["ant/2.CR2; wasp/1.nef", "wasp", "loose.jpg"]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    "name", ["#recycle", "@Recycle", "#snapshot", "@Recently-Snapshot", "$Recycle.Bin", ".Trashes"]
)
def test_a_systems_folder_holds_no_photos(tmp_path, name):
    touch(tmp_path, "recycled/1.jpg", f"{name}/1.jpg", f"recycled/{name}/1.jpg")
    assert class_folders(tmp_path) == {"recycled": [tmp_path / "recycled/1.jpg"]}


def test_our_outputs_are_read_only_when_they_are_asked_for(tmp_path):
    touch(tmp_path, "pictures/1.jpg", "out/aligned/1.jpg", "work/run/bootstrap/epoch_1.png")
    touch(tmp_path, f"day/{PREDICTIONS_MARK}", "day/pictures/2.jpg", "day/2.jpg", "day/earlier-runs/1/2.jpg")
    (tmp_path / "out/align.json").write_text('{"version": 1, "settings": {}}')
    assert image_files(tmp_path) == [tmp_path / "day/2.jpg", tmp_path / "pictures/1.jpg"]
    assert image_files(tmp_path / "out") == image_files(tmp_path / "out/aligned") == [tmp_path / "out/aligned/1.jpg"]


def test_very_deep_folders_are_refused(tmp_path):
    touch(tmp_path, "a/" * 100 + "1.jpg")
    assert len(image_files(tmp_path)) == 1
    touch(tmp_path, "a/" * 101 + "1.jpg")
    with pytest.raises(InputError, match="more than 100 deep"):
        image_files(tmp_path)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read every folder")
def test_a_closed_class_folder_is_refused(tmp_path):
    (tmp_path / "ant").mkdir(mode=0)
    with pytest.raises(InputError, match="ant cannot be read"):
        class_folders(tmp_path)
