import json
import re

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from mmengine.registry import init_default_scope

import mmcanon
from mmcanon.canon.scorers.paper._factored import Factors
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.files import read_image
from mmcanon.mm.config import load_config
from mmcanon.mm.export import ExportWrapper, export_model, format_of
from mmcanon.mm.inference import TrainedModel, build_model
from tests.support import ROOT, python, tiny_config, train

WITHOUT_MM = """
import json, sys, torch
sys.modules.update(dict.fromkeys(["mmcanon", "mmcv", "mmengine", "mmpretrain"]))
about = {"mmcanon.json": ""}
model = torch.export.load("model.pt2", extra_files=about).module()
torch.save([list(map(model, torch.load("images.pt"))), json.loads(about["mmcanon.json"])], "answer.pt")
"""
ONE_STAGE = {"num_stages": 1, "strides": [1], "dilations": [1], "out_indices": [0]}


@pytest.fixture(scope="module")
def trained(specimens, tmp_path_factory):
    """Shallower than the shared run, since tracing takes time for each layer."""
    work_dir = tmp_path_factory.mktemp("shallow")
    config = tiny_config(specimens, work_dir, model__head__in_channels=4)
    config.model.backbone |= ONE_STAGE
    train(config)
    return work_dir


def export(trained, out, *options):
    return main(["export", "model", str(trained), "--out", str(out), *options])


def test_onnx_runtime_matches_predict_without_the_data(trained, specimens, tmp_path, monkeypatch):
    assert export(trained, tmp_path / "model.onnx", "--data-root", "nowhere") == 0
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.get_inputs()[0].shape == ["batch", "height", "width", 3]
    photos, model = list(map(read_image, sorted(specimens.glob("val/*/*.png")))), mmcanon.load(trained, device="cpu")
    for size in (64, 64), (21, 20), (100, 90), (200, 330), (800, 700):
        batch = np.stack([cv2.resize(photo, size) for photo in photos])
        (scores, angle, scale, _), expected = session.run(None, {"images": batch}), model.predict(batch)
        np.testing.assert_allclose(scores, [one.scores for one in expected], atol=1e-3)
        np.testing.assert_allclose(angle, [one.pose.degrees for one in expected], atol=0.5)
        assert scale.tolist() == [1] * 6

    (tmp_path / "photo.jpg").write_bytes((specimens / "val/species_00/000.png").read_bytes())
    monkeypatch.chdir(tmp_path)
    snippet = re.search(
        r"```python\n(import json.*?)```", (ROOT / "docs/export.md").read_text(encoding="utf-8"), re.DOTALL
    )
    exec(snippet[1], names := {})
    np.testing.assert_allclose(names["scores"][0], model.predict("photo.jpg")[0].scores, atol=1e-4)
    assert names["about"]["classes"] == ["species_00", "species_01", "species_02"]
    assert [names["about"][key] for key in ("version", "size", "least_side")] == [2, None, 192]


def untrained(specimens, folder, name="canon/tiny_specimens_boot", backbone=None, size=(64, 64), **options):
    config = tiny_config(specimens, folder, name, model__head__num_classes=3, **options)
    config.model.backbone |= ONE_STAGE
    config.model.backbone = backbone or config.model.backbone
    config.model.head.in_channels = 4
    init_default_scope("mmpretrain")
    model = build_model(config)
    torch.nn.init.normal_(model.head.fc.weight)
    torch.save(model.state_dict(), folder / "weights.pth")
    return ExportWrapper(TrainedModel(config, str(folder / "weights.pth"), "cpu"), size)


def test_scales_and_inference_options_are_exported(specimens, tmp_path):
    neck = {"scorer__scales": 3, "passes": 2, "mirror": True, "min_confidence": 0.05}
    options = {f"model__canonicalizer__{name}": value for name, value in neck.items()}
    classifier = untrained(specimens, tmp_path, model__top_poses=2, model__classifier_size=40, **options)
    classifier.model.canonicalizer.scorer.layers = torch.nn.Conv2d(3, 3, (24, 1))  # tracing takes time for each layer
    assert export_model(classifier, format_of(tmp_path / "model.onnx"), tmp_path / "model.onnx")["scores"] < 1e-4


