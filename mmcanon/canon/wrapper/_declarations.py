"""What the parts of a model's inputs and outputs are, and so how they turn, split and join.

A declaration has the structure of what it describes: a dict for named parts, a tuple for parts by position, a list of
one declaration for a list with an item for each image, and a kind for a tensor. An adapter may give a function of the
part and its `Turn` in place of a kind.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves

from mmcanon.errors import InputError
from mmcanon.geometry import Size

from ._turn import Turn

Declaration = str | Mapping[Any, Any] | Sequence[Any] | Callable[[Any, Turn], Any] | None

_COLUMNS = {  # a point may have a visibility, and a box a score, a class and a track
    "xy": (2, 3),
    "xy indices": (2, 3),
    "xyxy": (4, 5, 6, 7),
    "xywh": (4, 5, 6, 7),
    "cxcywh": (4, 5, 6, 7),
    "cxcywhr": (5, 6, 7, 8),
}
_RELATIVE = ("relative xy", "relative xyxy", "relative xywh", "relative cxcywh")
_KINDS = ("plain", "shared", "map", "channels-last map", *_COLUMNS, *_RELATIVE)
_CHOICES = f"one of {', '.join(map(repr, _KINDS))}"
NO_SPLIT = (
    "Oblong images that lie on their side run apart from the others, but {}: "
    "pass square images or one at a time, or set turns=2"
)


def require_kinds(**declarations: Declaration) -> None:
    for option, declared in declarations.items():
        for part in tree_leaves(declared, is_leaf=lambda part: isinstance(part, list)):
            if isinstance(part, list) and len(part) == 1:
                require_kinds(**{option: part[0]})
            elif isinstance(part, list):
                raise InputError(f"In {option}, a list holds one declaration, for every image: make {part} a tuple")
            elif part is not None and part not in _KINDS:
                raise InputError(f"In {option}, {part!r} must be {_CHOICES}")


def merged(known: Declaration, declared: Declaration) -> Declaration:
    """What an adapter knows, with what the user has added or changed."""
    if isinstance(known, Mapping) and isinstance(declared, Mapping):
        return {**known, **{name: merged(known.get(name), part) for name, part in declared.items()}}
    if isinstance(known, list) and isinstance(declared, list):
        return [merged(known[0], declared[0])]
    return known if declared is None else declared


def require_declared(value: Any, declared: Declaration, option: str) -> None:
    """`option` is how the user declares it, with {} for the declaration."""
    if (missing := _missing(value, declared)) is not None:
        raise InputError(
            f"Canonicalized must know what lies in the image: add {option.format(repr(missing))}, where each '?' is "
            f"{_CHOICES}. Square brackets stand for a list with an item for each image"
        )


def warped(value: Any, declared: Declaration, turn: Turn | list[Turn]) -> Any:
    """Move what lies in a batch of images. Images that came as a list have a turn each."""
    count = len(turn) if isinstance(turn, list) else turn.pose.angle.shape[0]

    def warp(kind: Any, part: Any) -> Any:
        if kind in ("plain", "shared"):
            return part
        _require_rows(part, kind, count)
        if isinstance(kind, list):
            return type(part)(warped_item(item, kind[0], turn[row]) for row, item in enumerate(part))
        if isinstance(turn, Turn):
            return _warped_batch(part, kind, turn)
        if count > 1 and "map" in str(kind):
            raise InputError("One batch of maps cannot cover a list of images: pass them as one batch")
        return _concatenated([_warped_batch(part[row : row + 1], kind, turn[row]) for row in range(count)])

    return _map_parts(warp, declared, value)


def warped_item(item: Any, declared: Declaration, turn: Turn, frame: Size | None = None) -> Any:
    """Move what lies in one image, and so has no batch axis. Coordinates count pixels of `frame`, if that is given."""

    def warp(kind: Any, part: Any) -> Any:
        if kind in ("plain", "shared"):
            return part
        if callable(kind):
            return kind(part, turn)
        _require_array(part, kind)
        return _warped_batch(part[None], kind, turn, frame)[0]

    return _map_parts(warp, declared, item)


def rows_of(value: Any, declared: Declaration, rows: Tensor, count: int) -> Any:
    """The part of a model's inputs that belongs to these of `count` images."""

    def select(kind: Any, part: Any) -> Any:
        if kind == "shared":
            return part
        _require_rows(part, kind, count)
        return _selected(part, rows)

    return _map_parts(select, declared, value)


def joined(outputs: Sequence[Any], declared: Declaration, counts: Sequence[int], rows: Tensor) -> Any:
    """Put the outputs for several batches of `counts` images end to end, and keep these rows."""

    def join(kind: Any, *parts: Any) -> Any:
        if kind == "shared":
            raise InputError(NO_SPLIT.format("an output for the whole batch, such as a loss, cannot be put together"))
        for part, count in zip(parts, counts, strict=True):
            _require_rows(part, kind, count)
        return _selected(_concatenated(parts), rows)

    return _map_parts(join, declared, *outputs)


