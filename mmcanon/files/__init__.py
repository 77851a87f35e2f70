"""Internal: reading files as users save them, and writing them so that nothing is lost."""

from ._colours import as_rgb, levels_as_rgb
from ._folders import (
    IMAGE_SUFFIXES,
    PREDICTIONS_MARK,
    bare_stem,
    class_folders,
    held_out,
    image_files,
    nested_split_folders,
    split_folders,
)
from ._images import (
    MAX_PIXELS,
    ORIENTATIONS,
    Photo,
    image_fault,
    image_faults,
    image_size,
    open_photo,
    read_image,
    refuse_faults,
)
from ._paths import data_digest, file_digest, file_generator, find_spelling, identity, name_some
from ._point_formats import read_json_heads, read_mat_heads
from ._point_labels import PointLabels
from ._points import Heads, read_heads, read_points
from ._tables import Row, read_csv, read_table, write_csv
from ._text import Line, read_json, read_lines, read_text
from ._writing import (
    EarlierRun,
    atomic_file,
    atomic_path,
    locked_folder,
    write_bytes,
    write_image,
    write_json,
    write_text,
)

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "ORIENTATIONS",
    "PREDICTIONS_MARK",
    "EarlierRun",
    "Heads",
    "Line",
    "Photo",
    "PointLabels",
    "Row",
    "as_rgb",
    "atomic_file",
    "atomic_path",
    "bare_stem",
    "class_folders",
    "data_digest",
    "file_digest",
    "file_generator",
    "find_spelling",
    "held_out",
    "identity",
    "image_fault",
    "image_faults",
    "image_files",
    "image_size",
    "levels_as_rgb",
    "locked_folder",
    "name_some",
    "nested_split_folders",
    "open_photo",
    "read_csv",
    "read_heads",
    "read_image",
    "read_json",
    "read_json_heads",
    "read_lines",
    "read_mat_heads",
    "read_points",
    "read_table",
    "read_text",
    "refuse_faults",
    "split_folders",
    "write_bytes",
    "write_csv",
    "write_image",
    "write_json",
    "write_text",
]
