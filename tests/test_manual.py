"""The README's snippets run, and the manual's commands and links are real."""

import re
import shlex

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from mmengine.dataset import Compose
from PIL import Image

from mmcanon.cli import _parser, main
from mmcanon.mm.config import load_config
from mmcanon.practice import write_scenes
from mmcanon.ssl import MobiusSimCLRTransform
from tests.support import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page, program):
    """The arguments of each line that starts with this program, unless a shell would have to fill them in."""
    lines = "".join(blocks(page, "bash")).replace("\\\n", " ").replace("tools/train.py", "mmcanon train").splitlines()
    own = (line.strip() for line in lines if line.strip().startswith(f"{program} ") and "$" not in line)
    return [shlex.split(line, comments=True)[1:] for line in own]


def test_the_readmes_python_runs():
    snippets, picture = blocks(README, "python"), Image.effect_noise((64, 48), 50).convert("RGB")
    checked = set()
    for snippet in snippets:
        if snippet.startswith("dict("):  # a line for a pipeline
            pipeline, image = Compose([eval(snippet)]), np.asarray(picture)
            np.random.seed(0)
            assert any((pipeline({"img": image.copy()})["img"] != image).any() for _ in range(10))
            checked.add("pipeline step")
        elif "Canonicalized" not in snippet and "mmcanon.load" not in snippet:  # those have tests of their own
            exec(snippet, names := {})
            for transform in (value for value in names.values() if isinstance(value, MobiusSimCLRTransform)):
                first, second = transform(picture)
                assert first.shape == second.shape == (3, 224, 224)
                assert not torch.equal(first, second)
                checked.add("views")
    assert checked == {"pipeline step", "views"}


def test_the_readmes_wrapper_runs_and_undoes_a_quarter_turn(tmp_path):
    try:
        for name in ("timm/resnet50.a1_in1k", "facebook/dinov2-small"):
            hf_hub_download(name, "model.safetensors")
    except OSError:
        pytest.skip("the pretrained weights cannot be downloaded")
    (snippet,) = (snippet for snippet in blocks(README, "python") if "Canonicalized" in snippet)
    exec(snippet, names := {})
    assert names["scores"].shape == (2, 1000)

    model, robust = names["model"], names["robust"]
    write_scenes(tmp_path, np.random.default_rng(0))
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    upright = prepare(Image.open(tmp_path / "00_turned_0.jpg"))[None]
    with torch.no_grad():
        torch.testing.assert_close(robust(upright.rot90(1, (2, 3))), model(upright), atol=1e-3, rtol=0)


def test_the_readmes_commands_for_your_own_folder_run(specimens, backbone, short_fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offline = [f"model.canonicalizer.scorer.backbone={backbone}"]
    short = {
        "align": ["--epochs", "1", "--backbone", str(backbone), "--upright", "photo"],
        "train": ["--cfg-options", "train_cfg.max_epochs=1", "custom_hooks.0.upright=photo", *offline],
    }
    own = [words for words in commands(README, "mmcanon") if words[0] in short and "--boxes" not in words]
    assert {words[0] for words in own} == set(short)
    for words in own:
        given = _parser().parse_args(words)
        folder = tmp_path / (given.source if words[0] == "align" else given.data_root)
        if not folder.exists():
            folder.symlink_to(specimens / "val")
        assert main([*words, *short[words[0]]]) == 0
    Image.open(specimens / "val/species_00/000.png").save("new_photo.jpg")
    (snippet,) = (snippet for snippet in blocks(README, "python") if "mmcanon.load" in snippet)
    exec(snippet, names := {})
    assert names["results"][0].label in {folder.name for folder in (specimens / "val").iterdir()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_commands_and_links_are_real(page):
    for words in commands(page, "mmcanon"):
        config = getattr(_parser().parse_args(words), "config", None)
        if config and re.match(r"(configs/)?(canon|crowd|mobius|reid|ssl)/", config):
            assert "model" in load_config(config)
    for words in commands(page, "make"):
        assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda page: page.stem)
def test_a_tutorial_reads_only_what_its_earlier_steps_made(page):
    """`docs/make_pictures.py` follows the tutorials in full, which takes too long for a test."""
    made = set()
    for words in commands(page, "mmcanon"):
        given = _parser().parse_args(words)
        for word in words:
            if word.startswith("practice/"):
                assert "/".join(word.split("/")[:2]) in made
            elif word.startswith("work_dirs/"):
                assert word in made
        if given.command == "practice":
            made.add(f"practice/{given.name}")
        elif given.command == "train":
            name, config = given.config.split("/")[-1], load_config(given.config)
            files = [f"{name}.py", f"epoch_{given.epochs or config.train_cfg.max_epochs}.pth"]
            files += ["best_*.pth"] if config.default_hooks.checkpoint.get("save_best") else []
            made.update(f"work_dirs/{name}/{file}" for file in files)
            made.add(f"work_dirs/{name}")
    assert made
