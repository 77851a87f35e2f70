"""What gets a pose: a folder's photos, or the boxes in them. Each kind knows how to be read, posed and copied."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from mmcanon.canon import Canonicalizer, Fit, PoseRow, box_warp, key_name
from mmcanon.canon.scorers import ZOOM
from mmcanon.errors import InputError
from mmcanon.files import image_fault
from mmcanon.geometry import Pose

from ._boxes import Boxes, read_boxes
from ._copies import write_copies
from ._crops import upright_crop, write_crops
from ._datasets import read_labels
from ._headings import with_heading_up
from ._labels import require_no_labels, write_labels
from ._oriented import write_oriented
from ._photos import opened, photo_names, read_view, thread_map
from ._results import Results, require_apart, require_no_input
from ._thumbnails import CacheTable, Thumbnails, batches, make_thumbnails

_WHOLE_PICTURES = 8  # that wait for the scorer at one time

Faults = dict[str, str]


@dataclass(frozen=True)
class Copying:
    """Which copies to write, and how. `labels` are moved along, and `leaves_labels` lets any stay behind."""

    images: bool = True
    crop: bool = False
    lossless: bool = False
    clips: bool = False
    labels: Path | None = None
    leaves_labels: bool = False


class Samples:
    """Making one reads no pixels, and refuses wrong files.

    Attributes:
        key: The columns of `poses.csv` that say which sample a row is about.
        names: Each sample's `key_name`.
        thumbnails: What `read` found.
    """

    plural = "images"
    key: tuple[str, ...] = ("path",)
    names: list[str]
    thumbnails: Thumbnails

    def check(self, out: Path, copying: Copying | None) -> None:
        """Refuse what cannot be written, before any work is done."""

    def read(self, size: int, cache: CacheTable, scratch: Path, needed: Iterable[str], progress: Progress) -> None:
        """Make the thumbnails, of at least the `needed` samples."""
        raise NotImplementedError

    def passes(self) -> int:
        """How many views a scorer has to read, to be fitted and to find the poses."""
        return len(self.thumbnails.names)

    def adjust(self, fit: Fit) -> Fit:
        """Choose which way is up, where no anchor says so."""
        return fit

    def find_poses(
        self,
        canonicalizer: Canonicalizer,
        names: Sequence[str],
        fit: Fit | None,
        anchors: Mapping[str, PoseRow],
        results: Results,
        progress: Progress,
    ) -> tuple[Pose, Tensor]:
        """Of these samples, which are in order. Those that `fit` has read are not read again."""
        done, estimates = np.arange(0), []
        if fit is not None and fit.reading is not None:
            done, estimates = fit.rows.numpy(), [fit.canonicalizer.decide(fit.reading)]
        places = {name: row for row, name in enumerate(self.thumbnails.names)}
        due = np.setdiff1d([places[name] for name in names], done)
        task = progress.add_task("Finding poses", total=len(names), completed=len(done))
        for batch in self._batches(canonicalizer, due):
            estimates.append(canonicalizer.estimate_all([batch]))
            progress.advance(task, len(batch))
        order = torch.from_numpy(np.concatenate([done, due]).argsort())
        poses, confidences, _ = zip(*estimates, strict=True)
        return Pose.cat(poses)[order], torch.cat(confidences)[order]

    def pictures(self) -> Callable[[str], np.ndarray] | None:
        """What gives the report a sample's square, unless it can read the sample as a photo."""
        return None

    def write_preview(self, rows: Mapping[str, PoseRow], results: Results, progress: Progress) -> None:
        """Anything beside the report that helps to judge the poses."""

    def write_boxes(self, rows: Mapping[str, PoseRow], results: Results, progress: Progress) -> None:
        """The oriented boxes, if the samples are boxes."""

    def write_copies(
        self, rows: Mapping[str, PoseRow], copying: Copying, results: Results, progress: Progress
    ) -> tuple[Faults, str]:
        """Returns why any sample has no copy, and anything else to tell the user."""
        raise NotImplementedError

    def copy_names(self, names: Iterable[str]) -> set[str]:
        """The copies below `aligned/` that these samples may have."""
        return set(names)

    def _batches(self, canonicalizer: Canonicalizer, rows: np.ndarray) -> Iterator[Tensor]:
        return batches(self.thumbnails.views, rows)


