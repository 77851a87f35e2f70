"""Small scorers that learn from a fitted canonicalizer. Their files hold all their weights."""

from ._orbit import OrbitScorer
from ._polar import PolarScorer


class PolarStudent(PolarScorer):
    """A `PolarScorer` that learns from a teacher, and then stays as it is while a classifier trains.

    It suits one kind of subject that fills the middle of the picture.

    Args:
        width: The channels of the first layer.
        input_size: The side of the view that the network sees.
    """

    fitted_on = "teacher"
    is_fitted = True  # nothing but `fit_scorer` with a teacher can fit it

    def __init__(self, width: int = 16, input_size: int = 64) -> None:
        super().__init__(width, input_size=input_size)


class ResNetStudent(OrbitScorer):
    """An `OrbitScorer` on the first three stages of a ResNet-18, which learns from a teacher and then stays as it is.

    It suits subjects in clutter.

    Args:
        turns: How many evenly turned copies of an image vote.
        input_size: The side of the view that the network sees.
        pretrained: Start from ImageNet's weights, which are fetched.
    """

    fitted_on = "teacher"
    is_fitted = True

    def __init__(self, turns: int = 2, input_size: int = 96, pretrained: bool = True) -> None:
        frozen = ["conv1", "bn1", "layer1"]
        super().__init__(turns=turns, input_size=input_size, stage=-2, frozen=frozen, pretrained=pretrained)

    def fetch_backbone(self) -> None:
        """There is nothing to fetch, since the teacher's lesson has changed the backbone."""
