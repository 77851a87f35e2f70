"""The folder that `mmcanon predict` writes, and in it the matches of a search."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mmcanon.errors import InputError
from mmcanon.files import PREDICTIONS_MARK, EarlierRun, read_image, write_csv

from ._pages import picture_url, save_page

_FILES = ("counts.csv", "points.csv", "labels.csv", "matches.csv", "matches.html")
_MOST_MATCHES = 50  # of each query
_MOST_PICTURES = 1100
_SIDE = 160


def write_matches(
    out: Path, matches: Mapping[Path, Sequence[tuple[Path, float]]], gallery_size: int, with_page: bool
) -> str:
    """`matches` holds each query's nearest images, with their similarities."""
    rows = (
        [query, rank, image, round(similarity, 4)]
        for query, found in matches.items()
        for rank, (image, similarity) in enumerate(found, start=1)
    )
    write_csv(shown := out / "matches.csv", ["query", "rank", "match", "similarity"], rows)
    if with_page:
        _save_matches_page(shown := out / "matches.html", matches, gallery_size)
    queries = "1 query" if len(matches) == 1 else f"{len(matches)} queries"
    return f"Searched {gallery_size} images for {queries}. See {shown}"


def require_no_foreign_files(out: Path) -> None:
    """A user's own tables and pictures stay where they are."""
    own = [path for path in (*(out / name for name in _FILES), *out.glob("pictures/*")) if path.exists()]
    if own and not (out / PREDICTIONS_MARK).exists():
        raise InputError(f"{own[0]} is not an earlier prediction; choose another --out")


def make_room(out: Path) -> None:
    """Earlier predictions may have been corrected, so none is overwritten."""
    earlier = EarlierRun(out)
    earlier.move(*(out / name for name in (*_FILES, "pictures")))
    if earlier.note:
        print(earlier.note)
    (out / PREDICTIONS_MARK).touch()


def _save_matches_page(path: Path, matches: Mapping[Path, Sequence[tuple[Path, float]]], gallery_size: int) -> None:
    """One page that needs no other file. A long search is shown in part."""
    longest = max(map(len, matches.values()))
    first_queries = itertools.islice(matches, _MOST_PICTURES // (1 + min(longest, _MOST_MATCHES)))
    shown = {query: matches[query][:_MOST_MATCHES] for query in first_queries}
    save_page(
        path,
        "matches.html",
        {"thumbnail": functools.cache(_thumbnail), "short_name": _short_name},
        shown=shown,
        query_count=len(matches),
        gallery_size=gallery_size,
        most_matches=_MOST_MATCHES if longest > _MOST_MATCHES else None,
    )


def _thumbnail(path: Path) -> str:
    picture = Image.fromarray(read_image(path, _SIDE))
    picture.thumbnail((_SIDE, _SIDE))
    return picture_url(np.asarray(picture))


def _short_name(path: Path) -> str:
    """With its folder, which often says who it is."""
    return str(Path(path.parent.name, path.name))
