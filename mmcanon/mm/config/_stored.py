"""The config that a checkpoint holds. It may come from anyone, so it is parsed and never run."""

import ast
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmpretrain import registry as mmpretrain_registry

from mmcanon import registry as our_registry
from mmcanon.errors import InputError

from ._loading import leaf_configs
from ._parts import entries

# Nothing else is taken over: no custom_imports, no hooks, and no place to write to.
_MODEL_KEYS = ("model", "data_preprocessor", "default_scope", "train_flags")
_TEST_KEYS = ("test_dataloader", "test_evaluator", "test_cfg", "tta_model", "tta_pipeline", "randomness")
_READ_KEYS = (*_MODEL_KEYS, *_TEST_KEYS, "val_dataloader", "visualizer", "runner_type")
# Where training began, and how it mixed images. The checkpoint holds the weights now.
_TRAINING_ONLY = ("init_cfg", "checkpoint_path", "train_cfg", "batch_augments")

_SCOPES = ("mmcanon", "mmcv", "mmengine", "mmpretrain")
_REGISTRIES = ("MODELS", "TRANSFORMS", "DATASETS", "DATA_SAMPLERS", "METRICS", "VISUALIZERS", "LOOPS", "EVALUATORS")
# These models fetch code or unpickle files as they are built.
_UNSAFE_MODULES = re.compile(r"mmpretrain\.models\.(multimodal|retrievers|selfsup|classifiers\.hugging_face)")
_OUTSIDE_KEYS = ("backend_args", "file_client_args", "collect_dir", "file_path", "out_file_path", "save_dir")
_OUTSIDE_VALUE = re.compile(r"://|(^|\.)(pkl|pickle|yaml|yml)$", re.IGNORECASE)  # MMEngine's readers of these run code
_NUMBERS = {"inf": math.inf, "nan": math.nan}


def stored_settings(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that testing needs, or none unless all are plain values. Build nothing from these."""
    text, settings = (checkpoint.get("meta") or {}).get("cfg") or "", {}
    try:
        for statement in ast.parse(text).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in _READ_KEYS:
                    settings[name] = _literal(value)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return {}
    return settings


def stored_config(checkpoint: Mapping[str, Any], filename: str, *, with_test_set: bool) -> Config:
    """The model and its preprocessing, and on request the test set, made only of parts that are safe to build."""
    stored = stored_settings(checkpoint)
    if not isinstance(stored.get("model"), dict):
        raise InputError(f"{filename} does not describe its model: give its config too")
    keys = (*_MODEL_KEYS, *_TEST_KEYS) if with_test_set else _MODEL_KEYS
    settings = {key: stored[key] for key in keys if key in stored}
    _forget_training(settings["model"], checkpoint["meta"].get("scorer"))
    if with_test_set and stored.get("visualizer"):
        settings["visualizer"] = {"type": stored["visualizer"].get("type", "Visualizer")}
    if not with_test_set and (loader := evaluation_loader(stored)):
        dataset = {"pipeline": evaluation_pipeline(stored)}
        settings["test_dataloader"] = {"batch_size": loader.get("batch_size", 1), "dataset": dataset}
    settings["default_scope"] = settings.get("default_scope") or "mmpretrain"
    for key, value in entries("", settings):
        if not _is_safe(key, value):
            raise InputError(
                f"{filename} asks for {key}={value!r:.80}, which is not taken from a checkpoint: give its config too"
            )
    # Named like the config that was saved beside it, which names the folders for results.
    name = re.sub(r"_\d{8}_\d{6}_*$", "", Path(str(checkpoint["meta"].get("experiment_name", "config"))).name)
    return Config(settings, cfg_text=" ", filename=str(Path(filename).parent / f"{name}.py"))


def evaluation_loader(config: Config | Mapping[str, Any]) -> Any:
    return config.get("test_dataloader") or config.get("val_dataloader")


def evaluation_pipeline(config: Config | Mapping[str, Any]) -> list[Any] | None:
    """The steps that prepare an image for the model."""
    loader = evaluation_loader(config) or {}
    return next(leaf_configs(loader.get("dataset") or {})).get("pipeline")


def _literal(node: ast.expr | None) -> Any:
    """`ast.literal_eval`, and the `dict(...)` in which MMEngine writes."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=parts, keywords=words):
            return dict(*map(_literal, parts), **{word.arg or "": _literal(word.value) for word in words})
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.List(elts=items):
            return list(map(_literal, items))
        case ast.Tuple(elts=items):
            return tuple(map(_literal, items))
        case ast.Name(id=name) if name in _NUMBERS:
            return _NUMBERS[name]
    return ast.literal_eval(node)  # type: ignore[arg-type]


def _forget_training(model: dict[str, Any], scorer: dict[str, Any] | None) -> None:
    """A canonicalizer that names no scorer was built from a file. Since 0.3.0, `scorer` says what that held."""
    canonicalizer = model.get("canonicalizer") or {}
    if scorer and not canonicalizer.get("scorer") and _is_registered(scorer.get("type")):
        canonicalizer["scorer"] = dict(scorer)
    needs_file = not canonicalizer.get("scorer")
    for part in [value for _, value in entries("", model) if isinstance(value, dict)]:
        for key in _TRAINING_ONLY:
            part.pop(key, None)
        if part.get("pretrained") and not (part is canonicalizer and needs_file):
            part["pretrained"] = None if isinstance(part["pretrained"], str) else False


def _is_safe(key: Any, value: Any) -> bool:
    if re.search(r"['\\\n]", str(key)):  # MMEngine would not escape it in the config that a test saves
        return False
    if key in ("type", "norm_layer"):  # MMEngine imports a name that no registry knows
        return _is_registered(value)
    if key in ("default_scope", "_scope_"):  # it imports these too
        return value in _SCOPES
    if key == "dtype":  # MMPretrain evaluates it
        return str(value).isidentifier()
    if key in _OUTSIDE_KEYS:
        return not value
    return not (isinstance(value, str) and _OUTSIDE_VALUE.search(value))


def _is_registered(kind: Any) -> bool:
    scope, _, name = str(kind).rpartition(".")
    if scope not in ("", *_SCOPES) or not isinstance(kind, str):
        return False
    if name in ("default_collate", "pseudo_collate"):
        return True
    registries = our_registry if scope == "mmcanon" else mmpretrain_registry
    for registry in (getattr(registries, title) for title in _REGISTRIES if hasattr(registries, title)):
        registry.import_from_location()
        if found := registry.module_dict.get(name) or registry.parent.module_dict.get(name):
            return not _UNSAFE_MODULES.match(found.__module__)
    return False
