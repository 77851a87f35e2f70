"""Internal: reading files as users save them, and writing them so that nothing is lost."""

from ._colours import as_rgb, levels_as_rgb
from ._copies import find_copies, is_copy, without_copies
from ._folders import (
    IMAGE_SUFFIXES,
    bare_stem,
    class_folders,
    files_below,
    image_files,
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
from ._outputs import (
    DEMO_MARK,
    PREDICTIONS_MARK,
    SHEET_LIST,
    SHEET_SOFTWARE,
    SHOWN_MARK,
    is_untouched_sheet,
    keeping_earlier,
    listed_sheets,
    make_room,
    own_outputs,
    require_own,
    shown_pictures,
    without_local_paths,
)
from ._paths import data_digest, file_digest, file_generator, find_spelling, name_some, path_key
from ._points import PointAnnotations, find_point_table, heads_by_image, read_heads, stated_size
from ._splits import SPLIT_VERSION, HoldOut, nested_split_folders, refuse_splits_within, split_folders
from ._tables import Row, as_number, cells_of, csv_cells, read_csv, read_table, write_csv
from ._text import Line, read_json, read_lines, read_text
from ._video import Video, video_writer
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
