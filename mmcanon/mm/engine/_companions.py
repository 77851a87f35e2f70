"""The hooks that every run should have, whether or not its config lists them."""

from mmengine.runner import Runner

from ._bypass_hook import BypassHook
from ._divergence_hook import DivergenceHook
from ._preflight_hook import PreflightHook
from ._resume_hook import ResumeHook
from ._verdict_hook import VerdictHook


def add_companions(runner: Runner, priority: str | int = "NORMAL") -> None:
    for kind in (PreflightHook, ResumeHook, BypassHook, VerdictHook):
        if not any(isinstance(hook, kind) for hook in runner.hooks):
            runner.register_hook(kind(), priority)
    if not any(isinstance(hook, DivergenceHook) for hook in runner.hooks):
        runner.register_hook(DivergenceHook())
