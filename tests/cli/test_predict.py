import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmcanon.cli import main
from mmcanon.evaluation import counting_metrics
from mmcanon.files import read_heads, read_image
from mmcanon.mm.config import load_config
from mmcanon.mm.inference import ClassifierEvaluator


@pytest.fixture
def count(counter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = [str(counter / "p2pnet_resnet18_folder.py"), str(counter / "epoch_12.pth")]
    return lambda *arguments: main(["predict", *model, *map(str, arguments), "--data-root", "nowhere"])


def table(name):
    with Path("predictions", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def heads_of(image):
    return [[float(row["x"]), float(row["y"])] for row in table("points.csv") if row["image"] == str(image)]


def test_heads_are_counted_located_and_drawn(count, crowds):
    assert count(crowds / "test") == 0
    images = sorted((crowds / "test").glob("*.png"))
    found = [heads_of(image) for image in images]
    counts = [(row["image"], int(row["count"])) for row in table("counts.csv")]
    assert counts == [(str(image), len(heads)) for image, heads in zip(images, found, strict=True)]
    assert found[0] == []
    assert counting_metrics(found, [read_heads(image.with_suffix(".csv")).points for image in images])["f1@4"] > 70
    x, y = np.round(max(found[2])).astype(int)
    assert read_image("predictions/pictures/2.png")[y, x].tolist() == [255, 230, 0]


def test_tiles_and_the_threshold(count, crowds):
    Image.fromarray(np.tile(read_image(crowds / "test/2.png"), (3, 12, 1))).save("wide.png")
    found = []
    for options in ([], ["--tile-size", 64], ["--threshold", 0.01]):
        assert count("wide.png", "--no-pictures", *options) == 0
        found.append(np.sort(heads_of("wide.png"), axis=0))
    np.testing.assert_allclose(found[0], found[1], atol=0.02)
    assert 50 < len(found[0]) < len(found[2])
    assert not Path("predictions/pictures").exists()


def test_odd_names_a_turned_photo_and_a_broken_file(count, crowds, capsys):
    Path("more").mkdir()
    for name in ("=1+1.png", "more/=1+1.png", "a, b.png.png"):
        shutil.copy(crowds / "test/2.png", name)
    exif = Image.Exif()
    exif[274] = 6
    Image.open("=1+1.png").rotate(90, expand=True).save("turned.jpg", exif=exif, quality=100)
    Path("broken.jpg").write_text("not a picture")
    Path("loop.jpg").symlink_to("loop.jpg")
    Path("raw.CR2").touch()
    for _ in range(2):  # the second run must not count the first one's pictures
        assert count(".") == 2
        said = capsys.readouterr().err
        assert all(part in said for part in ("broken.jpg is not an image", "loop.jpg is missing", "raw.CR2"))
        assert [row["image"] for row in table("counts.csv")] == [
            "'=1+1.png",
            "a, b.png.png",
            "more/=1+1.png",
            "turned.jpg",
        ]
    assert counting_metrics([heads_of("turned.jpg")], [heads_of("a, b.png.png")])["f1@4"] > 80
    assert len(list(Path("predictions/pictures").rglob("*.*"))) == 4


@pytest.mark.parametrize(
    ("image", "message"),
    [("missing.jpg", "does not exist"), ("empty", "no images"), ("predictions/pictures", "another --out")],
)
def test_mistakes_get_one_line(count, capsys, image, message):
    Path("empty").mkdir()
    Path("predictions/pictures").mkdir(parents=True)
    assert count(image) == 2
    assert message in capsys.readouterr().err


def test_earlier_predictions_are_moved_aside_with_their_corrections(count, crowds):
    assert count(crowds / "test/1.png") == 0
    Path("predictions/counts.csv").write_text("corrected")
    assert count(crowds / "test/2.png") == 0
    assert Path("predictions/earlier-runs/1/counts.csv").read_text() == "corrected"
    assert [path.name for path in Path("predictions/pictures").iterdir()] == ["2.png"]


def test_a_users_own_table_is_not_overwritten(count, crowds, capsys):
    Path("points.csv").write_text("image,x,y\na.jpg,1,2")
    assert count(crowds / "test", "--out", ".") == 2
    assert "not an earlier prediction" in capsys.readouterr().err
    assert Path("points.csv").read_text() == "image,x,y\na.jpg,1,2"


@pytest.mark.parametrize("name", ["counts.csv", "pictures/0.png"])
def test_nor_are_files_that_look_like_predictions(count, crowds, name):
    Path("pictures").mkdir()
    Path(name).write_text("image,count")
    assert count(crowds / "test", "--out", ".") == 2
    assert Path(name).read_text() == "image,count"


def test_a_classifier_says_what_it_says_in_testing_without_its_data(trained, specimens, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config, checkpoint = str(trained / "tiny_specimens_boot.py"), str(trained / "epoch_2.pth")
    command = ["predict", config, checkpoint, str(specimens / "val"), "--data-root", "nowhere"]
    assert main([*command, "--cfg-options", "model.head.num_classes=None"]) == 0
    rows, evaluator = table("labels.csv"), ClassifierEvaluator(load_config(config), checkpoint)
    assert len(rows) == len(list(Path("predictions/pictures").rglob("*.png"))) == 6
    for index, row in enumerate(rows):
        scores, pose = evaluator.predict(evaluator.dataset[index]["inputs"][None])
        assert row["image"] == evaluator.dataset.get_data_info(index)["img_path"]
        assert row["label"] == evaluator.dataset.metainfo["classes"][scores.argmax()]
        expected = scores.max().item(), pose.degrees.item(), pose.scale.item()
        assert [float(row[name]) for name in ("score", "angle", "scale")] == pytest.approx(expected, abs=0.02)
        inputs = evaluator.model.data_preprocessor({"inputs": evaluator.dataset[index]["inputs"][None]})["inputs"]
        confidence = evaluator.model.canonicalizer.estimate(inputs).confidence.item()
        assert float(row["confidence"]) == pytest.approx(confidence, abs=1e-3)
    assert main([*command, "--threshold", "0.3"]) == 2
    assert "crowd counting and re-identification only" in capsys.readouterr().err
