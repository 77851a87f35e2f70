"""Internal: small drawn data sets, so that the tutorials need no outside data."""

from ._beetles import write_beetles
from ._classes import write_moths, write_signs
from ._pages import write_pages
from ._people import write_crowds, write_people
from ._scenes import write_scenes

__all__ = ["write_beetles", "write_crowds", "write_moths", "write_pages", "write_people", "write_scenes", "write_signs"]
