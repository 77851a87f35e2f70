"""Stopping a run that would be wasted: at start-up where possible, or else as soon as it diverges."""

import copy
import math
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.nn.modules.batchnorm import _BatchNorm

from mmcanon.errors import InputError, first_misfit
from mmcanon.mm.datasets import leaf_datasets, require_readable_images
from mmcanon.mm.inference import pretrained_weights, require_some_match
from mmcanon.mm.models import CanonClassifier
from mmcanon.mm.transforms import advice_on
from mmcanon.registry import HOOKS

from ._access import bare_model, is_training

_OVERFLOWS_IN_A_ROW = 20


@HOOKS.register_module()
class PreflightHook(Hook):
    """Stops at unusable images, weights or batches, and names pipeline steps that fight a canonicalizer's prior.

    Args:
        check_images: Turn this off if opening every file once is too slow on your storage.
    """

    priority = "ABOVE_NORMAL"  # ahead of the hooks that take long to start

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


@HOOKS.register_module()
class BackboneCheckHook(Hook):
    """Stops training unless the backbone and its `Pretrained` checkpoint match key for key and shape for shape.

    MMEngine only mentions a mismatch in its log, and trains on from random weights.
    """

    def before_run(self, runner: Runner) -> None:
        if not is_training(runner):
            return  # a test loads a whole model
        backbone = bare_model(runner).get_submodule("backbone")
        pretrained = pretrained_weights(backbone)
        if pretrained is None:
            raise InputError("BackboneCheckHook needs model.backbone.init_cfg = dict(type='Pretrained', ...)")
        filename, weights, others = pretrained
        misfit = f"{filename} does not fit this config's backbone"
        try:
            # A real load, since a ViT resizes its position embedding on the way.
            missing, unused = copy.deepcopy(backbone).load_state_dict(weights, strict=False)
        except RuntimeError as error:
            raise InputError(f"{misfit}: {first_misfit(error)}") from error
        if missing:
            raise InputError(f"{misfit}: it lacks {len(missing)} keys, such as {missing[0]}")
        if unused:
            raise InputError(f"{misfit}: {len(unused)} of its keys would go unused, such as {unused[0]}")
        runner.logger.info(f"{filename} fills all {len(weights)} keys of the backbone, and has {others} outside it")


@HOOKS.register_module()
class DivergenceHook(Hook):
    """Stops training at a loss that is NaN or infinite, and never lets such weights be saved.

    In mixed precision the gradient scaler skips such a step, so only twenty in a row stop the run.
    """

    priority = "ABOVE_NORMAL"  # ahead of the hooks that use or save the weights
    _overflows = 0

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        loss = float(torch.as_tensor((outputs or {}).get("loss", 0)).detach().sum())
        self._overflows = 0 if math.isfinite(loss) else self._overflows + 1
        scaler = getattr(runner.optim_wrapper, "loss_scaler", None)
        if self._overflows >= (_OVERFLOWS_IN_A_ROW if scaler is not None and scaler.is_enabled() else 1):
            raise _diverged(runner, f"the loss became {loss}")

    def after_train_epoch(self, runner: Runner) -> None:
        require_finite_weights(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        require_finite_weights(runner)


def require_finite_weights(runner: Runner) -> None:
    model = bare_model(runner)
    # Other buffers may hold infinities on purpose, as an attention mask does.
    statistics = ((name, value) for name, value in model.named_buffers() if "running_" in name)
    for name, value in (*model.named_parameters(), *statistics):
        if not value.isfinite().all():
            raise _diverged(runner, f"{name} is no longer finite")


def _diverged(runner: Runner, sign: str) -> InputError:
    return InputError(
        f"Training diverged in epoch {runner.epoch + 1}, at step {runner.iter + 1}: {sign}. The checkpoints in "
        f"{runner.work_dir} are from before that. Try a lower learning rate, or optim_wrapper.clip_grad"
    )
