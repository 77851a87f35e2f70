"""`poses.csv`: how each image of a folder is posed, in a form that people can correct."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.files import Line, Row, path_key, read_table, write_csv
from mmcanon.geometry import Pose

_PATH = ("path",)
_DECIMALS = {"angle": 2, "scale": 4, "shift_x": 4, "shift_y": 4}
_MIRROR_WORDS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclass(frozen=True)
class PoseRow:
    """One image's pose, or one box's, whose `path` is then its `key_name`.

    `dataset` tells equal paths apart in the table of a run on several datasets.
    """

    line: Line
    path: str
    degrees: float
    scale: float
    confidence: float | None
    dataset: int | None
    shift: tuple[float, float] = (0.0, 0.0)
    mirror: bool = False

    @property
    def parts(self) -> tuple[float, float, tuple[float, float], bool]:
        """The arguments of `Pose.from_degrees`."""
        return self.degrees, self.scale, self.shift, self.mirror


def pose_cells(poses: Pose, confidence: Sequence[float] | None) -> dict[str, Sequence[object]]:
    """Rounded columns for a table. Shift and mirror follow the confidence, and only if a pose uses them."""
    cells: dict[str, Sequence[object]] = {
        name: [round(value, _DECIMALS.get(name, 0)) + 0 for value in column.tolist()]  # adding 0 turns -0.0 into 0.0
        for name, column in poses.columns().items()
    }
    certainty = [""] * len(poses) if confidence is None else [round(value, 4) for value in confidence]
    return {"angle": cells["angle"], "scale": cells["scale"], "confidence": certainty} | cells


def write_poses(
    file: Path,
    paths: Sequence[str],
    poses: Pose,
    confidence: Sequence[float] | None = None,
    datasets: Sequence[int] | None = None,
    *,
    key: Sequence[str] = _PATH,
) -> None:
    columns = {**_key_columns(key, paths), **pose_cells(poses, confidence)}
    if datasets is not None:
        columns["dataset"] = datasets
    write_csv(file, list(columns), zip(*columns.values(), strict=True))


def extend_poses(
    file: Path, paths: Sequence[str], poses: Pose, confidence: Sequence[float], *, key: Sequence[str] = _PATH
) -> None:
    """Put these images' rows at the end, in place of any that they had. The other rows keep all their cells."""
    table, new = read_table(file, [*key, "angle"]), {**_key_columns(key, paths), **pose_cells(poses, confidence)}
    titles = dict(zip(table.names, table.titles, strict=True))
    titles |= {name: name for name in new if name not in titles}
    replaced = set(map(path_key, paths))

    def cell(row: Row, name: str) -> object:
        if name in key:
            return _key_cell(row, name)
        return row.number(name) if name in (*_DECIMALS, "confidence") and row.text(name).strip() else row.text(name)

    kept = [[cell(row, name) for name in titles] for row in table.rows() if path_key(_name(row, key)) not in replaced]
    added = zip(*(new.get(name, [""] * len(paths)) for name in titles), strict=True)
    write_csv(file, list(titles.values()), [*kept, *added])


def read_poses(file: Path, *, key: Sequence[str] = _PATH) -> list[PoseRow]:
    """Only `angle` and the `key` columns, which say what a row is about, are required."""
    found: dict[tuple[int | None, str], PoseRow] = {}
    table = read_table(file, [*key, "angle"])
    for row in map(table.row, range(len(table.column("angle")))):  # one at a time, since a video has many
        pose = PoseRow(
            row.line,
            _name(row, key),
            row.number("angle"),
            row.number("scale", default=1.0),
            row.number("confidence") if row.text("confidence").strip() else None,
            int(row.text("dataset")) if row.text("dataset").strip().isdecimal() else None,
            (row.number("shift_x", default=0.0), row.number("shift_y", default=0.0)),
            _is_mirrored(row),
        )
        # These are what a spreadsheet makes of "-12.34" and "1.0625" where the point separates thousands.
        if abs(pose.degrees) > 360:
            raise row.line.error(f"the angle must lie between -360 and 360 degrees, found {pose.degrees:g}")
        if not 0.01 <= pose.scale <= 100:
            raise row.line.error(f"the scale must lie between 0.01 and 100, found {pose.scale:g}")
        if abs(far := max(pose.shift, key=abs)) > 10:
            raise row.line.error(f"a shift is a share of the image's shorter side, such as 0.25, found {far:g}")
        first = found.setdefault((pose.dataset, pose.path), pose)
        if first.parts != pose.parts:
            raise row.line.error(f"{pose.path} has another pose in line {first.line.number}")
    if not found:
        raise InputError(f"{file} lists no images")
    return list(found.values())


def poses_of(rows: Sequence[PoseRow]) -> Pose:
    return Pose.from_degrees(*zip(*(row.parts for row in rows), strict=True))


def with_anchors(poses: Pose, rows: Tensor | list[int], anchors: Pose) -> Pose:
    """Anchors keep their own angle and mirror, and take their place and size from `poses`."""
    packed = poses.as_tensor().clone()
    packed[rows] = poses[rows].replace(angle=anchors.angle, mirror=anchors.mirror).as_tensor()
    return Pose.from_tensor(packed)


def key_name(key: Sequence[str], cells: Sequence[str | int]) -> str:
    """The name of a row with these cells in the `key` columns: 'a.jpg', 'a.jpg, box 3' or 'frame 12, track 3'."""
    return ", ".join(
        f"{cell}" if column == "path" else f"{column} {cell}" for column, cell in zip(key, cells, strict=True)
    )


def key_cells(key: Sequence[str], name: str) -> tuple[str | int, ...]:
    """The reverse of `key_name`."""
    parts = zip(key, name.rsplit(", ", len(key) - 1), strict=True)
    return tuple(part if column == "path" else int(part.removeprefix(column)) for column, part in parts)


def _key_columns(key: Sequence[str], names: Sequence[str]) -> dict[str, Sequence[object]]:
    cells = [key_cells(key, name) for name in names]
    return {column: [row[place] for row in cells] for place, column in enumerate(key)}


def _name(row: Row, key: Sequence[str]) -> str:
    return key_name(key, [_key_cell(row, column) for column in key])


def _key_cell(row: Row, column: str) -> str | int:
    if column != "path":
        if (number := row.number(column)) % 1:
            raise row.line.error(f"the {column} must be a whole number, found {number:g}")
        return int(number)
    if path := row.text("path").rstrip():
        return path
    raise row.line.error("the row names no image")


def _is_mirrored(row: Row) -> bool:
    word = row.text("mirror").strip().lower()
    if word in _MIRROR_WORDS:
        return _MIRROR_WORDS[word]
    if (number := row.number("mirror")) not in (0, 1):
        raise row.line.error(f"the mirror must be 0 or 1, found {number:g}")
    return bool(number)
