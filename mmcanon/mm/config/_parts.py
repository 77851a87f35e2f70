"""Finding the parts of a config, wherever they are nested."""

from collections.abc import Iterator
from typing import Any

from mmengine.config import Config


def typed_parts(settings: Any) -> list[dict[str, Any]]:
    """Every dictionary with a `type`, in order. One that the config uses twice is listed once."""
    return list({id(part): part for part in _dictionaries(settings) if "type" in part}.values())


def type_name(part: dict[str, Any] | None) -> str:
    """Without its scope, and also where the config holds the class itself."""
    kind = (part or {}).get("type", "")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def _dictionaries(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    children = [value[key] for key in value] if isinstance(value, dict | Config) else value
    for child in children if isinstance(children, list | tuple) else ():
        yield from _dictionaries(child)
