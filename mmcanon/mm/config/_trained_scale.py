"""Counting at the size at which a checkpoint was trained."""

import ast
from logging import WARNING
from typing import Any

from mmengine.config import Config
from mmengine.logging import print_log

_STEP = "mmcanon.CrowdScale"


def use_training_scale(config: Config) -> None:
    """A config that inherits `follow_trained_scale` may have changed the training pipeline alone."""
    if not config.get("follow_trained_scale"):
        return
    training = _scale_step(config.get("train_dataloader")) or {}
    if isinstance(factor := training.get("factor"), int | float):
        for step in map(_scale_step, map(config.get, ("val_dataloader", "test_dataloader"))):
            if step and step.get("factor") == 1:
                step["factor"] = factor


def use_trained_scale(config: Config, checkpoint: dict[str, Any]) -> None:
    """With `follow_trained_scale`, a test pipeline that does not scale takes the checkpoint's factor."""
    if not config.get("follow_trained_scale"):
        return
    testing = _scale_step(config.get("test_dataloader"))
    trained = _trained_factor(checkpoint.get("meta", {}).get("cfg", ""))
    if testing is None or trained is None or (factor := testing.get("factor", 1)) == trained:
        return
    if factor == 1:
        testing["factor"] = trained
        outcome = "so these are too. To keep their size, add --cfg-options follow_trained_scale=False"
    else:
        outcome = f"but these are scaled by {factor}"
    print_log(f"The checkpoint was trained on images scaled by {trained}, {outcome}", "current", WARNING)


def _scale_step(loader: Any) -> dict[str, Any] | None:
    steps = (loader or {}).get("dataset", {}).get("pipeline", ())
    return next((step for step in steps if step.get("type") == _STEP), None)


def _trained_factor(config_text: str) -> float | None:
    """The stored config is Python, so it is parsed and never run."""
    try:
        statements = ast.parse(config_text).body
    except SyntaxError:
        return None
    for statement in statements:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "train_dataloader":
            for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
                plain = {word.arg: word.value.value for word in call.keywords if isinstance(word.value, ast.Constant)}
                if plain.get("type") == _STEP and isinstance(factor := plain.get("factor"), int | float):
                    return factor
    return None
