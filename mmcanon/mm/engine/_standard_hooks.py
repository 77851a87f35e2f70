"""The hooks that every run has, so that no config needs to list them."""

from mmengine.runner import Runner

from ._checkpoints import ResumeHook
from ._checks import DivergenceHook, PreflightHook
from ._verdict import BypassHook, VerdictHook

# Each by its name in `default_hooks`, where a config can give it options, or turn it off with None.
STANDARD_HOOKS = {
    "preflight": PreflightHook,
    "resume": ResumeHook,
    "bypass": BypassHook,
    "verdict": VerdictHook,
    "divergence": DivergenceHook,
}


def add_standard_hooks(runner: Runner, priority: str | int | None = None) -> None:
    """A hook that calls this gives its own priority, so that the new ones follow it in the call that is under way."""
    listed = runner.cfg.get("default_hooks") or {}
    for name, kind in STANDARD_HOOKS.items():
        if name not in listed and not any(isinstance(hook, kind) for hook in runner.hooks):
            runner.register_hook(kind(), None if kind is DivergenceHook else priority)  # which must stay ahead
