"""What the HTML reports share. Pictures go into the page itself, and all text is escaped."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mmcanon.files import write_text
from mmcanon.geometry import Pose

COLOUR = "#2f6f9f"


def save_page(path: Path, template: str, filters: Mapping[str, Callable[..., str]], /, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters.update(filters)
    page = pages.get_template(template).render(**values)
    write_text(path, page.encode(errors="backslashreplace").decode())  # a file name need not be UTF-8


def angle_histogram(poses: Pose) -> str:
    figure = Figure(figsize=(3.6, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Angle (degrees)", ylabel="Images", xticks=range(-180, 181, 90))
    # A logarithmic axis, so that three upside-down pictures show beside thousands of upright ones.
    axes.hist(poses.degrees.numpy(), np.arange(-185, 186, 10).tolist(), color=COLOUR, log=True)
    axes.set_ylim(0.5, max(1.5 * len(poses), 12))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(which="minor", left=False, labelleft=False)
    return plot_url(figure)


def plot_url(figure: Figure) -> str:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=180)
    return _data_url("png", file)


def picture_url(pixels: np.ndarray, longest_side: int | None = None) -> str:
    file, picture = io.BytesIO(), Image.fromarray(np.rint(pixels).astype(np.uint8))
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    picture.save(file, "JPEG", quality=88)
    return _data_url("jpeg", file)


def _data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
