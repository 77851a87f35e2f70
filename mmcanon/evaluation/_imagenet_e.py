"""ImageNet-E (Li et al., 2023): the same objects on other backgrounds, and at other sizes, places and angles."""

from collections.abc import Callable, Sequence

from mmcanon.errors import InputError

from ._loop import Batches, Predict, evaluate
from ._suite import SuiteResult, stable_share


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
    original = evaluate(predict, batches(None))
    clean = original.accuracies()["top1"]
    changed = {subset: evaluate(predict, batches(subset)) for subset in subsets}
    top1 = {subset: outputs.accuracies()["top1"] for subset, outputs in changed.items()}
    conditions = {subset: {"top1": accuracy, "drop": clean - accuracy} for subset, accuracy in top1.items()}
    return SuiteResult("imagenet-e", len(original.labels), {"top1": clean}, conditions, stable_share(original, changed))
