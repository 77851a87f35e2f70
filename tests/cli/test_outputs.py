"""A command replaces only its own earlier output of the same kind, and what is shared names no local folder."""

import json
import os
import pickle
import shutil
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.files import own_outputs, require_own, without_local_paths
from tests.ssl.support import pretrain_arguments
from tests.support import ROOT

STORED = ROOT / "tests/fixtures/0.2.0"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photo(specimens):
    return Path(shutil.copy(specimens / "val/species_00/000.png", "photo.png"))


def command(*arguments):
    return main(list(map(str, arguments)))


def ours_in(folder):
    return {path.name for path in own_outputs(Path(folder), [path.name for path in Path(folder).iterdir()])}


@pytest.mark.parametrize(
    ("line", "mine"),
    [
        ("preview PHOTO --out out/a.png", "a.png"),
        ("test RUN --out out/a.pkl", "a.pkl"),
        ("test RUN --out out/a.json --out-item metrics", "a.json"),
        ("test RUN --show-dir out", "3_0.png"),
        ("export backbone SSL --out out/a.pth", "a.pth"),
        ("explain RUN PHOTO --out out", "photo.png"),
        ("robustness RUN --out out", "results.json"),
        ("robustness RUN --out out", "polar.png"),
        ("probe SSL --data DATA --out out", "results.json"),
        ("demo --out out", "specimens/train/species_00/000.png"),
        ("pretrain", "history.json"),
        *(
            ("train CONFIG --work-dir out", name)
            for name in ("report.html", "bootstrap/a.png", "tiny_specimens_boot.py")
        ),
    ],
)
def test_a_file_of_the_users_is_refused_and_stays(line, mine, trained, specimens, photo, capsys):
    (mine := Path("out", mine)).parent.mkdir(parents=True)
    mine.write_bytes(content := photo.read_bytes() if mine.suffix == ".png" else b'{"my": 1}')
    config = trained / "tiny_specimens_boot.py"
    words = {"PHOTO": photo, "RUN": trained, "CONFIG": config, "SSL": STORED / "last.ckpt", "DATA": specimens}
    arguments = [words.get(word, word) for word in line.split()]
    assert command(*(pretrain_arguments("simclr", specimens, "out") if line == "pretrain" else arguments)) == 2
    assert "exists, and is not an earlier" in capsys.readouterr().err
    assert mine.read_bytes() == content


def test_make_pd_spares_a_file_that_the_user_added_to_its_set(photo):
    Path("source/a").mkdir(parents=True)
    shutil.copy(photo, "source/a")
    assert command("make-pd", "source", "--out", "out") == 0
    for folder in ("source", "out/PD-L"):
        shutil.copy(photo, f"{folder}/a/new.png")
    assert command("make-pd", "source", "--out", "out") == 2
    assert Path("out/PD-L/a/new.png").read_bytes() == photo.read_bytes()


def test_a_preview_replaces_its_own_and_keeps_one_that_lacks_the_tag(photo):
    for name in ("preview.png", "preview.jpg"):
        for view in ("top", "left"):
            assert command("preview", photo, "--views", view, "--out", name) == 0
        assert not Path("earlier-runs").exists()
        Image.fromarray(np.asarray(Image.open(name))).save(name)  # as 0.2.0 wrote it
        untagged = Path(name).read_bytes()
        assert command("preview", photo, "--views", "top", "--out", name) == 0
        assert Path("earlier-runs/1", name).read_bytes() == untagged
        shutil.rmtree("earlier-runs")
    assert ours_in(".") == {"preview.png"}


@pytest.mark.parametrize(
    ("name", "item"), [("a.pkl", "pred"), ("a.pkl", "metrics"), ("a.json", "metrics"), ("a.yaml", "metrics")]
)
def test_a_test_knows_its_own_results_but_not_as_another_kind(name, item, trained):
    assert command("test", trained, "--work-dir", "log", "--out", name, "--out-item", item) == 0
    require_own("test result", Path(name))
    with pytest.raises(InputError, match="not an earlier backbone"):
        require_own("backbone", Path(name))


@pytest.mark.parametrize("content", [{"a/1.jpg": 3}, {"labels": [1]}, ["a", "b"], []])
def test_a_users_labels_are_no_test_result(content):
    Path("a.json").write_text(json.dumps(content))
    Path("a.pkl").write_bytes(pickle.dumps(content))
    for name in ("a.json", "a.pkl"):
        with pytest.raises(InputError, match="not an earlier test result"):
            require_own("test result", Path(name))


def test_an_export_keeps_what_it_replaces_unless_that_is_the_same(trained):
    assert [command("export", "backbone", STORED / "last.ckpt", "--out", "a.pth") for _ in range(2)] == [0, 0]
    assert not Path("earlier-runs").exists()
    Path("a.csv").write_text("mine")
    assert command("export", "poses", trained, "--out", "a.csv", "--overwrite") == 0
    assert Path("earlier-runs/1/a.csv").read_text() == "mine"


def test_sheets_are_no_data_and_leave_with_their_photos(trained, photo):
    shutil.copy(photo, "other.png")
    assert command("explain", trained, photo, "other.png", "--degrees", 90, "--out", "out") == 0
    shutil.copy(photo, "out/mine.png")
    assert ours_in("out") == {"photo.png", "other.png"}
    photo.unlink()
    assert command("explain", trained, "other.png", "--degrees", 90, "--out", "out") == 0
    assert ours_in("out") == {"other.png"}
    assert [Path(folder, photo).exists() for folder in ("out", "out/earlier-runs/1")] == [False, True]
    assert "bootstrap" in ours_in(trained)


def test_shared_files_name_no_local_folder(specimens, tmp_path, tmp_path_factory):
    run = tmp_path_factory.mktemp("a run")
    assert (
        command("train", "canon/tiny_specimens_vanilla", "--data-root", specimens, "--work-dir", run, "--epochs", 1)
        == 0
    )
    assert command("export", "model", run, "--out", "model.pt2") == 0
    assert command("probe", STORED / "last.ckpt", "--data", specimens, "--out", ".", "--workers", 0) == 0
    with zipfile.ZipFile("model.pt2") as archive:
        shared = [*map(archive.read, archive.namelist()), (run / "report.html").read_bytes()]
    for folder in (tmp_path.parent, ROOT, Path(torch.__file__).parent):
        assert not any(os.fsencode(folder) in content for content in [*shared, Path("results.json").read_bytes()])


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("/home/me/my photos/val", ".../val"),
        ("key=../me/a.pth", "key=.../a.pth"),
        ("C:\\Users\\me\\data", ".../data"),
        ("ResNet on local-dir:/home/me/net; 5 weights", "ResNet on local-dir:.../net; 5 weights"),
        *((text, text) for text in ("work_dirs/run", "hf://timm/resnet", "1 / 2")),
    ],
)
def test_only_a_local_path_is_shortened(text, shared):
    assert without_local_paths({"a": [text, 1]}) == {"a": [shared, 1]}


def test_sigterm_keeps_what_ctrl_c_keeps_even_if_it_comes_twice(monkeypatch, capsys):
    def work(arguments):
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            signal.raise_signal(signal.SIGTERM)
            Path("saved").touch()
            raise

    monkeypatch.setattr("mmcanon.cli.commands.practice.run", work)
    before = signal.getsignal(signal.SIGTERM)
    assert (command("practice", "moths"), Path("saved").exists()) == (143, True)
    assert signal.getsignal(signal.SIGTERM) == before
    assert "interrupted" in capsys.readouterr().err
