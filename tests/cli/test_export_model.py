import json
import re

import numpy as np
import onnxruntime
import pytest
import torch
from mmengine.registry import init_default_scope

from mmcanon.canon.scorers.paper._factored import Factors
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.export import ExportWrapper, export_model, format_of
from mmcanon.mm.inference import ClassifierEvaluator, TrainedModel, build_model
from tests.support import ROOT, python, tiny_config, train

WITHOUT_MM = """
import json, sys, torch
sys.modules.update(dict.fromkeys(["mmcanon", "mmcv", "mmengine", "mmpretrain"]))
about = {"mmcanon.json": ""}
model = torch.export.load("model.pt2", extra_files=about).module()
torch.save([model(torch.load("images.pt")), json.loads(about["mmcanon.json"])], "answer.pt")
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


@pytest.fixture(scope="module")
def answers(trained):
    """The test images in RGB, and what MMPretrain makes of them."""
    evaluator = ClassifierEvaluator(load_config(trained / "tiny_specimens_boot.py"), str(trained / "epoch_2.pth"))
    ((images, _),) = evaluator.batches(lambda steps: steps)
    return images.flip(1).float(), evaluator.predict(images)


def test_onnx_runtime_matches_mmpretrain_without_the_data(trained, specimens, answers, tmp_path, monkeypatch):
    images, expected = answers
    assert export(trained, tmp_path / "model.onnx", "--data-root", "nowhere") == 0
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    scores, angle, scale = session.run(["scores", "angle", "scale"], {"images": images.numpy()})
    np.testing.assert_allclose(scores, expected.scores, atol=1e-4)
    np.testing.assert_allclose(angle, expected.pose.degrees, atol=0.01)
    assert scale.tolist() == [1] * 6

    (tmp_path / "photo.jpg").write_bytes((specimens / "val/species_00/000.png").read_bytes())
    monkeypatch.chdir(tmp_path)
    snippet = re.search(
        r"```python\n(import json.*?)```", (ROOT / "docs/export.md").read_text(encoding="utf-8"), re.DOTALL
    )
    exec(snippet[1], names := {})
    np.testing.assert_allclose(names["scores"][0], expected.scores[0], atol=2e-3)
    assert names["about"]["classes"] == ["species_00", "species_01", "species_02"]


def test_a_torch_export_file_runs_without_mmpretrain(trained, answers, tmp_path):
    images, expected = answers
    assert export(trained, tmp_path / "model.pt2") == 0
    torch.save(images, tmp_path / "images.pt")
    python("-c", WITHOUT_MM, cwd=tmp_path)
    (scores, angle, _, _), about = torch.load(tmp_path / "answer.pt")
    torch.testing.assert_close(scores, expected.scores)
    torch.testing.assert_close(angle, expected.pose.degrees, atol=1e-3, rtol=0)
    assert about["size"] == [64, 64]
    assert "shorter side to 64" in about["preprocessing"][1]


def untrained(specimens, folder, name="canon/tiny_specimens_boot", backbone=None, **options):
    config = tiny_config(specimens, folder, name, model__head__num_classes=3, **options)
    config.model.backbone |= ONE_STAGE
    config.model.backbone = backbone or config.model.backbone
    config.model.head.in_channels = 4
    init_default_scope("mmpretrain")
    model = build_model(config)
    torch.nn.init.normal_(model.head.fc.weight)
    torch.save(model.state_dict(), folder / "weights.pth")
    return ExportWrapper(TrainedModel(config, str(folder / "weights.pth"), "cpu"))


def test_scales_and_inference_options_are_exported(specimens, tmp_path):
    neck = {"scorer__scales": 3, "passes": 2, "mirror": True, "min_confidence": 0.05}
    options = {f"model__canonicalizer__{name}": value for name, value in neck.items()}
    classifier = untrained(specimens, tmp_path, model__top_poses=2, model__classifier_size=40, **options)
    classifier.model.canonicalizer.scorer.layers = torch.nn.Conv2d(3, 3, (24, 1))  # tracing takes time for each layer
    assert export_model(classifier, format_of(tmp_path / "model.onnx"), tmp_path / "model.onnx") < 1e-4


def test_a_scorer_with_layers_for_the_cpu_is_exported(specimens, tmp_path, monkeypatch):
    """At this width, the last stage has the 32 fields from which a CPU takes the factored convolution."""
    calls, convolve = [], Factors.convolve
    monkeypatch.setattr(Factors, "convolve", lambda *arguments: calls.append(1) or convolve(*arguments))
    scorer = {"_delete_": True, "type": "mmcanon.SteerableResNet", "width": 4, "input_size": 33}
    classifier, out = untrained(specimens, tmp_path, model__canonicalizer__scorer=scorer), tmp_path / "model.pt2"
    assert export_model(classifier, format_of(out), out) < 1e-4
    assert calls  # for the reference, which the file matches without it


def test_a_plain_classifier_has_scores_only_and_a_file_that_differs_is_not_kept(specimens, tmp_path):
    classifier, out = untrained(specimens, tmp_path, "canon/tiny_specimens_vanilla"), tmp_path / "model.pt2"
    assert export_model(classifier, format_of(out), out) < 1e-6
    kept, about = out.read_bytes(), {"mmcanon.json": ""}
    torch.export.load(out, extra_files=about)
    assert list(json.loads(about["mmcanon.json"])["outputs"]) == ["scores"]

    head, predict = classifier.model.head, classifier.model.head.predict
    head.predict = lambda features, samples: predict([-part for part in features], samples)
    with pytest.raises(InputError, match="scores would differ"):
        export_model(classifier, format_of(out), out)
    assert out.read_bytes() == kept


def test_swin_takes_any_batch_size_and_still_computes_the_same(specimens, tmp_path):
    arch = {"embed_dims": 4, "depths": [1], "num_heads": [1]}
    swin = {"type": "SwinTransformer", "arch": arch, "img_size": 64, "window_size": 4, "out_indices": [0]}
    classifier = untrained(specimens, tmp_path, "canon/tiny_specimens_vanilla", swin)
    assert export_model(classifier, format_of(tmp_path / "swin.pt2"), tmp_path / "swin.pt2") < 1e-6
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
    wrapper, seen = ExportWrapper(TrainedModel(config, str(tmp_path / "weights.pth"), "cpu"), (64, 64)), []
    wrapper.model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, :, 0, 0].tolist()))
    wrapper(torch.tensor([255.0, 0, 0]).view(1, 3, 1, 1).expand(1, 3, 64, 64))
    assert seen == [[255, 0, 0]]