def _opened(value: Any) -> tuple[dict[Any, Any], Callable[[list[Any]], Any]] | None:
    """A container's parts by name or position, and what builds it again from others. None for anything else."""
    children, structure = tree_flatten(value, is_leaf=lambda part: part is not value)
    if not structure.is_leaf():
        names = value.keys() if isinstance(value, Mapping) else getattr(value, "_fields", range(len(children)))
        return dict(zip(names, children, strict=True)), structure.unflatten
    if isinstance(value, Mapping):
        kind: Any = type(value)
        return dict(value), lambda parts: kind(dict(zip(value, parts, strict=True)))
    if is_dataclass(value) and not isinstance(value, type):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return named, lambda parts: replace(value, **dict(zip(named, parts, strict=True)))
    return None


def _within(declared: Declaration, name: Any, position: int) -> Declaration:
    """A kind that is given for a container holds for all that is in it, unless it is one of coordinates."""
    if isinstance(declared, Mapping):
        return declared.get(name)
    if isinstance(declared, tuple):
        return declared[position] if position < len(declared) else None
    return None if declared in (*_COLUMNS, *_RELATIVE) else declared


def _map_parts(function: Callable[..., Any], declared: Declaration, *values: Any) -> Any:
    """Call `function(kind, *parts)` on each declared part of values that have one structure."""
    if values[0] is None:
        return None
    containers = [opened for value in values if (opened := _opened(value))]
    if not containers or declared == "shared" or isinstance(declared, list):
        return function(declared, *values)
    names, rebuild = containers[0]
    mapped = [
        _map_parts(function, _within(declared, name, position), *(parts[name] for parts, _ in containers))
        for position, name in enumerate(names)
    ]
    return rebuild(mapped)


def _missing(value: Any, declared: Declaration) -> Declaration:
    """The declaration that is still needed, with '?' for each kind."""
    if value is None:
        return None
    is_list = isinstance(value, list | tuple)
    if is_list and isinstance(declared, list):
        return next(([gap] for item in value if (gap := _missing(item, declared[0])) is not None), None)
    if (opened := _opened(value)) is None:
        return None if isinstance(declared, str) or callable(declared) else "?"
    gaps = {name: _missing(part, _within(declared, name, at)) for at, (name, part) in enumerate(opened[0].items())}
    if all(gap is None for gap in gaps.values()):
        return None
    if isinstance(value, list) and not isinstance(declared, tuple):
        is_of_tensors = isinstance(value[0], Tensor) and not isinstance(declared, str)
        return "?" if is_of_tensors else _missing(value, [None])  # such a list often holds a batch for each layer
    if isinstance(declared, tuple) or (is_list and not hasattr(value, "_fields")):
        return tuple(gap or _within(declared, name, at) for at, (name, gap) in enumerate(gaps.items()))
    return {name: gap for name, gap in gaps.items() if gap is not None}


def _require_array(part: Any, kind: Any) -> None:
    if not isinstance(part, Tensor | np.ndarray):
        raise InputError(f"What is declared as {kind!r} must be a tensor or an array, not {type(part).__name__}")


def _require_rows(part: Any, kind: Any, count: int) -> None:
    if isinstance(kind, list):
        if not isinstance(part, list | tuple) or len(part) != count:
            raise InputError(f"What is declared as {kind!r} must be a list with an item for each of the {count} images")
    elif not isinstance(part, Tensor | np.ndarray) or part.ndim == 0 or part.shape[0] != count:
        found = tuple(part.shape) if hasattr(part, "shape") else type(part).__name__
        raise InputError(
            f"What is declared as {kind!r} must be a tensor with a row for each of the {count} images, not {found}. "
            f"A list with an item for each image is [{kind!r}], and what belongs to the whole batch is 'shared'"
        )


def _warped_batch(values: Any, kind: Any, turn: Turn, frame: Size | None = None) -> Any:
    if isinstance(values, np.ndarray):
        tensor = torch.from_numpy(values.copy())  # it stays on the CPU, since not every GPU has float64
        return _warped_batch(tensor, kind, turn, frame).numpy(force=True)
    if callable(kind):
        return kind(values, turn)
    form = kind.removeprefix("relative ")
    least_axes = {"map": 3, "channels-last map": 4}.get(kind, 2)
    if values.ndim < least_axes or (form in _COLUMNS and values.shape[-1] not in _COLUMNS[form]):
        raise InputError(f"What has the shape {tuple(values.shape[1:])} for each image cannot be {kind!r}")
    turn = replace(turn, pose=turn.pose.to(values.device))
    if kind == "channels-last map":
        return _warped_batch(values.movedim(-1, -3), "map", turn).movedim(-3, -1).contiguous()
    if kind == "map":
        planes = turn.warp_batch(values.unsqueeze(1).flatten(1, -3))
        return planes.reshape(*values.shape[:-2], *planes.shape[-2:])
    rows = values.unsqueeze(1).flatten(1, -2)
    return turn.warp_coordinates(rows, form, (1, 1) if kind in _RELATIVE else frame).reshape(values.shape)


def _concatenated(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], list | tuple):
        return type(parts[0])(item for part in parts for item in part)
    if any(part.shape[1:] != parts[0].shape[1:] for part in parts):
        raise InputError(NO_SPLIT.format("the model's outputs for the two differ in shape"))
    return torch.cat(list(parts)) if isinstance(parts[0], Tensor) else np.concatenate(parts)


def _selected(part: Any, rows: Tensor) -> Any:
    if isinstance(part, list | tuple):
        return type(part)(part[row] for row in rows.tolist())
    return part[rows.to(part.device)] if isinstance(part, Tensor) else part[rows.tolist()]
