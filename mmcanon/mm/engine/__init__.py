"""Hooks, and the runner that sets them up."""

from ._atomic_checkpoint_hook import AtomicCheckpointHook
from ._backbone_check_hook import BackboneCheckHook
from ._bootstrap_hook import BootstrapHook
from ._bypass_hook import BypassHook
from ._divergence_hook import DivergenceHook
from ._preflight_hook import PreflightHook
from ._resume_hook import ResumeHook
from ._runner import Runner
from ._verdict_hook import VerdictHook

__all__ = [
    "AtomicCheckpointHook",
    "BackboneCheckHook",
    "BootstrapHook",
    "BypassHook",
    "DivergenceHook",
    "PreflightHook",
    "ResumeHook",
    "Runner",
    "VerdictHook",
]
