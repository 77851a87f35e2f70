import html
import json
import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from mmcanon.align import _copies, _poses, _samples
from mmcanon.canon import Canonicalizer, PolarScorer, read_poses
from mmcanon.canon.fitting._from_prior import _Run
from mmcanon.cli import main
from mmcanon.files import locked_folder, read_csv

ODD_NAMES = ["=1+1.png", "<script>&\"'.PNG", "größe; 蛾/-a, b.png", os.fsdecode(b"latin\xfc.png")]


def align(source, out, *options):
    scorer = [] if {"--scorer", "--canonicalizer"} & set(options) else ["--scorer", "polar", "--accept"]
    return main(["align", str(source), "--out", str(out), *scorer, *map(str, options)])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".align-cache" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def photos(specimens, tmp_path_factory):
    folder = shutil.copytree(specimens / "val", tmp_path_factory.mktemp("align") / "photos")
    (folder / ODD_NAMES[2]).parent.mkdir()
    for name in ODD_NAMES:
        shutil.copy(specimens / "train/species_00/000.png", folder / name)
    Image.new("RGB", (90, 60), "white").save(folder / "blank.jpg")
    (folder / "<b>broken.jpg").write_text("no picture")
    (folder / "notes.txt").write_text("not an image, and not listed")
    return folder


@pytest.fixture(scope="module")
def finished(photos):
    before = contents(photos)
    assert align(photos, photos.with_name("out"), "--epochs", 2, "--write-images") == 0
    assert contents(photos) == before
    return photos.with_name("out")


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def test_each_readable_image_gets_a_row_and_a_copy_under_its_own_name(photos, finished):
    readable = contents(photos).keys() - {"<b>broken.jpg", "notes.txt"}
    rows = read_poses(finished / "poses.csv")
    assert sorted(row.path for row in rows) == sorted(readable) == sorted(contents(finished / "aligned"))
    assert min(rows, key=lambda row: row.confidence).path == "blank.jpg"
    assert (finished / "poses.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,angle,scale,confidence\r\n")
    assert json.loads((finished / "align.json").read_bytes())["unreadable"] == {"<b>broken.jpg": "is not an image"}


