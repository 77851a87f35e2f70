"""The boxes in a video as samples. Each step reads the video as a stream, and only some boxes have a thumbnail."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from mmcanon.canon import Canonicalizer, Fit, PoseRow, read_headings, smooth_track
from mmcanon.canon.fitting import quick_precision
from mmcanon.errors import InputError
from mmcanon.files import Video, file_digest, video_writer
from mmcanon.geometry import Pose

from ._boxes import read_tracks
from ._crops import crop_side, upright_crop, upright_pixels, write_crops
from ._headings import chains
from ._misfit import GLIMPSES, glimpse, misfit
from ._oriented import write_oriented
from ._results import Results, require_no_input
from ._samples import BoxSamples, Copying, Faults
from ._thumbnails import CacheTable, make_thumbnails

_THUMBNAILS = 1000
_BATCH = 64
_FRAMES_TO_TRAIN_ON = 200
_CLIP_MARGIN = 1.15
_ANCHOR_CONCENTRATION = 400

_PREVIEW_SIDE = 960
_COLOURS = ((255, 190, 0), (0, 200, 255), (255, 90, 200), (120, 255, 80), (255, 100, 60), (170, 140, 255))


class VideoBoxes(BoxSamples):
    """`accept` takes the boxes even if they seem to miss their subjects."""

    def __init__(self, source: Path, file: Path, *, accept: bool) -> None:
        self._video, self._file, self._accept = Video(source), file, accept
        self._pixel_aspect = self._video.pixel_aspect
        super().__init__(read_tracks(file, self._video.size, self._video.promised))

    def check(self, out: Path, copying: Copying | None) -> None:
        require_no_input([self._video.path, self._file], out)
        if copying is not None and copying.clips and (self.boxes.number < 0).all():
            raise InputError(f"--clips needs tracks, and the boxes in {self._file} have none")

    def read(self, size: int, cache: CacheTable, scratch: Path, needed: Iterable[str], progress: Progress) -> None:
        boxes, video = self.boxes, self._video
        stored = np.flatnonzero(boxes.image < video.stored)
        if not len(stored):
            raise InputError(f"{video.path} is cut off after {video.stored:,} frames, before the first box")
        rows = np.union1d(np.random.default_rng(0).permutation(stored)[:_THUMBNAILS], self._rows_of(needed))
        stamps = {self.names[row]: (self._digest(row),) for row in rows}
        whole = hashlib.sha256(video.digest.encode())
        for part in (boxes.image, boxes.number, boxes.corners):
            whole.update(part.tobytes())

        def views(due: list[str]) -> Iterator[tuple[str, np.ndarray | str]]:
            if not due and cache.get("video", whole.hexdigest()) is not None:
                return
            glimpsed, glimpses, unseen = _spread(boxes.image[stored], GLIMPSES), {}, set(due)
            for frame, pixels, places in self._stream(self._rows_of(due), "Reading", progress, glimpsed, to_end=True):
                if frame in glimpsed:
                    glimpses[frame] = glimpse(pixels)
                for row in places:
                    unseen.remove(self.names[row])
                    yield self.names[row], self._view(pixels, row, size)
            yield from ((name, "lies beyond the last frame that can be read") for name in unseen)
            facts = {"frames": self._decoded, "misfit": misfit(boxes, glimpses, video.size[0])}
            cache.put("video", whole.hexdigest(), json.dumps(facts).encode())

        thumbnails = make_thumbnails(stamps, views, size, cache, scratch)
        facts, unreadable = json.loads(cache.get("video") or ""), {}
        if facts["misfit"] and not self._accept:
            raise InputError(f"Most boxes in {self._file} {facts['misfit']}. If they are right, add --accept")
        count = int(np.searchsorted(boxes.image, facts["frames"]))
        if count < len(boxes):
            lost = f"{len(boxes) - count:,} boxes from frame {boxes.key(count)[0]} on"
            unreadable[lost] = f"cannot be read, since the video is cut off or damaged after {facts['frames']:,} frames"
        digests = {name: self._digest(row) for row, name in enumerate(self.names[:count])}
        self.thumbnails = replace(thumbnails, digest=whole.hexdigest(), digests=digests, unreadable=unreadable)

    def passes(self) -> int:
        return len(self.thumbnails.names) + len(self.thumbnails.digests)

    def find_poses(
        self,
        canonicalizer: Canonicalizer,
        names: Sequence[str],
        fit: Fit | None,
        anchors: Mapping[str, PoseRow],
        results: Results,
        progress: Progress,
    ) -> tuple[Pose, Tensor]:
        """All boxes are read, and by the one canonicalizer, since each pose depends on its whole track."""
        evidence = self._evidence(canonicalizer, results, progress)
        bins = np.arange(evidence.shape[1]) * math.tau / evidence.shape[1]
        for name, anchor in anchors.items():
            evidence[self._rows[name]] = _ANCHOR_CONCENTRATION * (np.cos(bins - math.radians(anchor.degrees)) - 1)
        angles, confidence = np.zeros((2, len(evidence)), np.float32)
        for rows in chains(self.boxes[: len(evidence)]):
            angles[rows], confidence[rows] = smooth_track(evidence[rows], self.boxes.image[rows])
        rows = self._rows_of(names)
        return Pose(angles[rows]), torch.from_numpy(confidence[rows])

    def write_preview(self, rows: Mapping[str, PoseRow], results: Results, progress: Progress) -> None:
        recipe = [self.thumbnails.digest, file_digest(results.poses)]
        if results.preview.exists() and results.record.get("preview") == recipe:
            return
        shown = np.array([self._video.size[1] * self._pixel_aspect, self._video.size[0]])
        width, height = (2 * np.ceil(shown * min(_PREVIEW_SIDE / shown.max(), 1) / 2)).astype(int).tolist()
        boxes, degrees = self._posed(rows)
        corners = (boxes.corners + 0.5) * np.tile(np.divide([width, height], self._video.size[::-1]), 2) - 0.5
        frames = progress.track(self._video.frames(size=(height, width)), self._video.stored, description="Drawing")
        with video_writer(results.preview, (height, width), self._video.rate) as write:
            for frame, pixels in frames:
                assert pixels is not None
                for row in range(*np.searchsorted(boxes.image, [frame, frame + 1])):
                    _draw_heading(pixels, corners[row], degrees[row], int(boxes.number[row]))
                _draw_text(pixels, f"frame {frame + (boxes.first_frame or 0)}", (6, 18), (255, 255, 255))
                write(frame, pixels)
                if frame >= boxes.image[-1]:
                    break
        results.note(preview=recipe)

    def write_boxes(self, rows: Mapping[str, PoseRow], results: Results, progress: Progress) -> None:
        recipe = [self.thumbnails.digest, file_digest(results.poses)]
        if results.oriented.exists() and results.record.get("oriented") == recipe:
            return
        boxes, degrees = self._posed(rows)
        frames = self._stream(np.arange(0), "Writing boxes", progress, _spread(boxes.image, _FRAMES_TO_TRAIN_ON))
        stretched = np.radians(degrees)  # the boxes lie in stored pixels, and the angles in shown ones
        degrees = np.degrees(np.arctan2(np.sin(stretched) / self._pixel_aspect, np.cos(stretched)))
        write_oriented(results.oriented, boxes, degrees, (found[:2] for found in frames), results.earlier)
        results.note(oriented=recipe)

    def write_copies(
        self, rows: Mapping[str, PoseRow], copying: Copying, results: Results, progress: Progress
    ) -> tuple[Faults, str]:
        keep, places = self.copy_names(rows), np.sort(self._rows_of(rows))

        def recipe(places: Iterable[int]) -> str:
            parts = [(self._digest(row), rows[self.names[row]].parts) for row in places]
            return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

        def crops(due: list[str]) -> Iterator[tuple[str, bytes]]:
            for _, pixels, found in self._stream(np.array([singles[name] for name in due]), "Cutting", progress):
                for row in found:
                    box, pose = self.boxes.corners[row], rows[self.names[row]]
                    yield self._crop_name(row), upright_crop(pixels, box, pose, self._pixel_aspect)

        def clips(due: list[str]) -> Iterator[tuple[str, None]]:
            return self._write_clips({name: tracks[name] for name in due}, rows, results.copies, progress)

        if copying.images:
            singles = {self._crop_name(row): row for row in places}
            write_crops({name: recipe([row]) for name, row in singles.items()}, crops, results, progress, keep=keep)
        if copying.clips:
            tracked = places[self.boxes.number[places] >= 0]
            parts = [tracked[chain] for chain in chains(self.boxes[tracked]) if len(chain)]
            tracks = {self._clip_name(part[0]): part for part in parts}
            write_crops({name: recipe(part) for name, part in tracks.items()}, clips, results, progress, keep=keep)
        return {}, ""

    def copy_names(self, names: Iterable[str]) -> set[str]:
        return {name(row) for row in self._rows_of(names) for name in (self._crop_name, self._clip_name)}

    def _crop_name(self, row: int) -> str:
        frame, track = self.boxes.key(row)
        return f"track_{track}/{frame:06}.jpg" if track >= 0 else f"untracked/{frame:06}_{-track}.jpg"

    def _clip_name(self, row: int) -> str:
        return f"track_{self.boxes.number[row]}.mp4"

    def _digest(self, row: int) -> str:
        shown = f"{self._video.digest} {self.boxes.image[row]}".encode() + self.boxes.corners[row].tobytes()
        return hashlib.sha256(shown).hexdigest()[:16]

    def _stream(
        self, rows: np.ndarray, description: str, progress: Progress, also: Iterable[int] = (), *, to_end: bool = False
    ) -> Iterator[tuple[int, np.ndarray, list[int]]]:
        """The frames of these rising rows and those `also` named, each with its pixels and with its rows.

        With `to_end`, it decodes up to the last box, and `_decoded` then says how far it got.
        """
        frames = self.boxes.image[rows]
        wanted = {*frames.tolist(), *also}
        last = int(self.boxes.image[-1]) if to_end else max(wanted, default=0)
        total = min(last + 1, self._video.stored)
        for frame, pixels in progress.track(self._video.frames(wanted), total, description=description):
            self._decoded = frame + 1
            if pixels is not None:
                yield frame, pixels, rows[slice(*np.searchsorted(frames, [frame, frame + 1]))].tolist()
            if frame >= last:
                break

    def _evidence(self, canonicalizer: Canonicalizer, results: Results, progress: Progress) -> np.ndarray:
        """(boxes, bins) log probabilities. They are added to a file as they come, from which a stopped run goes on."""
        count, bins, size = len(self.thumbnails.digests), canonicalizer.scorer.bins, canonicalizer.scorer.view_size
        path = results.fitting / f"{self.thumbnails.digest[:16]}-{file_digest(results.canonicalizer)}.float16"
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            done, views = file.tell() // (2 * bins), []
            file.truncate(done * 2 * bins)
            for _, pixels, rows in self._stream(np.arange(done, count), "Finding poses", progress):
                for row in rows:
                    views.append(self._view(pixels, row, size))
                    if len(views) == _BATCH or row == count - 1:
                        with quick_precision(canonicalizer.scorer) if canonicalizer.scorer.is_costly else nullcontext():
                            found = read_headings(canonicalizer, views)
                        file.write(found.clip(min=-100).astype(np.float16).tobytes())
                        file.flush()
                        views = []
        evidence = np.fromfile(path, np.float16).reshape(-1, bins)
        if len(evidence) != count:
            raise InputError(f"{self._video.path} has changed since this run began: run it again")
        return evidence

    def _write_clips(
        self, tracks: Mapping[str, np.ndarray], rows: Mapping[str, PoseRow], folder: Path, progress: Progress
    ) -> Iterator[tuple[str, None]]:
        """Yield each clip's name once it is whole. Only the tracks that have begun and not ended have an encoder."""
        writers = {}
        with ExitStack() as unfinished:
            for frame, pixels, found in self._stream(np.sort(np.concatenate([*tracks.values()])), "Cutting", progress):
                for row in found:
                    track = tracks[name := self._clip_name(row)]
                    if row == track[0]:
                        widths, heights = (self.boxes.corners[track, 2:] - self.boxes.corners[track, :2]).T
                        diagonal = float(np.percentile(np.hypot(widths * self._pixel_aspect, heights), 90))
                        side = crop_side(_CLIP_MARGIN * diagonal, pixels.shape)
                        clip = unfinished.enter_context(ExitStack())
                        write = clip.enter_context(video_writer(folder / name, (side, side), self._video.rate))
                        writers[name] = clip, write, side
                    clip, write, side = writers[name]
                    box, pose = self.boxes.corners[row], rows[self.names[row]]
                    write(
                        frame - int(self.boxes.image[track[0]]),
                        upright_pixels(pixels, box, pose, side, self._pixel_aspect),
                    )
                    if row == track[-1]:
                        writers.pop(name)[0].close()
                        yield name, None


