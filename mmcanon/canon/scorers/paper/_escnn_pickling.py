"""escnn's representations hold local functions, which only cloudpickle can store."""

import io
import pickle
from typing import Any

import cloudpickle
from torch import Tensor


def pack(state: dict[str, Any]) -> dict[str, Any]:
    """Tensors stay outside, so that `map_location` reaches them and an optimizer stored alongside keeps its own."""
    tensors: dict[int, Tensor] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return id(tensors.setdefault(id(value), value)) if isinstance(value, Tensor) else None

    file = io.BytesIO()
    Pickler(file).dump(state)
    return {"modules": file.getvalue(), "tensors": tensors}


def unpack(packed: dict[str, Any]) -> dict[str, Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> Tensor:
            return packed["tensors"][key]

    return Unpickler(io.BytesIO(packed["modules"])).load()
