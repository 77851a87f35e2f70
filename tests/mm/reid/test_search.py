import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import mmcanon
from mmcanon.cli import main
from mmcanon.mm.reid import ClipReIdent, KeptFeatures
from mmcanon.reports import write_matches
from tests.mm.reid.released import CHECKPOINT


@pytest.fixture
def search(market, tmp_path, monkeypatch):
    """Runs the command in a copy of the data, and gives its status and how many images went through the model."""
    monkeypatch.chdir(shutil.copytree(market, tmp_path / "data"))
    Path("bounding_box_test").rename("gallery")
    Path("query/folder.jpg").unlink()
    counts, embed = [], ClipReIdent.embed
    monkeypatch.setattr(ClipReIdent, "embed", lambda model, inputs: counts.append(len(inputs)) or embed(model, inputs))

    def run(*flags, queries="query", gallery=("--gallery", "gallery"), checkpoint=CHECKPOINT):
        counts.clear()
        status = main(["predict", str(checkpoint), queries, *gallery, *flags])
        return status, sum(counts)

    return run


def matches(folder="predictions"):
    with Path(folder, "matches.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_table_ranks_the_gallery_by_the_models_similarities(search):
    assert search("--top", "4") == (0, 14)
    queries, gallery = (sorted(Path(folder).glob("[!.]*.jpg")) for folder in ("query", "gallery"))
    model = mmcanon.load(CHECKPOINT)
    first, second = (np.stack([one.embedding for one in model.predict(side)]) for side in (queries, gallery))
    similarities, places = torch.from_numpy(first @ second.T).topk(4)
    assert [(row["query"], int(row["rank"]), row["match"]) for row in matches()] == [
        (str(query), rank, str(gallery[place]))
        for query, nearest in zip(queries, places, strict=True)
        for rank, place in enumerate(nearest, start=1)
    ]
    np.testing.assert_allclose([float(row["similarity"]) for row in matches()], similarities.flatten(), atol=1e-4)
    assert Path("predictions/matches.html").read_text().count('<img src="data:image/jpeg') == 3 * 5


def test_only_new_content_is_computed_whatever_names_and_dates_say(search):
    search()
    first = matches()
    assert search() == (0, 0)
    assert matches() == first == matches("predictions/earlier-runs/1")

    changed, renamed, deleted = sorted(Path("gallery").glob("0*.jpg"))[:3]
    dates = changed.stat()
    shutil.copyfile("bounding_box_train/0002_c1s1_000151_00.jpg", changed)
    os.utime(changed, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    renamed.rename("gallery/renamed.jpg")
    deleted.unlink()
    assert search("--out", "kept", "--features", "predictions/features.safetensors") == (0, 1)
    assert search("--out", "anew") == (0, 13)
    for kept, anew in zip(matches("kept"), matches("anew"), strict=True):
        assert float(kept.pop("similarity")) == pytest.approx(float(anew.pop("similarity")), abs=2e-4)
        assert kept == anew


def test_other_weights_or_another_pipeline_start_anew(search):
    shutil.copyfile(CHECKPOINT, "model.pth")
    search(checkpoint="model.pth")
    stored = torch.load("model.pth")
    stored["state_dict"]["backbone.bn1.running_mean"] += 1
    torch.save(stored, "model.pth")
    assert search(checkpoint="model.pth") == (0, 14)
    assert search("--cfg-options", "test_dataloader.dataset.pipeline.1.size=48", checkpoint="model.pth") == (0, 14)


def test_a_query_is_not_its_own_match_and_a_broken_image_is_named_at_the_end(search, capsys):
    Path("gallery/broken.jpg").write_text("not a picture")
    assert search("--top", "99", "--no-pictures", queries=str(Path("gallery").absolute())) == (2, 11)
    assert "broken.jpg is not an image" in capsys.readouterr().err
    assert len(matches()) == 11 * 10
    assert all(Path(row["query"]).name != Path(row["match"]).name for row in matches())
    assert not Path("predictions/matches.html").exists()


def test_mistakes_are_named_and_no_file_of_the_users_is_replaced(search, capsys):
    Path("mine").mkdir()
    for name in ("mine/matches.html", "notes.txt", "broken.jpg"):
        Path(name).write_text("mine")
    for flags, options, cause in [
        ([], {"gallery": ()}, "name them with --gallery"),
        (["--top", "3"], {"gallery": ()}, "needs --gallery"),
        (["--top", "0"], {}, "--top must be 1 or more"),
        (["--gallery", "nowhere"], {}, "nowhere does not exist"),
        (["--out", "mine"], {}, "is not an earlier prediction"),
        (["--features", "notes.txt"], {}, "holds no features"),
        (["--features", "mine"], {}, "holds no features"),
        ([], {"queries": "broken.jpg"}, "broken.jpg is not an image"),
    ]:
        assert search(*flags, **options)[0] == 2
        assert cause in capsys.readouterr().err
    assert Path("notes.txt").read_text() == Path("mine/matches.html").read_text() == "mine"
    assert not Path("predictions").exists()


def test_an_interrupted_search_keeps_what_it_computed(market, tmp_path):
    done, left = sorted(market.glob("query/0*.jpg"))[:2]

    def interrupted():
        yield done, np.float32([0.6, 0.8])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        KeptFeatures(tmp_path / "kept", "model").add(interrupted())
    kept = KeptFeatures(tmp_path / "kept", "model")
    np.testing.assert_array_equal(kept.of([done]), np.float32([[0.6, 0.8]]))
    assert left not in kept


def test_the_page_shows_names_as_text_and_says_what_it_leaves_out(market, tmp_path):
    image = Path(shutil.copyfile(market / "query/folder.jpg", tmp_path / '"><script>.jpg'))
    queries = [Path(shutil.copyfile(image, tmp_path / f"{number}.jpg")) for number in range(25)]
    write_matches(tmp_path, {query: [(image, 0.5)] * 60 for query in queries}, 60, with_page=True)
    page = (tmp_path / "matches.html").read_text()
    assert "<script>" not in page
    assert all(part in page for part in ("&lt;script&gt;.jpg", "first 21 queries", "best 50 matches"))
    assert page.count("<img") == 21 * 51
    assert len(matches(tmp_path)) == 25 * 60
