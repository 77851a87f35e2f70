"""The commands that can follow a training run."""

import shlex
from pathlib import Path
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner
from mmpretrain.models import ClsHead, ImageClassifier

from mmcanon.mm.datasets import leaf_datasets

from ._access import bare_model
from ._summary import shortest
from ._training_set import image_folder
from ._work_folder import current_path, latest_checkpoint, saved_config


def checkpoint_to_use(runner: Runner) -> str | None:
    """The best, if the config picks one, or else the last."""
    saved: list[str | None] = []
    for hook in runner.hooks:
        if isinstance(hook, CheckpointHook):
            best = [getattr(hook, "best_ckpt_path", None), *getattr(hook, "best_ckpt_path_dict", {}).values()]
            saved += [current_path(path, runner.work_dir) for path in (*best, hook.last_ckpt)]
            saved.append(latest_checkpoint(runner.work_dir))
    return next((shortest(path) for path in saved if path and Path(path).exists()), None)


def next_steps(runner: Runner) -> dict[str, str]:
    """Each command by what it is for, the likeliest first."""
    checkpoint, model = checkpoint_to_use(runner), bare_model(runner)
    if checkpoint is None:
        return {}
    run = shlex.join([shortest(saved_config(runner)), checkpoint])
    if not runner.cfg.get("test_dataloader"):
        if not hasattr(model, "backbone") or isinstance(model, ImageClassifier):
            return {}
        weights = shlex.quote(f"model.backbone.init_cfg.checkpoint={checkpoint}")
        options = f"--data-root YOUR_CLASS_FOLDERS --cfg-options {weights}"
        return {"Fine-tune a ResNet-50 backbone": f"mmcanon train ssl/resnet50_folder_finetune {options}"}
    leaves = leaf_datasets(runner.val_dataloader.dataset) if runner.val_loop is not None else []
    images = shlex.quote(shortest(image_folder(leaves[0]))) if leaves else "YOUR_IMAGES"
    is_classifier = isinstance(model, ImageClassifier)
    steps = {"Measure it on the test set": f"mmcanon test {run}"}
    if is_classifier or type(model).__name__ == "P2PNet":
        steps["Run it on a folder of images"] = f"mmcanon predict {run} {images}"
    if type(model).__name__ == "ClipReIdent":
        queries, gallery = (_side(leaves, name) for name in ("query", "gallery"))
        steps["Find people in a gallery"] = f"mmcanon predict {run} {queries} --gallery {gallery}"
    if is_classifier and isinstance(getattr(model, "head", None), ClsHead):
        steps["See how it copes with turned images"] = f"mmcanon robustness {run}"
    if is_classifier:
        steps["Export it as an ONNX file"] = f"mmcanon export model {run}"
    return steps


def _side(leaves: list[Any], name: str) -> str:
    folder = Path(leaves[0].data_root or ".", name) if leaves else None
    return shlex.quote(shortest(folder)) if folder and folder.is_dir() else f"YOUR_{name.upper()}_FOLDER"
