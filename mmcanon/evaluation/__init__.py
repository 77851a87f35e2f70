"""Robustness suites for any `predict(images) -> scores`, and metrics for counting and ranking.

The rotation suites follow Schmidt and Stober, "Robust Canonicalization through Bootstrapped Data Re-Alignment".
The perspective suite follows Chhipa et al., "Möbius Transform for Mitigating Perspective Distortions in
Representation Learning".
"""

from ._activation_maps import ActivationMaps
from ._counterparts import counterparts
from ._counting import THRESHOLDS, best_threshold, counting_metrics
from ._imagenet import imagenet_e_suite, imagenet_x_suite, read_imagenet_x
from ._pd_set import MANIFEST, build_pd_set, read_manifest, subset_folders
from ._perspective import SUBSETS, PerspectiveRecipe, TiltRecipe, edge_filled_suite, perspective_suite, tilt_suite
from ._pose_suites import PAPER_ZOOMS, RotationResult, RotoScaleResult, evenly_spaced, rotation_suite, rotoscale_suite
from ._ranking import JUNK, RankingResult, SameThreshold, same_threshold, score_ranking, squared_distances
from ._reranking import Reranker
from ._specimens import write_specimens
from ._suite import Batches, Prediction, SuiteResult, evaluate, percent

__all__ = [
    "ActivationMaps",
    "PerspectiveRecipe",
    "Prediction",
    "RankingResult",
    "Reranker",
    "RotationResult",
    "RotoScaleResult",
    "SameThreshold",
    "SuiteResult",
    "TiltRecipe",
    "best_threshold",
    "counting_metrics",
    "imagenet_e_suite",
    "imagenet_x_suite",
    "perspective_suite",
    "read_imagenet_x",
    "rotation_suite",
    "rotoscale_suite",
    "same_threshold",
    "score_ranking",
    "squared_distances",
    "tilt_suite",
]
