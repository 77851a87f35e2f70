"""`poses.csv`: how each image of a folder is turned, in a form that people can correct."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmcanon.errors import InputError
from mmcanon.files import Line, read_csv, write_csv
from mmcanon.geometry import Pose


@dataclass(frozen=True)
class PoseRow:
    """One image's pose. `dataset` tells equal paths apart in the table of a run on several datasets."""

    line: Line
    path: str
    degrees: float
    scale: float
    confidence: float | None
    dataset: int | None


def write_poses(
    file: Path,
    paths: Sequence[str],
    poses: Pose,
    confidence: Sequence[float] | None = None,
    datasets: Sequence[int] | None = None,
) -> None:
    columns: dict[str, Sequence[object]] = {
        "path": paths,
        "angle": [round(degrees, 2) + 0.0 for degrees in poses.degrees.tolist()],  # adding 0.0 turns -0.0 into 0.0
        "scale": [round(scale, 4) for scale in poses.scale.tolist()],
        "confidence": [""] * len(paths) if confidence is None else [round(value, 4) for value in confidence],
    }
    if datasets is not None:
        columns["dataset"] = datasets
    write_csv(file, list(columns), zip(*columns.values(), strict=True))


def read_poses(file: Path) -> list[PoseRow]:
    """Only the columns `path` and `angle` are required."""
    found: dict[tuple[int | None, str], PoseRow] = {}
    for row in read_csv(file, ["path", "angle"]):
        pose = PoseRow(
            row.line,
            row.text("path"),
            row.number("angle"),
            row.number("scale", default=1.0),
            row.number("confidence") if row.text("confidence").strip() else None,
            int(row.text("dataset")) if row.text("dataset").strip().isdecimal() else None,
        )
        # These are what a spreadsheet makes of "-12.34" and "1.0625" where the point separates thousands.
        if abs(pose.degrees) > 360:
            raise row.line.error(f"the angle must lie between -360 and 360 degrees, found {pose.degrees:g}")
        if not 0.01 <= pose.scale <= 100:
            raise row.line.error(f"the scale must lie between 0.01 and 100, found {pose.scale:g}")
        first = found.setdefault((pose.dataset, pose.path), pose)
        if (first.degrees, first.scale) != (pose.degrees, pose.scale):
            raise row.line.error(f"{pose.path} has another pose in line {first.line.number}")
    if not found:
        raise InputError(f"{file} lists no images")
    return list(found.values())


def poses_of(rows: Sequence[PoseRow]) -> Pose:
    return Pose.from_degrees([row.degrees for row in rows], [row.scale for row in rows])
