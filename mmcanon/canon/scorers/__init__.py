"""Networks that score every turn of an image, such that turning the image shifts the scores."""

from ._base import BLACK, Reading, Scorer, is_traced, middle_square, normalise_for_scorer, require_positive, round_view
from ._details import LONGEST, STEPS, ZOOM, PrintReader, grey_page, ink, print_density
from ._feature_heads import AngleHead, as_logits, centre_and_radius, phase_shift
from ._features import FeatureScorer, as_place
from ._on_backbone import IMAGENET_MEAN, IMAGENET_STD
from ._orbit import OrbitScorer
from ._polar import PolarScorer, polar_grid
from ._scene import SceneScorer
from ._students import PolarStudent, ResNetStudent
from .paper import EscnnScorer, GroupResNet, RotoScaleResNet, SteerableResNet, float32_on_cpu, group_body

# The scorers that a canonicalizer file can name.
SHIPPED: dict[str, type[Scorer]] = {
    kind.__name__: kind
    for kind in (
        EscnnScorer,
        FeatureScorer,
        GroupResNet,
        OrbitScorer,
        PolarScorer,
        PolarStudent,
        ResNetStudent,
        RotoScaleResNet,
        SceneScorer,
        SteerableResNet,
    )
}
