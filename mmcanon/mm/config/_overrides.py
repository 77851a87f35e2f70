"""`--cfg-options`. MMEngine takes any key, so those that would have no effect are refused here."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.config import Config

from mmcanon.errors import InputError

# Most of a config goes to constructors, which refuse a wrong name. In these parts, one would show late or never.
_READ_KEYS = {
    "": (
        "activation_checkpointing auto_scale_lr compile custom_hooks data_preprocessor default_hooks default_scope "
        "efficient_conv_bn_eval env_cfg experiment_name find_unused_parameters launcher load_from log_level "
        "log_processor model model_wrapper_cfg optim_wrapper param_scheduler randomness resume runner_type strategy "
        "sync_bn test_cfg test_dataloader test_evaluator train_cfg train_dataloader tta_model tta_pipeline val_cfg "
        "val_dataloader val_evaluator visualizer work_dir"
    ),
    "auto_scale_lr": "base_batch_size enable",
    "default_hooks.checkpoint": (
        "backend_args by_epoch file_client_args filename_tmpl greater_keys interval less_keys max_keep_ckpts out_dir "
        "priority published_keys rule save_begin save_best save_last save_optimizer save_param_scheduler type"
    ),
    "env_cfg": "cudnn_benchmark dist_cfg mp_cfg resource_limit",
    "optim_wrapper.clip_grad": "clip_value error_if_nonfinite foreach max_norm norm_type type",
    "optim_wrapper.paramwise_cfg": (
        "bias_decay_mult bias_lr_mult bypass_duplicate custom_keys dcn_offset_lr_mult dwconv_decay_mult "
        "flat_decay_mult norm_decay_mult"
    ),
    "randomness": "deterministic diff_rank_seed seed",
}
# The names in `default_hooks` of those that a run has without listing them.
MMENGINE_HOOKS = ("checkpoint", "logger", "param_scheduler", "runtime_info", "sampler_seed", "timer")
_STANDARD_HOOKS = ("bypass", "divergence", "preflight", "resume", "verdict")
_FLAGS = {"data_root": "--data-root", "epochs": "--epochs", "size": "--size"}
_ABSENT = object()
_CHECKPOINT_HOOKS = ("CheckpointHook", "mmcanon.AtomicCheckpointHook")


def apply_overrides(config: Config, overrides: Mapping[str, Any]) -> None:
    """Set each dotted key. A number in a key is a place in a list."""
    for key in sorted(overrides, key=lambda key: not key.endswith("._delete_")):
        _require_reader(config, key, overrides[key])
        try:
            config.merge_from_dict({key: overrides[key]})
        except (AttributeError, KeyError, TypeError) as error:
            raise _no_effect(key, f"no dictionary or list of the config can hold it{_hint(config, key)}") from error
    if value_at(config, "model.data_preprocessor") not in (_ABSENT, None):
        for key in overrides:
            if key.startswith("data_preprocessor."):
                raise _no_effect(key, f"the model has a preprocessor of its own; did you mean model.{key}?")


def require_overrides_kept(config: Config, overrides: Mapping[str, Any], changed_by: str) -> None:
    """Refuse a value that a later step has replaced."""
    for key, value in overrides.items():
        now = value_at(config, key)
        if now is not _ABSENT and not isinstance(value, dict | list | tuple) and now != value:
            raise _no_effect(key, f"{changed_by} sets it to {now!r}")


def _require_reader(config: Config, key: str, value: Any) -> None:
    names = key.split(".")
    for depth, name in enumerate(names):
        parent = ".".join(names[:depth])
        if name.isdigit() and value_at(config, parent) in (_ABSENT, None):
            raise _no_effect(key, f"the config has no list {parent}{_hint(config, key)}")
        known = _known_keys(config, parent, is_removal=value is None and depth == len(names) - 1)
        if known is None or name in known or (parent and name == "_delete_"):
            continue
        if parent or name not in config:
            raise _no_effect(key, f"nothing reads {name}{_hint(config, key, depth, known)}")
        copies = [path for path, other in _settings(config) if "." in path and other == config[name]]
        if copies or "custom_imports" not in config or name == "custom_imports":  # a user's own code may read the rest
            copies = difflib.get_close_matches(name, copies, n=1, cutoff=0)
            hint = f"; did you mean {_FLAGS.get(name) or '.'.join([copies[0], *names[1:]])}?" if copies else ""
            raise _no_effect(key, f"{name} is only used while the config file is read{hint}")


def _known_keys(config: Config, parent: str, *, is_removal: bool) -> list[str] | None:
    """None where whatever is built from this part checks its own arguments."""
    if parent == "default_hooks" and is_removal:
        return [*MMENGINE_HOOKS, *_STANDARD_HOOKS, *(config.get("default_hooks") or ())]
    if parent == "optim_wrapper.paramwise_cfg" and value_at(config, "optim_wrapper.constructor") is not _ABSENT:
        return None  # it has keys of its own
    if parent == "default_hooks.checkpoint" and value_at(config, f"{parent}.type") not in _CHECKPOINT_HOOKS:
        return None
    return _READ_KEYS[parent].split() if parent in _READ_KEYS else None


def _hint(config: Config, key: str, depth: int = 0, known: list[str] | None = None) -> str:
    """A flag, the whole key of which this is the end, or another spelling of its name at that depth."""
    names = key.split(".")
    spellings = difflib.get_close_matches(names[depth], known or (), n=1, cutoff=0.7)
    guesses = [
        *([_FLAGS[key]] if key in _FLAGS else []),
        *(path for path, _ in _settings(config) if path.endswith(f".{key}")),
        *(".".join([*names[:depth], name, *names[depth + 1 :]]) for name in spellings),
        *difflib.get_close_matches(key, [path for path, _ in _settings(config)], n=1, cutoff=0.8),
    ]
    return f"; did you mean {guesses[0]}?" if guesses else ""


def _settings(config: Config) -> Iterator[tuple[str, Any]]:
    """Every dotted key that is read, with its value."""

    def walk(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        yield path, value
        for name, child in _children(value).items():
            yield from walk(f"{path}.{name}", child)

    for name in sorted(_READ_KEYS[""].split(), key=lambda name: not name.startswith("train")):
        if name in config:
            yield from walk(name, config[name])


def value_at(config: Config | Mapping[str, Any], key: str) -> Any:
    first, *names = key.split(".")
    value = config.get(first, _ABSENT)
    for name in names:
        value = _children(value).get(name, _ABSENT)
    return value


def _children(value: Any) -> Mapping[str, Any]:
    if isinstance(value, list):
        return {str(index): child for index, child in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _no_effect(key: str, reason: str) -> InputError:
    return InputError(f"--cfg-options {key} has no effect: {reason}")