def test_a_scorer_with_layers_for_the_cpu_is_exported(specimens, tmp_path, monkeypatch):
    """At this width, the last stage has the 32 fields from which a CPU takes the factored convolution."""
    calls, convolve = [], Factors.convolve
    monkeypatch.setattr(Factors, "convolve", lambda *arguments: calls.append(1) or convolve(*arguments))
    scorer = {"_delete_": True, "type": "mmcanon.SteerableResNet", "width": 4, "input_size": 33}
    classifier, out = untrained(specimens, tmp_path, model__canonicalizer__scorer=scorer), tmp_path / "model.pt2"
    assert export_model(classifier, format_of(out), out)["scores"] < 1e-4
    assert calls  # for the reference, which the file matches without it


def test_a_plain_classifier_has_scores_only_and_a_file_that_differs_is_not_kept(specimens, tmp_path):
    classifier, out = untrained(specimens, tmp_path, "canon/tiny_specimens_vanilla"), tmp_path / "model.pt2"
    assert export_model(classifier, format_of(out), out)["scores"] < 1e-6
    kept, about = out.read_bytes(), {"mmcanon.json": ""}
    torch.export.load(out, extra_files=about)
    about = json.loads(about["mmcanon.json"])
    assert (list(about["outputs"]), about["size"], about["built_in"]) == (["scores"], [64, 64], [])
    assert "shorter side to 64" in about["preprocessing"][1]

    head, predict = classifier.model.head, classifier.model.head.predict
    head.predict = lambda features, samples: predict([-part for part in features], samples)
    with pytest.raises(InputError, match="scores would differ"):
        export_model(classifier, format_of(out), out)
    assert out.read_bytes() == kept


def test_swin_takes_any_batch_size_and_still_computes_the_same(specimens, tmp_path):
    arch = {"embed_dims": 4, "depths": [1], "num_heads": [1]}
    swin = {"type": "SwinTransformer", "arch": arch, "img_size": 64, "window_size": 4, "out_indices": [0]}
    classifier = untrained(specimens, tmp_path, "canon/tiny_specimens_vanilla", swin)
    assert export_model(classifier, format_of(tmp_path / "swin.pt2"), tmp_path / "swin.pt2")["scores"] < 1e-6
    attention, windows = classifier.model.backbone.stages[0].blocks[0].attn, torch.rand(12, 4, 4, 5)
    assert attention.window_reverse(windows, 8, 12, 4).equal(type(attention).window_reverse(windows, 8, 12, 4))


def test_mistakes_are_named_and_nothing_is_replaced(trained, tmp_path, capsys):
    (tmp_path / "mine.onnx").write_text("mine")
    for out, options, cause in [
        (tmp_path / "mine.onnx", [], "--overwrite"),
        (tmp_path / "model.bin", [], "must end in .onnx"),
        (trained / "epoch_2.pth", ["--overwrite"], "the checkpoint itself"),
        (tmp_path / "model.onnx", ["--size", "32", "32"], "gives 64 x 64"),
    ]:
        assert export(trained, out, *options) == 2
        assert cause in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("loads_files", [True, False])
