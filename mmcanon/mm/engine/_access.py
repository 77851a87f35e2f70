"""Small look-ups on a runner."""

from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner
from torch import nn


def bare_model(runner: Runner) -> nn.Module:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def is_training(runner: Runner) -> bool:
    """Whether `train` was called. Reading the public `train_loop` would build the loop and its data."""
    return isinstance(runner._train_loop, BaseLoop)
