"""What the HTML reports share: escaped templates, and pictures that lie inside the page."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from mmcanon.files import write_text


def save_page(path: Path, template: str, filters: Mapping[str, Callable[..., str]], **values: object) -> None:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters.update(filters)
    page = pages.get_template(template).render(**values)
    write_text(path, page.encode(errors="backslashreplace").decode())  # a file name need not be UTF-8


def picture_url(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(np.rint(pixels).astype(np.uint8)).save(file, "JPEG", quality=88)
    return data_url("jpeg", file)


def data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