def test_red_reaches_the_model_where_its_pipeline_puts_it(specimens, tmp_path, loads_files):
    config = tiny_config(specimens, tmp_path, "canon/tiny_specimens_vanilla", model__head__num_classes=3)
    config.data_preprocessor = {"mean": [0, 0, 0], "std": [1, 1, 1], "to_rgb": loads_files}
    del config.test_dataloader.dataset.pipeline[: 0 if loads_files else 1]
    init_default_scope("mmpretrain")
    torch.save({"state_dict": build_model(config).state_dict()}, tmp_path / "weights.pth")
    model, seen = TrainedModel(config, str(tmp_path / "weights.pth"), "cpu"), []
    model.model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, :, 32, 32].tolist()))
    red = torch.tensor([255, 0, 0], dtype=torch.uint8).expand(1, 64, 64, 3)
    ExportWrapper(model)(red)
    ExportWrapper(model, (64, 64))(red.permute(0, 3, 1, 2).float())
    assert seen == [[255, 0, 0]] * 2


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"type": "mmcanon.RandomSquareResize", "size": 64}, "RandomSquareResize cannot be exported,"),
        ({"type": "Resize", "scale": 64, "interpolation": "area"}, "Resize cannot be exported with these settings"),
        ({"type": "ResizeEdge", "scale": 64}, "different sizes"),
        ({"type": "CenterCrop", "crop_size": 64}, "different sizes"),  # a small photo stays small
    ],
)
def test_a_pipeline_that_cannot_be_built_in_is_left_to_the_user(trained, step, cause):
    config = load_config(trained / "tiny_specimens_boot.py")
    config.test_dataloader.dataset.pipeline[1] = step
    model = TrainedModel(config, str(trained / "epoch_2.pth"), "cpu")
    with pytest.raises(InputError, match=f"{cause}.* --size H W"):
        ExportWrapper(model)
    assert "float32 (batch, 3, 64, 64)" in ExportWrapper(model, (64, 64)).description()["input"]


def test_steps_that_give_other_pixels_than_the_pipeline_are_refused(trained, tmp_path):
    model = mmcanon.load(trained, device="cpu")
    model.steps[2].transform = lambda results: results
    with pytest.raises(InputError, match="other pixels"):
        export_model(ExportWrapper(model), format_of(tmp_path / "model.pt2"), tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())


def test_a_counter_finds_the_same_heads_in_each_photos_own_pixels_without_mmpretrain(counter, crowds, tmp_path):
    assert export(counter, tmp_path / "model.pt2", "--cfg-options", "model.tile_size=512") == 0
    model = mmcanon.load(counter, device="cpu")
    photos = np.stack([read_image(crowds / f"test/{index}.png") for index in range(5)])
    batches = photos, photos[:1], photos[2:3, :7, :5], np.tile(photos[2:], (1, 3, 2, 1))[:, 3:, 5:]
    torch.save(list(map(torch.tensor, batches)), tmp_path / "images.pt")
    python("-c", WITHOUT_MM, cwd=tmp_path)
    answers, about = torch.load(tmp_path / "answer.pt")
    assert (list(about["outputs"]), about["classes"]) == (["count", "points", "scores"], None)
    for batch, outputs in zip(batches, answers, strict=True):
        (count, points, scores), expected = map(np.asarray, outputs), model.predict(batch)
        assert count.tolist() == [one.count for one in expected]
        np.testing.assert_allclose(points, np.concatenate([one.points for one in expected]), atol=0.1)
        np.testing.assert_allclose(scores, np.concatenate([one.scores for one in expected]), atol=0.03)
    assert count.min() > 10

    exported, found = model.task.exported(model.model), {"count": count, "points": points + 0.2, "scores": scores}
    assert abs(exported.differences(found, expected)["points"]).max() == pytest.approx(0.2, abs=0.05)
    nobody = {"count": 0 * count, "points": points[:0], "scores": scores[:0]}
    assert exported.differences(nobody, expected)["count"] > 30


def test_a_reidentifier_gives_the_same_embedding(tmp_path):
    backbone = {"type": "ResNet", "depth": 18, "stem_channels": 4, "base_channels": 4, "_delete_": True, **ONE_STAGE}
    options = {"model.backbone": backbone, "model.head": {"num_classes": 2, "stripes": 2}}
    config = load_config("reid/resnet18_folder", None, options)
    init_default_scope("mmpretrain")
    torch.save(build_model(config).state_dict(), tmp_path / "weights.pth")
    model, out = TrainedModel(config, str(tmp_path / "weights.pth"), "cpu"), tmp_path / "model.onnx"
    export_model(ExportWrapper(model), format_of(out), out)
    photo = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8), (900, 300))
    (embedding,) = onnxruntime.InferenceSession(out).run(["embedding"], {"images": photo[None]})
    np.testing.assert_allclose(embedding[0], model.predict(photo)[0].embedding, atol=1e-3)