class Photos(Samples):
    def __init__(self, source: Path) -> None:
        self.names, self._source, self._given = photo_names(source), source.resolve(), source
        if all(image_fault(source / name) for name in self.names):  # before any weights are fetched
            first = f"{self.names[0]} {image_fault(source / self.names[0])}"
            raise InputError(f"None of the {len(self.names)} images can be read: {first}")

    def check(self, out: Path, copying: Copying | None) -> None:
        require_apart(self._source, self.names, out)
        self._labels = None
        if copying is not None and copying.labels is not None:
            self._labels = read_labels(copying.labels, self._source, self.names)
        elif copying is not None and not copying.leaves_labels:
            require_no_labels(self._given, self.names)

    def read(self, size: int, cache: CacheTable, scratch: Path, needed: Iterable[str], progress: Progress) -> None:
        def view(name: str) -> tuple[str, np.ndarray | str]:
            try:
                return name, read_view(self._source / name, size)
            except InputError as error:
                return name, _fault(error, self._source / name)

        def views(due: list[str]) -> Iterator[tuple[str, np.ndarray | str]]:
            unread = []
            for name in due:
                # Version 0.2 stamped a thumbnail like this. A new one might differ, and cost the photo its correction.
                if kept := cache.get(name, repr((*stamps[name][:3], size, 2))):
                    yield name, np.frombuffer(kept, np.uint8)
                else:
                    unread.append(name)
            yield from progress.track(thread_map(view, unread), len(unread), description="Reading")

        stamps = {name: _stamp(self._source / name) for name in self.names}
        self.thumbnails = make_thumbnails(stamps, views, size, cache, scratch)

    def _batches(self, canonicalizer: Canonicalizer, rows: np.ndarray) -> Iterator[Tensor]:
        """A thumbnail is too small for a scorer that reads print and lines, so that one gets each photo itself."""
        if not canonicalizer.scorer.reads_whole_picture:
            return super()._batches(canonicalizer, rows)

        def whole_picture(row: int) -> Tensor:
            with opened(self._source / self.thumbnails.names[row], ZOOM * canonicalizer.scorer.input_size) as photo:
                return canonicalizer.prepare(photo.rgb())

        return thread_map(whole_picture, rows.tolist(), queued=_WHOLE_PICTURES)

    def write_copies(
        self, rows: Mapping[str, PoseRow], copying: Copying, results: Results, progress: Progress
    ) -> tuple[Faults, str]:
        poses = {name: Pose.from_degrees(*row.parts) for name, row in rows.items()}
        source, out, crop, earlier = self._source, results.folder, copying.crop, results.earlier
        faults = write_copies(
            source, poses, out, crop=crop, lossless=copying.lossless, earlier=earlier, progress=progress
        )
        copied = {name: pose for name, pose in poses.items() if name not in faults}
        return faults, write_labels(self._labels, source, copied, out, crop=crop, earlier=earlier)


class BoxSamples(Samples):
    """What the boxes of photos and of a video share."""

    plural = "boxes"
    _pixel_aspect = 1.0

    def __init__(self, boxes: Boxes) -> None:
        self.boxes, self.key = boxes, boxes.columns
        self.names = [key_name(self.key, boxes.key(row)) for row in range(len(boxes))]
        self._rows = {name: row for row, name in enumerate(self.names)}

    def adjust(self, fit: Fit) -> Fit:
        rows = self._rows_of(self.thumbnails.names)[fit.rows.numpy()]
        return with_heading_up(fit, self.boxes, rows, self._pixel_aspect)

    def pictures(self) -> Callable[[str], np.ndarray]:
        return lambda name: np.array(self.thumbnails.views[self.thumbnails.names.index(name)])

    def _rows_of(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self._rows[name] for name in names], int)

    def _posed(self, rows: Mapping[str, PoseRow]) -> tuple[Boxes, np.ndarray]:
        """The boxes that have a row, in their own order, and their angles in degrees."""
        places = np.sort(self._rows_of(rows))
        return self.boxes[places], np.array([rows[self.names[place]].degrees for place in places])

    def _view(self, pixels: np.ndarray, row: int, size: int) -> np.ndarray:
        warp = box_warp(pixels.shape, self.boxes.corners[row], size, pixel_aspect=self._pixel_aspect)
        return warp.warp_image(pixels, "edge")


