"""Internal: reading files as users save them, and writing them so that a crash loses nothing."""

from ._atomic import atomic_path, write_json, write_text
from ._csv import Row, read_csv, write_csv
from ._folders import class_folders, image_files
from ._image_check import image_fault
from ._images import read_image
from ._lists import Line, read_lines
from ._paths import find_spelling, identity
from ._points import read_points
from ._seeding import file_generator
from ._splits import held_out, split_folders

__all__ = [
    "Line",
    "Row",
    "atomic_path",
    "class_folders",
    "file_generator",
    "find_spelling",
    "held_out",
    "identity",
    "image_fault",
    "image_files",
    "read_csv",
    "read_image",
    "read_lines",
    "read_points",
    "split_folders",
    "write_csv",
    "write_json",
    "write_text",
]
