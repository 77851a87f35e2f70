"""The losses and validation results of a run, kept in `history.json` so that a resumed run has whole curves."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from mmcanon.errors import InputError
from mmcanon.files import read_json, write_json

_FORMAT_VERSION = 1

Point = dict[str, float]  # named figures, and the `step` after which they were taken


@dataclass
class History:
    losses: list[Point] = field(default_factory=list)
    validations: list[Point] = field(default_factory=list)

    @classmethod
    def up_to(cls, path: Path, step: int) -> "History":
        """What the file says of the steps that a resumed checkpoint has behind it. A lost file costs only curves."""
        try:
            stored = read_json(path)
            return cls(*([point for point in stored[part] if point["step"] <= step] for part in asdict(cls())))
        except (InputError, KeyError, OSError, TypeError):
            return cls()

    def save(self, path: Path) -> None:
        write_json(path, {"version": _FORMAT_VERSION, **vars(self)})


def curves(points: list[Point], steps_a_unit: int) -> dict[str, list[tuple[float, float]]]:
    names = dict.fromkeys(name for point in points for name in point if name != "step")
    return {name: [(point["step"] / steps_a_unit, point[name]) for point in points if name in point] for name in names}
