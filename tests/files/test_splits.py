import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageDraw

from mmcanon.errors import InputError
from mmcanon.files import HoldOut, find_copies, image_files, is_copy, refuse_splits_within

HERE = Path()


def scene(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)).resize((320, 240))


@pytest.fixture
def originals(tmp_path):
    for seed in range(4):
        scene(seed).save(tmp_path / f"{seed}.jpg", quality=95)
    return image_files(tmp_path)


def test_a_copy_is_found_however_it_was_saved(originals, tmp_path):
    (folder := tmp_path / "copies").mkdir()
    shutil.copy(originals[2], folder / "same.jpg")
    scene(2).save(folder / "lossless.png")
    scene(2).save(folder / "coarse.jpg", quality=50)
    scene(2).resize((160, 120)).save(folder / "small.webp")
    scene(2).resize((224, 224)).save(folder / "squashed.jpg")
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    scene(2).rotate(90, expand=True).save(folder / "tagged.jpg", exif=exif)
    assert find_copies(image_files(folder), originals) == dict.fromkeys(image_files(folder), originals[2])


def test_a_like_photo_is_no_copy(originals, tmp_path):
    (folder := tmp_path / "others").mkdir()
    ImageDraw.Draw(visited := scene(2)).ellipse((100, 100, 106, 106), "white", "black")
    visited.save(folder / "one more head.jpg")
    scene(2).rotate(3).save(folder / "next frame.jpg")
    scene(2).convert("L").save(folder / "grey.jpg")
    (folder / "broken.jpg").touch()
    assert find_copies([*image_files(folder), folder / "missing.jpg"], [*originals, folder / "broken.jpg"]) == {}


def test_a_changed_file_is_looked_at_again(originals):
    assert not is_copy(*originals[:2])
    shutil.copy(*originals[:2])
    assert is_copy(*originals[:2])


def test_a_large_set_is_compared_by_the_ends_of_its_files(originals, tmp_path, monkeypatch):
    monkeypatch.setattr("mmcanon.files._copies._MOST_FILES", 3)
    scene(1).save(tmp_path / "captioned.jpg", quality=95, comment="ours")
    scene(2).save(tmp_path / "lossless.png")
    found = find_copies([tmp_path / "captioned.jpg", tmp_path / "lossless.png"], originals)
    assert found == {tmp_path / "captioned.jpg": originals[1]}


def test_neighbouring_bees_and_like_pages_are_no_copies(real_data):
    for images in (image_files(real_data / "bees")[:300], image_files(real_data / "pages/articles")):
        assert find_copies(images[::2], images[1::2]) == {}


@given(st.lists(st.integers(0, 999), min_size=1, max_size=30, unique=True), st.integers(1, 30), st.integers(0, 9))
def test_what_was_trained_on_stays_so_when_more_is_added(numbers, count, seed):
    paths, hold_out = [Path(f"{number}.jpg") for number in numbers], HoldOut(seed=seed)
    trained = set(paths[:count]) - hold_out.choose(paths[:count], HERE)
    assert 0 < len(trained) < max(len(paths[:count]), 2)
    assert not trained & HoldOut(seed=seed, spared=hold_out.spared).choose(paths, HERE)


def test_the_share_that_is_held_out():
    paths = [Path(f"{number}.jpg") for number in range(2000)]
    assert len(HoldOut().choose(paths, HERE)) == pytest.approx(400, abs=40)
    assert sorted(int(path.stem) for path in HoldOut(version=1).choose(paths[:20], HERE)) == [2, 8, 9, 17]


@pytest.mark.parametrize(
    ("name", "is_split"),
    [
        *((name, True) for name in ("test", "Validation", "test_set", "val2017", "valid/a", "seg_test/a", "query/a")),
        *((name, False) for name in ("train", "valid", "test_tube", "contest/a", "valley/a")),
    ],
)
def test_a_folder_named_for_a_split_is_not_mixed_in(tmp_path, name, is_split):
    (tmp_path / name).mkdir(parents=True)
    refuse_splits_within(tmp_path)
    (tmp_path / name / "1.jpg").touch()
    if is_split:
        with pytest.raises(InputError, match="named like a split"):
            refuse_splits_within(tmp_path)
    else:
        refuse_splits_within(tmp_path)