def _spread(frames: np.ndarray, count: int) -> set[int]:
    """At most so many of these frames, evenly spaced."""
    frames = np.unique(frames)
    return set(frames[np.linspace(0, len(frames) - 1, count).round().astype(int)].tolist())


def _draw_heading(pixels: np.ndarray, box: np.ndarray, degrees: float, track: int) -> None:
    """An arrow through the box, to the end of the subject that is on top once it is aligned."""
    centre, angle = (box[:2] + box[2:]) / 2, math.radians(degrees)
    reach = -0.5 * math.dist(box[:2], box[2:]) * np.array([math.sin(angle), math.cos(angle)])
    # OpenCV takes whole numbers, here of sixteenths of a pixel.
    tail, head = ((16 * end).clip(-(2**20), 2**20).round().astype(int).tolist() for end in (centre, centre + reach))
    colour = _COLOURS[max(track, 0) % len(_COLOURS)]
    cv2.arrowedLine(pixels, tail, head, colour, 2, cv2.LINE_AA, 4, 0.25)
    if track >= 0:
        _draw_text(pixels, str(track), box[:2].clip(12, _PREVIEW_SIDE).astype(int).tolist(), colour)


def _draw_text(pixels: np.ndarray, text: str, place: Sequence[int], colour: tuple[int, int, int]) -> None:
    for shade, offset in (((0, 0, 0), 1), (colour, 0)):
        corner = place[0] + offset, place[1] + offset
        cv2.putText(pixels, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, shade, 1, cv2.LINE_AA)