class PhotoBoxes(BoxSamples):
    def __init__(self, source: Path, file: Path) -> None:
        self._source, self._file, self._photos = source.resolve(), file, photo_names(source)
        super().__init__(read_boxes(file, self._source, self._photos))

    def check(self, out: Path, copying: Copying | None) -> None:
        require_apart(self._source, self._photos, out)
        require_no_input([self._file], out)

    def read(self, size: int, cache: CacheTable, scratch: Path, needed: Iterable[str], progress: Progress) -> None:
        def views_in(rows: list[int]) -> list[tuple[str, np.ndarray | str]]:
            try:
                with opened(self._photo(rows[0])) as photo:
                    pixels = photo.rgb()
                    return [(self.names[row], self._view(pixels, row, size)) for row in rows]
            except InputError as error:
                return [(self.names[row], _fault(error, self._photo(rows[0]))) for row in rows]

        def views(due: list[str]) -> Iterable[tuple[str, np.ndarray | str]]:
            found = itertools.chain.from_iterable(thread_map(views_in, self._by_photo(due)))
            return progress.track(found, len(due), description="Reading")

        stamps = {
            name: (*_stamp(self._photo(row)), *self.boxes.corners[row].tolist()) for name, row in self._rows.items()
        }
        self.thumbnails = make_thumbnails(stamps, views, size, cache, scratch)

    def write_boxes(self, rows: Mapping[str, PoseRow], results: Results, progress: Progress) -> None:
        write_oriented(results.oriented, *self._posed(rows), self._source, results.earlier)

    def write_copies(
        self, rows: Mapping[str, PoseRow], copying: Copying, results: Results, progress: Progress
    ) -> tuple[Faults, str]:
        names = {self._copy_name(name): name for name in rows}

        def crops_in(places: list[int]) -> list[tuple[str, bytes]]:
            with opened(self._photo(places[0])) as photo:
                pixels, boxes = photo.rgb(), [(self.names[row], self.boxes.corners[row]) for row in places]
                return [(self._copy_name(name), upright_crop(pixels, box, rows[name])) for name, box in boxes]

        def crops(due: list[str]) -> Iterable[tuple[str, bytes]]:
            return itertools.chain.from_iterable(thread_map(crops_in, self._by_photo(names[copy] for copy in due)))

        recipes = {copy: repr((self.thumbnails.digests[name], rows[name].parts)) for copy, name in names.items()}
        write_crops(recipes, crops, results, progress, keep=recipes)
        return {}, ""

    def copy_names(self, names: Iterable[str]) -> set[str]:
        return set(map(self._copy_name, names))

    def _copy_name(self, name: str) -> str:
        row = self._rows[name]
        return f"{self.boxes.names[self.boxes.image[row]]}_{self.boxes.number[row]}.jpg"

    def _photo(self, row: int) -> Path:
        return self._source / self.boxes.names[self.boxes.image[row]]

    def _by_photo(self, names: Iterable[str]) -> list[list[int]]:
        """The rows of these boxes, in groups that take one decoding each."""
        rows = sorted(self._rows_of(names).tolist())
        return [list(group) for _, group in itertools.groupby(rows, self.boxes.image.__getitem__)]


def _stamp(path: Path) -> tuple[object, ...]:
    """It changes with the file, even if the file keeps its date."""
    try:
        status = path.stat()
    except OSError:
        return ("missing",)
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _fault(error: InputError, path: Path) -> str:
    return str(error).removeprefix(f"{path} ")
