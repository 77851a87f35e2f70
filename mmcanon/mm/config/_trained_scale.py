"""Counting at the size at which a checkpoint was trained."""

import ast
from logging import WARNING
from typing import Any

from mmengine.config import Config
from mmengine.logging import print_log

_STEP = "mmcanon.CrowdScale"


def use_trained_scale(config: Config, checkpoint: dict[str, Any]) -> None:
    """For a config with `follow_trained_scale`, unless the user has given testing a scale of its own."""
    if not config.get("follow_trained_scale"):
        return
    training, testing = (_scale_step(config.get(name)) for name in ("train_dataloader", "test_dataloader"))
    trained = _trained_factor(checkpoint.get("meta", {}).get("cfg", ""))
    if training and testing and training.get("factor") == testing.get("factor") != trained and trained is not None:
        testing["factor"] = trained
        print_log(f"The checkpoint was trained on images scaled by {trained}, so these are too", "current", WARNING)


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