def test_the_report_stands_alone_and_names_stay_text(finished):
    page = (finished / "report.html").read_text(encoding="utf-8")
    assert {*ODD_NAMES[:3], "<b>broken.jpg"} <= set(map(html.unescape, re.findall('"path">([^<]*)</bdi>', page)))
    assert page.count("<script") == 1
    assert all(link.startswith(("data:image/", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert "Variance by round" in page


def test_a_run_that_is_stopped_at_every_step_ends_the_same_and_repeats_no_work(photos, finished, tmp_path, monkeypatch):
    done = []

    def stop_once(owner, name, after):
        real, stops = getattr(owner, name), [KeyboardInterrupt]

        def step(*arguments, **options):
            if done.count(name) >= after and stops:
                raise stops.pop()
            done.append(name)
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, step)

    monkeypatch.setattr("mmcanon.align._photos._QUEUED", 1)
    stop_once(_samples, "read_view", after=5)
    stop_once(_Run, "run_epoch", after=1)
    stop_once(_poses, "write_poses", after=0)
    stop_once(_copies, "aligned_copy", after=3)
    statuses = [align(photos, tmp_path, "--epochs", 2, "--write-images", "--overwrite") for _ in range(5)]
    assert statuses == [130, 130, 130, 130, 0]
    assert contents(tmp_path) == contents(finished)
    # Only the broken file, which comes first, is tried again on each run.
    assert [done.count(name) for name in ("read_view", "run_epoch", "aligned_copy")] == [11 + 5, 2, 11]


def test_corrections_are_kept_and_reach_the_copies(photos, out):
    corrected = "angle;path\r\n90,0;species_01/000.png\r\n"
    (out / "poses.csv").write_text(corrected, newline="")
    assert align(photos, out, "--epochs", 2, "--write-images") == 0
    assert (out / "poses.csv").read_bytes() == corrected.encode()
    original, copy = (np.asarray(Image.open(folder / "species_01/000.png")) for folder in (photos, out / "aligned"))
    np.testing.assert_array_equal(copy, np.rot90(original, -1))


def test_new_and_replaced_photos_are_taken_in_and_all_corrections_survive(photos, finished, tmp_path, capsys):
    source, out = shutil.copytree(photos / "species_00", tmp_path / "source"), tmp_path / "out"
    for name in ("deleted.png", "unwanted.png"):
        shutil.copy(source / "000.png", source / name)
    assert align(source, out, "--canonicalizer", finished, "--write-images") == 0
    first = {row.path: row.degrees for row in read_poses(out / "poses.csv")}
    corrected = "Path;Angle;My note\n000.png;-12,5;=checked\n001.png;7;\ndeleted.png;0;\n"
    (out / "poses.csv").write_text(corrected)
    (out / "aligned/000.png").write_text("retouched")
    (source / "deleted.png").rename(source / "new.png")
    Image.open(source / "001.png").rotate(90).save(source / "001.png")

    assert align(source, out, "--canonicalizer", finished, "--write-images") == 0
    assert "deleted.png in line 3" in capsys.readouterr().err
    now = {row.path: row.degrees for row in read_poses(out / "poses.csv")}
    assert (now.pop("001.png") - first["001.png"]) % 360 == pytest.approx(90, abs=0.5)
    assert now == pytest.approx({"000.png": -12.5, "deleted.png": 0, "new.png": first["000.png"]}, abs=0.02)
    assert read_csv(out / "poses.csv", ["my_note"])[0].text("my_note") == "=checked"
    earlier = contents(out / "earlier-runs/1")
    assert earlier.keys() == {"poses.csv", "aligned/000.png", "aligned/deleted.png", "aligned/unwanted.png"}
    assert (earlier["poses.csv"], earlier["aligned/000.png"]) == (corrected.encode(), b"retouched")
    assert (out / "aligned/new.png").exists()


def test_a_canonicalizer_serves_another_folder_and_angles_are_counter_clockwise(photos, finished, out, tmp_path):
    (tmp_path / "new").mkdir()
    Image.open(photos / "species_00/000.png").rotate(90).save(tmp_path / "new/turned.png")
    (out / "aligned/mine.txt").write_text("mine")
    assert align(tmp_path / "new", out, "--canonicalizer", out, "--overwrite") == 0
    (turned,) = read_poses(out / "poses.csv")
    (upright,) = (row for row in read_poses(finished / "poses.csv") if row.path == "species_00/000.png")
    assert (turned.degrees - upright.degrees) % 360 == pytest.approx(90, abs=0.5)
    assert contents(out)["canonicalizer.safetensors"] == contents(finished)["canonicalizer.safetensors"]
    assert list(contents(out / "aligned")) == ["mine.txt"]
    assert contents(out / "earlier-runs/1") == contents(finished)


def test_a_scorer_that_reads_whole_pictures_gets_them_and_not_their_thumbnails(photos, finished, tmp_path, monkeypatch):
    shapes, estimate = [], Canonicalizer.estimate
    monkeypatch.setattr(PolarScorer, "reads_whole_picture", True)
    monkeypatch.setattr(Canonicalizer, "estimate", lambda *given: shapes.append(given[1].shape) or estimate(*given))
    (tmp_path / "new").mkdir()
    Image.open(photos / "species_00/000.png").resize((200, 130)).save(tmp_path / "new/wide.png")
    assert align(tmp_path / "new", tmp_path / "out", "--canonicalizer", finished) == 0
    assert shapes[0] == (1, 3, 130, 200)


def test_bad_options_cost_no_results_even_with_overwrite(photos, finished, out):
    assert align(photos, out, "--scorer", "pretrained", "--scale", "--overwrite") == 2
    assert contents(out) == contents(finished)


def test_other_results_are_not_replaced_unasked(photos, finished, out, tmp_path, capsys):
    def refusal(*arguments):
        assert align(*arguments) == 2
        return capsys.readouterr().err

    assert "epochs was 2 (now: 3)" in refusal(photos, out, "--epochs", 3)
    assert "source was" in refusal(photos / "species_00", out, "--epochs", 2)
    with locked_folder(out):
        assert "Another mmcanon run" in refusal(photos, out, "--epochs", 2)
    assert contents(out) == contents(finished)

    (tmp_path / "poses.csv").write_text("mine")
    assert "poses.csv exists" in refusal(photos, tmp_path)
    assert (tmp_path / "poses.csv").read_text() == "mine"


def test_nothing_is_written_into_the_source(photos, tmp_path, capsys):
    (tmp_path / "link").symlink_to(photos)
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/aligned").symlink_to(photos / "species_00")
    inside = shutil.copytree(photos / "species_00", tmp_path / "aligned")
    before = sorted(photos.rglob("*"))
    for source, out in [
        (photos, photos),
        (photos, tmp_path / "link/out"),
        (photos, tmp_path / "linked"),
        (inside, tmp_path),
    ]:
        assert align(source, out, "--write-images", "--overwrite") == 2
        assert "would write into the source" in capsys.readouterr().err
    assert sorted(photos.rglob("*")) == before


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("nowhere", "", "is not a folder"),
        ("empty", "", "holds no images"),
        ("broken", "", "a.jpg is not an image"),
        ("photos", "--epochs 0", "--epochs must be"),
        ("photos", "--canonicalizer broken/a.jpg", "not a saved canonicalizer"),
        ("photos", "--turns 0", "--turns must lie"),
        ("photos", "--min-confidence 80", "--min-confidence must lie"),
        ("photos", "--device abacus", "Cannot use the device"),
        ("photos", "--lossless --level", "cannot go with --level"),
        ("photos", "--lossless --turns 8", "cannot go with --turns 8"),
        ("photos", "--clips", "--clips needs a video"),
        ("photos", "--boxes b.json --crop", "cannot go with --boxes"),
        ("photos", "--labels b.json --no-labels", "cannot go with --labels"),
        ("photos", "--centre", "--centre needs --scorer features"),
        ("photos", "--scorer features --scale", "--scale is for the polar scorer"),
        ("photos", "--scorer features --backbone nothing", "neither a timm model nor a folder"),
        ("photos", "--scorer features --backbone empty", "must hold the config.json"),
        ("photos", "--scorer features --anchors nowhere.csv", "Cannot read nowhere.csv"),
        ("photos", "--canonicalizer broken --seed 0", "--seed is for training"),
    ],
)
def test_mistakes_end_in_one_line(tmp_path, monkeypatch, capsys, source, options, cause):
    monkeypatch.chdir(tmp_path)
    for folder in ("empty", "broken", "photos"):
        (tmp_path / folder).mkdir()
    (tmp_path / "broken/a.jpg").write_text("no picture")
    Image.new("RGB", (8, 8)).save("photos/a.png")
    assert align(source, "out", *options.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_pictures_without_a_direction_fail_and_get_a_report_but_no_copies_unless_accepted(tmp_path, capsys):
    (tmp_path / "flat").mkdir()
    for shade in (0, 128, 255):
        Image.new("L", (40, 40), shade).save(tmp_path / f"flat/{shade}.png")
    command = tmp_path / "flat", tmp_path / "out", "--scorer", "polar", "--epochs", 1, "--write-images"
    assert align(*command) == 2
    assert "did not settle" in capsys.readouterr().err
    assert not (tmp_path / "out/aligned").exists()
    assert align(*command, "--accept") == 0
    assert len(contents(tmp_path / "out/aligned")) == 3
    assert "did not settle" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
