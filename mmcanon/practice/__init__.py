"""Internal: small drawn data sets, so that the tutorials need no outside data."""

from ._crowds import write_crowds
from ._moths import write_moths
from ._people import write_people
from ._scenes import write_scenes
from ._signs import write_signs

__all__ = ["write_crowds", "write_moths", "write_people", "write_scenes", "write_signs"]
