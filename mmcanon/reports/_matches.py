"""The matches of a search, as a table and as a page."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmcanon.files import read_image, write_csv

from ._pages import picture_url, save_page

_MOST_MATCHES = 50  # of each query
_MOST_PICTURES = 1100
_SIDE = 160

Matches = Mapping[Path, Sequence[tuple[Path, float]]]  # each query's nearest images, with their similarities


def write_matches(
    out: Path, matches: Matches, gallery_size: int, with_page: bool, threshold: float | None = None, note: str = ""
) -> str:
    """A match above `threshold` is the same individual, and `note` says how far to trust that."""

    def same(similarity: float) -> str:
        return "" if threshold is None else "yes" if similarity > threshold else "no"

    rows = (
        [query, rank, image, round(similarity, 4), same(similarity)]
        for query, found in matches.items()
        for rank, (image, similarity) in enumerate(found, start=1)
    )
    write_csv(shown := out / "matches.csv", ["query", "rank", "match", "similarity", "same"], rows)
    new = {query for query, found in matches.items() if found and same(found[0][1]) == "no"}
    if with_page:
        _save_matches_page(shown := out / "matches.html", matches, gallery_size, same=same, new=new, note=note)
    queries = "1 query" if len(matches) == 1 else f"{len(matches)} queries"
    verdict = "" if threshold is None else f", of which {len(new)} {'seems' if len(new) == 1 else 'seem'} to be new"
    return f"{note}\nSearched {gallery_size} images for {queries}{verdict}. See {shown}".lstrip()


def _save_matches_page(path: Path, matches: Matches, gallery_size: int, **verdicts: object) -> None:
    """One page that needs no other file. A long search is shown in part."""
    longest = max(map(len, matches.values()))
    first_queries = itertools.islice(matches, _MOST_PICTURES // (1 + min(longest, _MOST_MATCHES)))
    shown = {query: matches[query][:_MOST_MATCHES] for query in first_queries}
    thumbnail = functools.cache(lambda image: picture_url(read_image(image, _SIDE), _SIDE))
    save_page(
        path,
        "matches.html",
        {"thumbnail": thumbnail, "short_name": _short_name},
        shown=shown,
        query_count=len(matches),
        gallery_size=gallery_size,
        most_matches=_MOST_MATCHES if longest > _MOST_MATCHES else None,
        **verdicts,
    )


def _short_name(path: Path) -> str:
    """With its folder, which often says who it is."""
    return str(Path(path.parent.name, path.name))
