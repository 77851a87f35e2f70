"""Hooks, and the runner that sets them up."""

from mmcanon.memory import cpu_has_bfloat16

from ._access import bare_model
from ._atomic_checkpoint_hook import AtomicCheckpointHook
from ._backbone_check_hook import BackboneCheckHook
from ._bootstrap_hook import BootstrapHook
from ._bypass_hook import BypassHook
from ._channels_last_hook import ChannelsLastHook
from ._demo import train_on_specimens
from ._divergence_hook import DivergenceHook
from ._image_cache_hook import ImageCacheHook
from ._launch import build_runner, flags_to_resume, on_device, use_test_time_augmentation
from ._precision import Bfloat16OptimWrapper
from ._preflight_hook import PreflightHook
from ._report_hook import ReportHook
from ._resume_hook import ResumeHook
from ._runner import Runner
from ._training_set import TrainingSet
from ._verdict_hook import VerdictHook

__all__ = [
    "AtomicCheckpointHook",
    "BackboneCheckHook",
    "Bfloat16OptimWrapper",
    "BootstrapHook",
    "BypassHook",
    "ChannelsLastHook",
    "DivergenceHook",
    "ImageCacheHook",
    "PreflightHook",
    "ReportHook",
    "ResumeHook",
    "Runner",
    "TrainingSet",
    "VerdictHook",
    "bare_model",
    "build_runner",
    "cpu_has_bfloat16",
    "flags_to_resume",
    "on_device",
    "train_on_specimens",
    "use_test_time_augmentation",
]
