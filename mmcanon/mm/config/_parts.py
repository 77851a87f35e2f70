"""Finding the parts of a config, wherever they are nested."""

from collections.abc import Iterator
from typing import Any


def typed_parts(settings: Any) -> list[dict[str, Any]]:
    """Every dictionary with a `type`, in order. One that the config uses twice is listed once."""
    parts = {id(part): part for _, part in entries("", settings) if isinstance(part, dict) and "type" in part}
    return list(parts.values())


def type_name(part: dict[str, Any] | None) -> str:
    """Without its scope, and also where the config holds the class itself."""
    kind = (part or {}).get("type", "")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def entries(key: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Every value at any depth, with the key that it stands under."""
    yield key, value
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from entries(inner_key, inner)
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from entries(key, item)
