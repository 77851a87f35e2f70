"""One pose on one picture, as a warp into the frame that the caller asks for."""

import math
from typing import Literal

import numpy as np

from ._plane import Size
from ._pose import Pose, is_quarter_turn
from ._warp import Warp

_ROUNDING = 1e-3  # pixels


def framed(pose: Pose, size: Size, frame: Size | Literal["whole", "inside"]) -> Warp:
    """A single pose on an image of `size`. Quarter turns are exact, with or without a mirror.

    The frame is a (height, width), or `'whole'` to hold all of the turned picture, or `'inside'` for the largest
    upright rectangle within it. A pose that shifts or scales is meant to cut to a subject, so for such a pose
    `'whole'` is the image's own frame at the nearest quarter turn, and `'inside'` is at most that.

    Examples:
        >>> [framed(Pose.from_degrees(30), (100, 200), frame).output_size for frame in ("whole", "inside")]
        [(187, 224), (58, 100)]
    """
    quarters = round(pose.degrees.item() / 90)
    own = size[::-1] if quarters % 2 else size
    if is_quarter_turn(pose.replace(mirror=None), quarters % 4):
        linear = np.linalg.matrix_power([[0, 1], [-1, 0]], quarters % 4) @ np.diag([-1 if pose.mirror else 1, 1])
        return Warp.about_centre(size, own if isinstance(frame, str) else frame, linear)
    if not isinstance(frame, str):
        return pose.as_warp(size, frame)

    cos, sin = abs(math.cos(pose.angle.item())), abs(math.sin(pose.angle.item()))
    cuts_to_subject = pose.replace(angle=0.0, mirror=None).differs(zoom=1 + 1e-6, shift=1e-6)
    if frame == "whole":
        height, width = size[0] * cos + size[1] * sin, size[0] * sin + size[1] * cos
        whole = math.ceil(height - _ROUNDING), math.ceil(width - _ROUNDING)
        return pose.as_warp(size, own if cuts_to_subject else whole)

    # Lengths run between the outermost pixel centres, and the room lies evenly around the point that is centred.
    across, down = (2 * min(size) * pose.inverse().shift.abs()).flatten().tolist()
    spans = _largest_inside(max(size[0] - 1 - down, 0), max(size[1] - 1 - across, 0), cos, sin)
    rows, columns = (math.floor(span * pose.scale.item() + _ROUNDING) + 1 for span in spans)
    return pose.as_warp(size, (min(rows, own[0]), min(columns, own[1])) if cuts_to_subject else (rows, columns))


def _largest_inside(height: float, width: float, cos: float, sin: float) -> tuple[float, float]:
    """The (height, width) of the upright rectangle of most area within a turned one."""
    if min(height, width) <= 2 * sin * cos * max(height, width) + _ROUNDING and sin * cos > 0:
        # Only the two long sides hem it in.
        if height < width:
            return height / (2 * cos), height / (2 * sin)
        return width / (2 * sin), width / (2 * cos)
    determinant = cos * cos - sin * sin
    return (height * cos - width * sin) / determinant, (width * cos - height * sin) / determinant
