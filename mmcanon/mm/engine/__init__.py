"""Hooks, and the runner that sets them up."""

from ._access import bare_model
from ._bootstrap import BootstrapHook
from ._checkpoints import AtomicCheckpointHook, ResumeHook
from ._checks import BackboneCheckHook, DivergenceHook, PreflightHook
from ._demo import train_on_specimens
from ._feature_cache import FeatureCacheHook
from ._launch import build_runner, checkpoint_to_resume, on_device, use_test_time_augmentation
from ._report import ReportHook
from ._runner import Runner
from ._speed import Bfloat16OptimWrapper, ChannelsLastHook, ImageCacheHook
from ._threshold import ThresholdHook
from ._training_set import TrainingSet
from ._verdict import BypassHook, VerdictHook
