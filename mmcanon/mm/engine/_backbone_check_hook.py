"""Making sure that fine-tuning starts from the pretrained weights, all of them."""

import copy

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmcanon.errors import InputError, first_misfit
from mmcanon.mm.inference import pretrained_weights
from mmcanon.registry import HOOKS

from ._access import bare_model, is_training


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
