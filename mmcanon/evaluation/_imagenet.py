"""Accuracy on ImageNet-E, which edits the objects, and on ImageNet-X, which annotates how they differ."""

import importlib.util
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from mmcanon.errors import InputError
from mmcanon.files import read_lines

from ._perspective import perspective_suite
from ._suite import Batches, Predict, SuiteResult, percent, run_suite

_FACTORS = (
    *("pose", "pattern", "partial_view", "background", "brighter", "color", "larger", "smaller", "darker", "shape"),
    *("object_blocking", "style", "multiple_objects", "subcategory", "person_blocking", "texture"),
)


def imagenet_e_suite(predict: Predict, batches: Callable[[str | None], Batches], subsets: Sequence[str]) -> SuiteResult:
    """Test on ImageNet-E (Li et al., 2023), which edits the background, size, place and angle of each object.

    Args:
        predict: From a batch of images to their (n, classes) scores, or to a `Prediction`.
        batches: From a subset's name, or None for the original, to (images, labels), always in the same order.
        subsets: The names of those to test on.

    Returns:
        For each subset, `top1` and its `drop` from the original in points.
    """
    if not subsets:
        raise InputError("ImageNet-E needs at least one subset beside the original")
    result = perspective_suite(predict, batches, subsets)
    drops = {name: {"top1": row["top1"], "drop": result.clean - row["top1"]} for name, row in result.conditions.items()}
    return replace(result, suite="imagenet-e", original={"top1": result.clean}, conditions=drops)


def read_imagenet_x(path: Path | None = None) -> dict[str, set[str]]:
    """Read the annotations of ImageNet-X (Idrissi et al., 2023).

    As in the `imagenet-x` package, the images that `prototypical_paths.csv` lists are left out.

    Args:
        path: A `.jsonl` file, or a folder whose top factors are read. By default, that of the installed package.

    Returns:
        For each file name, the factors in which the image differs from typical ones of its class.
    """
    path = path or _installed_annotations()
    path = path / "imagenet_x_val_top_factor.jsonl" if path.is_dir() else path
    prototypes = path.with_name("prototypical_paths.csv")
    left_out = {line.text.strip('"') for line in read_lines(prototypes)} if prototypes.exists() else set()
    factors = {}
    for line in read_lines(path):
        try:
            record = json.loads(line.text)
            factors[record["file_name"]] = {factor for factor in _FACTORS if record[factor]}
        except KeyError as error:
            raise line.error(f"the record has no {error}") from None
        except (ValueError, TypeError):
            raise line.error("expected one JSON object") from None
    return {name: found for name, found in factors.items() if name not in left_out}


def imagenet_x_suite(
    predict: Predict, batches: Batches, paths: Sequence[str | Path], factors: Mapping[str, set[str]]
) -> SuiteResult:
    """Find which factors of ImageNet-X (Idrissi et al., 2023) go with a model's mistakes.

    Args:
        predict: From a batch of images to their class scores.
        batches: The test set, as (images, labels).
        paths: The test images, in that order. Those that `factors` does not name are not counted.
        factors: From `read_imagenet_x`.

    Returns:
        For each factor, `top1` and `error_ratio`: its error over that of all annotated images, or 1 without errors.
    """
    names = [Path(path).name for path in paths]
    if not any(factors.get(name) for name in names):
        raise InputError("No test image has an ImageNet-X factor: the test set must be ImageNet's validation set")
    (outputs,) = run_suite(predict, lambda _: batches, [None])
    right = outputs.correct[torch.tensor([name in factors for name in names])]
    clean, conditions = percent(right), {}
    for factor in _FACTORS:
        hits = right[torch.tensor([factor in factors[name] for name in names if name in factors])]
        if len(hits):
            ratio = (100 - percent(hits)) / (100 - clean) if clean < 100 else 1.0
            conditions[factor] = {"top1": percent(hits), "error_ratio": ratio, "images": len(hits)}
    return SuiteResult("imagenet-x", len(right), {"top1": clean}, conditions)


def _installed_annotations() -> Path:
    package = importlib.util.find_spec("imagenet_x")  # found, not imported: only its files are needed
    if package is None or package.origin is None:
        raise InputError("ImageNet-X needs its annotations: pip install --no-deps imagenet-x, or pass --annotations")
    return Path(package.origin).with_name("annotations")
