"""Hooks, and the runner that sets them up."""

from ._access import bare_model
from ._atomic_checkpoint_hook import AtomicCheckpointHook
from ._backbone_check_hook import BackboneCheckHook
from ._bootstrap_hook import BootstrapHook
from ._bypass_hook import BypassHook
from ._demo import train_on_specimens
from ._divergence_hook import DivergenceHook
from ._launch import build_runner, require_accelerator_for_amp, use_test_time_augmentation
from ._preflight_hook import PreflightHook
from ._resume_hook import ResumeHook
from ._runner import Runner
from ._training_set import TrainingSet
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
    "TrainingSet",
    "VerdictHook",
    "bare_model",
    "build_runner",
    "require_accelerator_for_amp",
    "train_on_specimens",
    "use_test_time_augmentation",
]
