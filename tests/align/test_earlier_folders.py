"""An output folder of any release carries on, with the corrections that were made in it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mmcanon.align import Settings
from mmcanon.align._results import Results
from mmcanon.canon import Canonicalizer, read_poses
from mmcanon.cli import main
from mmcanon.errors import WeightsUnavailableError
from tests.support import ROOT

FIXTURES = ROOT / "tests/fixtures"
CORRECTED = "path,angle\nspecies_00/000.png,90\nspecies_01/000.png,0\n"


@pytest.mark.parametrize("is_everyday", [False, True])
def test_a_folder_of_version_0_2_keeps_its_corrections_and_copies(tmp_path, monkeypatch, is_everyday):
    monkeypatch.chdir(tmp_path)
    source = shutil.copytree(FIXTURES / "0.1.0/specimens/val", tmp_path / "photos")
    out = shutil.copytree(FIXTURES / "0.2.0/aligned_folder", tmp_path / "out")
    shutil.copytree(FIXTURES / "0.2.0/backbone", "backbone")
    record = json.loads((out / "align.json").read_bytes())
    record["settings"]["source"] = str(source)
    options = ["--backbone=backbone", "--upright=photo", "--epochs=1"]
    if is_everyday:  # the stored canonicalizer stands in for that version's head, which differs from today's
        try:
            Canonicalizer.load("everyday")
        except WeightsUnavailableError:
            pytest.skip("the pretrained weights cannot be downloaded")
        record["settings"] = {"source": str(source), "canonicalizer": "5055d299ed1f", "scorer": "polar"}
        options = ["--canonicalizer=everyday"]
        monkeypatch.setattr("mmcanon.align._canonicalizer.Canonicalizer.load", with_local_backbone(out))
    (out / "align.json").write_text(json.dumps(record))
    with closing(sqlite3.connect(out / ".align-cache/photos.sqlite")) as cache, cache:
        for path in source.glob("*/*"):  # as if the photos had lain here then
            stamp = repr((str(path), path.stat().st_size, path.stat().st_mtime_ns, 168, 2))
            name = path.relative_to(source).as_posix()
            cache.execute("UPDATE thumbnails_v1 SET stamp = ? WHERE name = ?", (stamp.encode(), name.encode()))
    (out / "poses.csv").write_text(CORRECTED)
    (out / "aligned/species_01/000.png").write_text("retouched")
    monkeypatch.setattr("mmcanon.align._samples.read_view", lambda *_: pytest.fail("a thumbnail is made anew"))
    monkeypatch.setattr("mmcanon.align._run.write_report", lambda *_, **__: None)
    shutil.copy(out / "canonicalizer.safetensors", "before.safetensors")

    assert main(["align", "photos", "--out=out", "--write-images", *options]) == 0
    assert (out / "poses.csv").read_text() == CORRECTED
    assert (out / "canonicalizer.safetensors").read_bytes() == Path("before.safetensors").read_bytes()
    assert (out / "earlier-runs/1/aligned/species_01/000.png").read_text() == "retouched"
    assert len(list((out / "aligned").glob("*/*.png"))) == 2


def with_local_backbone(out, load=Canonicalizer.load):
    return lambda file, backbone: load(file, backbone="backbone" if file.resolve().parent == out else backbone)


def test_the_record_and_the_poses_of_a_video():
    folder = FIXTURES / "0.3.0/aligned_video"
    settings = Settings(Path("/data/beetles/video.mp4"), "auto", boxes=Path("/data/beetles/tracks.txt"))
    results = Results(folder, settings, overwrite=False)
    results.require_ours(writes_copies=False)  # the same command would carry on
    assert (results.record["upright"], results.record["verdict"]["found"]) == ("subject", True)
    rows = read_poses(folder / "poses.csv", key=("frame", "track"))
    assert [row.path for row in rows[3:5]] == ["frame 1, track 4", "frame 2, track 1"]
    assert rows[0].degrees == -16.16
