"""Finding a config and pointing it at the user's data."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmcanon.errors import InputError

from ._flags import TrainFlags
from ._overrides import apply_overrides, require_overrides_kept
from ._parts import type_name

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")

_STOCK_LOADERS = ("LoadImageFromFile", "mmcv.LoadImageFromFile", "mmpretrain.LoadImageFromFile")
_PACKAGE = Path(__file__).parents[2]
# A wheel holds the configs inside the package, a checkout beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# One name stands for both: with --backbone, and in the runs of 0.2.0, it fine-tunes a network.
_FROZEN_RECIPE, _FINE_TUNING_RECIPE = SHIPPED / "canon/folder_photos.py", SHIPPED / "canon/folder_photos_finetune.py"


def shipped_names() -> list[str]:
    paths = (path.relative_to(SHIPPED).with_suffix("") for path in SHIPPED.glob("*/*.py"))
    return sorted(path.as_posix() for path in paths if path.parts[0] != "_base_")


def load_config(
    name: str | Path,
    data_root: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    flags: TrainFlags | None = None,
    trained: Mapping[str, Any] | None = None,
) -> Config:
    """Read a config file or a shipped config, and apply the flags, the overrides and `data_root`, in that order.

    `trained` holds the stored settings of a checkpoint that the config is to run.
    """
    path = find_config(str(name))
    if path.suffix not in (".py", ".json", ".yaml", ".yml"):
        raise InputError(f"{path} is not a config, whose name would end in .py, .json or .yaml")
    try:
        config = Config.fromfile(path)
    except (SyntaxError, NameError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from error
    if path.resolve() == _FROZEN_RECIPE.resolve() and _fine_tunes(flags, trained):
        config = Config(Config.fromfile(_FINE_TUNING_RECIPE).to_dict(), config.text, config.filename)
    if flags is not None:
        flags.apply(config)
    apply_options(config, data_root, overrides or {})
    return config


def _fine_tunes(flags: TrainFlags | None, trained: Mapping[str, Any] | None) -> bool:
    backbone = ((trained or {}).get("model") or {}).get("backbone")
    return bool(flags and flags.backbone) or (backbone is not None and type_name(backbone) != "ScorerBackbone")


def apply_options(config: Config, data_root: str | None, overrides: Mapping[str, Any]) -> None:
    """`--cfg-options` and `--data-root`, for a config from anywhere."""
    apply_overrides(config, overrides)
    if data_root is not None:
        for dataset in dataset_configs(config):
            dataset["data_root"] = data_root
        require_overrides_kept(config, overrides, "--data-root")
    use_our_loader(config)
    sides = {key: value for key, value in overrides.items() if key.endswith(".least_side")}
    require_overrides_kept(config, sides, "the size of the squares")


def use_our_loader(config: Config) -> None:
    """So that a stock or saved config sees a photo as all commands do. A step that names its decoder is left alone."""
    pipelines = [config.get("tta_pipeline"), *(dataset.get("pipeline") for dataset in dataset_configs(config))]
    for pipeline in filter(None, pipelines):
        steps = [step for step in pipeline if isinstance(step, dict)]
        for step in steps:
            if step.get("type") in _STOCK_LOADERS and "imdecode_backend" not in step:
                step["type"] = "mmcanon.LoadImage"
            if step.get("least_side"):  # a config that inherits the step may ask for larger squares
                sizes = [other.get("size") for other in steps if str(other.get("type")).endswith("SquareResize")]
                step["least_side"] = max([step["least_side"], *(3 * size for size in sizes if isinstance(size, int))])


def leaf_configs(dataset: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The configs of the datasets that hold samples, inside any wrappers."""
    if "dataset" in dataset:
        yield from leaf_configs(dataset["dataset"])
    elif "datasets" in dataset:
        for part in dataset["datasets"]:
            yield from leaf_configs(part)
    else:
        yield dataset


def dataset_configs(config: Config | Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for loader in map(config.get, LOADERS):
        if isinstance(loader, dict) and isinstance(loader.get("dataset"), dict):  # either may be built already
            yield from leaf_configs(loader["dataset"])


def find_config(name: str) -> Path:
    short_name = name.removeprefix("configs/").removesuffix(".py")
    for path in (Path(name).expanduser(), SHIPPED / f"{short_name}.py"):
        if path.is_file():
            return path
    close = difflib.get_close_matches(short_name, shipped_names(), n=1)
    hint = f"; did you mean {close[0]}?" if close else ""
    raise InputError(f"{name} is neither a file nor a shipped config{hint}")
