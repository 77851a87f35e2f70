"""Finding at start-up what would spoil a run hours later."""

import copy
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.nn.modules.batchnorm import _BatchNorm

from mmcanon.errors import InputError
from mmcanon.mm.datasets import leaf_datasets, require_readable_images
from mmcanon.mm.inference import pretrained_weights, require_some_match
from mmcanon.mm.models import CanonClassifier
from mmcanon.mm.transforms import advice_on
from mmcanon.registry import HOOKS

from ._access import bare_model, is_training
from ._backbone_check_hook import BackboneCheckHook


@HOOKS.register_module()
class PreflightHook(Hook):
    """Stops at unusable images, weights or batches, and names pipeline steps that fight a canonicalizer's prior.

    Args:
        check_images: Turn this off if opening every file once is too slow on your storage.
    """

    def __init__(self, check_images: bool = True) -> None:
        self.check_images = check_images

    def before_run(self, runner: Runner) -> None:
        if not is_training(runner):
            return
        model, training = bare_model(runner), leaf_datasets(runner.train_dataloader.dataset)
        is_checked_strictly = any(isinstance(hook, BackboneCheckHook) for hook in runner.hooks)
        for part in (model, None if is_checked_strictly else getattr(model, "backbone", None)):
            if part is not None and (pretrained := pretrained_weights(part)):
                require_some_match(part, pretrained.weights, pretrained.filename)
        validation = leaf_datasets(runner.val_dataloader.dataset) if runner.val_loop is not None else []
        outputs = getattr(getattr(model, "head", None), "num_classes", None)
        for leaf in training:
            classes = leaf.metainfo.get("classes") or ()
            if outputs is not None and outputs < len(classes):
                raise InputError(f"The data has {len(classes)} classes, but model.head.num_classes is {outputs}")
        if isinstance(model, CanonClassifier) and model.canonicalizer.prior_weight > 0:
            has_scales = len(model.canonicalizer.scorer.scales) > 1
            for name, leaves in (("training", training), ("validation", validation)):
                lines = (line for leaf in leaves for line in advice_on(leaf.pipeline.transforms, has_scales))
                for advice in dict.fromkeys(lines):
                    runner.logger.warning(f"In the {name} pipeline, {advice}")
        if self.check_images:
            require_readable_images(training + validation)

    def before_train(self, runner: Runner) -> None:
        loader, model = runner.train_dataloader, bare_model(runner)
        if not loader.batch_size or not isinstance(runner.train_loop, EpochBasedTrainLoop):
            return
        last_batch = 0 if loader.drop_last else len(loader.sampler) % loader.batch_size
        if 1 in (loader.batch_size, last_batch) and any(isinstance(part, _BatchNorm) for part in model.modules()):
            _try_one_image(copy.deepcopy(model), loader.collate_fn([loader.dataset[0]]))

    def before_test(self, runner: Runner) -> None:
        if self.check_images:
            require_readable_images(leaf_datasets(runner.test_dataloader.dataset))


@torch.no_grad()
def _try_one_image(model: Any, batch: Any) -> None:
    """Whether batch norm can train on it depends on how small the feature maps become."""
    if isinstance(model, CanonClassifier) and model.canonicalizer.is_fitted_first:
        model.trains_on_aligned_images = True  # its scorer may not be fitted yet, and is not trained in batches
    try:
        model.train()
        model._run_forward(model.data_preprocessor(batch, True), mode="loss")
    except ValueError as error:
        if "more than 1 value per channel" not in str(error):
            raise
        raise InputError(
            "A batch would hold only one image, which is too few for this model's batch norm: "
            "choose another train_dataloader.batch_size, or set train_dataloader.drop_last=True"
        ) from error
