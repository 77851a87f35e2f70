import json
import os

import numpy as np
import pytest
from PIL import Image

from mmcanon.cli import main
from mmcanon.evaluation import PerspectiveRecipe, build_pd_set, subset_folders
from mmcanon.files import read_image
from mmcanon.geometry import Mobius

SUBSETS = {"PD-L", "PD-R", "PD-T", "PD-B", "PD-LI", "PD-RI", "PD-TI", "PD-BI"}
READABLE = {"a/turned.JPEG", "a/palette.png", "grün/cmyk.jpg", "grün/deep/16.tif", "grün/thin.png"}


@pytest.fixture
def source(tmp_path):
    root = tmp_path / "source"
    (root / "a").mkdir(parents=True)
    (root / "grün" / "deep").mkdir(parents=True)
    picture, exif = Image.effect_noise((40, 24), 40).convert("RGB"), Image.Exif()
    exif[0x0112] = 6
    picture.save(root / "a/turned.JPEG", exif=exif)
    picture.quantize().save(root / "a/palette.png", transparency=0)
    picture.convert("CMYK").save(root / "grün/cmyk.jpg")
    Image.fromarray(np.full((9, 9), 40_000, np.uint16)).save(root / "grün/deep/16.tif")
    Image.new("RGBA", (1, 9), "red").save(root / "grün/thin.png")
    for stray in ("a/.DS_Store", "a/._turned.JPEG", "a/notes.txt", "README.md", "a/broken.jpg"):
        (root / stray).write_text("no picture")
    return root


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def make(source, out, *options):
    return main(["make-pd", str(source), "--out", str(out), *options])


def test_builds_eight_subsets_lists_what_it_cannot_read_and_leaves_the_source_alone(source, tmp_path, capsys):
    before, out = contents(source), tmp_path / "pd"
    assert make(source, out) == 0
    assert contents(source) == before
    assert set(contents(out)) == {f"{subset}/{name}" for subset in SUBSETS for name in READABLE} | {"manifest.json"}
    manifest = json.loads((out / "manifest.json").read_bytes())
    assert (manifest["version"], manifest["complete"], list(manifest["unreadable"])) == (1, True, ["a/broken.jpg"])
    assert "broken.jpg is not an image" in capsys.readouterr().err
    assert read_image(out / "PD-L/a/turned.JPEG").shape == (40, 24, 3)


@pytest.mark.parametrize(("subset", "view", "padding"), [("PD-L", "left", "constant"), ("PD-BI", "bottom", "edge")])
def test_the_manifest_says_exactly_what_was_done(source, tmp_path, subset, view, padding):
    make(source, tmp_path / "pd", "--lossless")
    magnitude = json.loads((tmp_path / "pd/manifest.json").read_bytes())["magnitudes"]["a/turned.JPEG"][view]
    expected = Mobius.view(view, magnitude, d=0.75).warp_image(read_image(source / "a/turned.JPEG"), padding)
    np.testing.assert_array_equal(read_image(tmp_path / "pd" / subset / "a/turned.JPEG.png"), expected)


def test_an_interrupted_run_resumes_to_the_same_bytes_with_any_number_of_workers(source, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    make(source, whole, "--workers", "3")
    with pytest.raises(KeyboardInterrupt):
        build_pd_set(source, resumed, PerspectiveRecipe(), workers=1, on_progress=interrupt)
    with pytest.raises(ValueError, match="unfinished"):
        subset_folders(resumed)
    make(source, resumed, "--workers", "1")
    assert contents(resumed) == contents(whole)


def test_only_the_files_of_a_replaced_image_are_made_again_whatever_its_date(source, tmp_path):
    make(source, out := tmp_path / "pd")
    written_at = (out / "PD-T/a/palette.png").stat().st_mtime_ns
    Image.new("RGB", (5, 7), "blue").save(source / "grün/thin.png")
    os.utime(source / "grün/thin.png", (0, 0))
    assert make(source, out) == 0
    assert read_image(out / "PD-LI/grün/thin.png").shape == (7, 5, 3)
    assert (out / "PD-T/a/palette.png").stat().st_mtime_ns == written_at


def test_the_files_of_a_removed_image_are_moved_aside(source, tmp_path):
    make(source, out := tmp_path / "pd")
    made = (out / "PD-T/a/palette.png").read_bytes()
    (source / "a/palette.png").unlink()
    assert make(source, out) == 0
    assert not list(out.glob("PD-*/a/palette.png"))
    assert (out / "earlier-runs/1/PD-T/a/palette.png").read_bytes() == made


def test_mistakes_end_in_one_line_and_write_nothing(source, tmp_path, capsys):
    make(source, tmp_path / "pd")
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "foreign/PD-L").mkdir(parents=True)
    before = contents(tmp_path)
    capsys.readouterr()
    for arguments, message in [
        ((source, source), "into the source"),
        ((source, tmp_path / "link/pd"), "into the source"),
        ((tmp_path / "pd/PD-L", tmp_path / "pd"), "into the source"),
        ((source, tmp_path / "pd", "--seed", "1"), "started with seed 0"),
        ((source, tmp_path / "foreign"), "already holds PD-L"),
        ((source / "a", tmp_path / "new"), "no class folders"),
        ((source, tmp_path / "new", "--magnitude", "0.8"), "pole"),
        ((source, tmp_path / "new", "--workers", "0"), "at least 1"),
    ]:
        assert make(*arguments) == 2
        (line,) = capsys.readouterr().err.strip().splitlines()
        assert message in line
    assert contents(tmp_path) == before
