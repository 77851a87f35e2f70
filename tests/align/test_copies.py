"""The folder of copies follows the photos, and loses no file of its user's."""

import os

import numpy as np
import pytest
from PIL import Image

from mmcanon.align._copies import write_copies
from mmcanon.errors import InputError, InputWarning
from mmcanon.geometry import Pose

QUARTER = Pose.from_degrees(90)


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("a.bmp", "b.bmp"):
        Image.new("L", (8, 4), 10).save(tmp_path / "photos" / name)
    return tmp_path / "photos", tmp_path / "out"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_copies_follow_a_removed_photo_and_one_that_changed_but_kept_its_date(folders):
    source, out = folders
    write_copies(source, {"a.bmp": QUARTER, "b.bmp": QUARTER}, out)
    before, status = files(out / "aligned"), (source / "a.bmp").stat()
    Image.new("L", (8, 4), 99).save(source / "a.bmp")
    os.utime(source / "a.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    Image.new("L", (1, 1)).save(out / "aligned/mine.png")
    write_copies(source, {"a.bmp": QUARTER}, out)
    assert np.array_equal(Image.open(out / "aligned/a.bmp"), np.full((8, 4), 99))
    assert files(out / "aligned").keys() == {"a.bmp", "mine.png"}
    assert files(out / "earlier-runs") == {"b.bmp": before["b.bmp"]}


def test_an_edited_copy_stays_until_its_pose_changes_and_is_then_moved_aside(folders):
    source, out = folders
    write_copies(source, {"a.bmp": QUARTER}, out)
    (out / "aligned/a.bmp").write_text("retouched")
    (out / "aligned/b.bmp").write_text("mine")
    write_copies(source, {"a.bmp": QUARTER}, out)
    assert not (out / "earlier-runs").exists()
    write_copies(source, {"a.bmp": Pose(), "b.bmp": Pose()}, out)
    assert files(out / "earlier-runs") == {"a.bmp": b"retouched", "b.bmp": b"mine"}
    assert files(out / "aligned") == files(source)


def test_the_copies_of_an_earlier_release_are_moved_aside(folders):
    source, out = folders
    (out / "aligned").mkdir(parents=True)
    for name in ("a.bmp", "deleted.jpg", "notes.txt"):
        (out / "aligned" / name).write_text("old")
    write_copies(source, {"a.bmp": QUARTER}, out)
    assert files(out / "earlier-runs") == {"a.bmp": b"old", "deleted.jpg": b"old"}
    assert files(out / "aligned").keys() == {"a.bmp", "notes.txt"}


def test_a_photo_that_is_damaged_later_loses_its_copy_and_the_others_go_on(folders):
    source, out = folders
    poses = {"a.bmp": QUARTER, "b.bmp": QUARTER}
    write_copies(source, poses, out)
    (source / "a.bmp").write_text("damaged")
    assert write_copies(source, poses, out) == {"a.bmp": "is not an image"}
    assert files(out / "aligned").keys() == {"b.bmp"}


def test_every_run_names_the_photo_and_the_part(folders):
    source, out = folders
    (source / "c.pgm").write_bytes(b"P5\n# a caption\n2 1\n255\nab")
    for _ in range(2):
        with pytest.warns(InputWarning, match=r"Copied without the comment: c\.pgm"):
            write_copies(source, {"a.bmp": QUARTER, "c.pgm": QUARTER}, out)


@pytest.mark.parametrize(
    ("pose", "crop", "cause"),
    [(QUARTER, True, "cropped"), (Pose.from_degrees(89), False, "see a.bmp"), (Pose(scale=2), False, "see a.bmp")],
)
def test_lossless_refuses_what_it_cannot_honour_before_it_writes(folders, pose, crop, cause):
    source, out = folders
    with pytest.raises(InputError, match=cause):
        write_copies(source, {"a.bmp": pose}, out, crop=crop, lossless=True)
    assert not out.exists()
