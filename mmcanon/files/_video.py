"""Videos as streams of RGB frames. PyAV is imported on use, since most programs never open a video."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmcanon.errors import InputError
from mmcanon.limits import shape_fault

from ._writing import atomic_path

if TYPE_CHECKING:
    import av

_USUAL_RATE = Fraction(25)
_FASTEST_RATE = Fraction(240)  # that players cope with
_DIGESTED_BYTES = 2**20


class Video:
    """Frames are numbered from 0 in the order that they decode, as a tracker counts them, whatever their times.

    Attributes:
        size: The (height, width) of a frame once the rotation tag is followed.
        pixel_aspect: The width of such a frame's pixels over their height.
        rate: The mean number of frames a second.
        stored: How many frames the file holds. Some may not decode.
        promised: How many it should hold, which is more if it was cut off.
        digest: It changes with the file's content and its rotation tag, but not with its name or date.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as (container, stream):
            self.rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
            self.stored, missing = _count_frames(container, stream, self.rate)
            # An AVI's header also counts the frames that its camera dropped.
            self.promised = self.stored + (0 if _is_whole_avi(path) else missing)
            aspect = float(stream.sample_aspect_ratio or 1)
        first = next(self._decoded(), None)
        if first is None:
            raise InputError(f"No frame of {path} can be read: it is cut off or damaged")
        self._stored_size, self._quarters = (first.height, first.width), round(first.rotation / 90) % 4
        self.size, self.pixel_aspect = self._stored_size, aspect
        if self._quarters % 2:
            self.size, self.pixel_aspect = (first.width, first.height), 1 / aspect
        if fault := shape_fault(*self.size):
            raise InputError(f"A frame of {path} {fault}")
        with path.open("rb") as file:
            start = repr((self.stored, self._quarters, aspect)).encode() + file.read(_DIGESTED_BYTES)
            file.seek(path.stat().st_size // 2)
            self.digest = hashlib.sha256(start + file.read(_DIGESTED_BYTES)).hexdigest()[:16]

    def frames(
        self, wanted: Container[int] | None = None, size: tuple[int, int] | None = None
    ) -> Iterator[tuple[int, np.ndarray | None]]:
        """Each frame's number and, if it is `wanted`, its (h, w, 3) pixels as they are shown, or resized to `size`."""
        from av.video.reformatter import VideoReformatter

        height, width = size or self.size
        if self._quarters % 2:
            height, width = width, height
        converter = VideoReformatter()
        for number, frame in enumerate(self._decoded()):
            if wanted is not None and number not in wanted:
                yield number, None
                continue
            pixels = converter.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
            if frame.interlaced_frame and size is None:  # the two fields show a moving subject in two places
                pixels = pixels[::2].repeat(2, axis=0)[:height]
            yield number, np.ascontiguousarray(np.rot90(pixels, self._quarters))

    def _decoded(self) -> Iterator[av.VideoFrame]:
        import av

        with self._opened() as (container, stream), ExitStack() as ending:
            stream.thread_type, last = "AUTO", None
            ending.callback(stream.codec_context.flush_buffers)  # PyAV 17 hangs if it frees a decoder that is at work
            for packet in _packets(container, stream):
                try:
                    for last in packet.decode() if packet.size else ():
                        yield last
                except av.InvalidDataError:
                    # Programs differ in how they count past a lost frame, so no later frame has a sure number.
                    if last is not None:  # a recording may start between two key frames
                        return
            with suppress(av.InvalidDataError):
                for frame in stream.codec_context.decode(None):
                    # Frames are stored out of order, so after a cut the last ones may have holes between them.
                    if self.stored < self.promised and last is not None and _has_hole(last, frame):
                        return
                    yield (last := frame)

    @contextmanager
    def _opened(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        import av

        av.logging.set_level(None)  # older torchvision turns on FFmpeg's own messages
        try:
            # A playlist could otherwise name addresses to fetch.
            options = {"protocol_whitelist": "file"}
            with av.open(str(self.path.resolve()), container_options=options, metadata_errors="ignore") as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise InputError(f"{self.path} holds no video that can be decoded")
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(f"Cannot read {self.path}: it is cut off, or is no video ({error.strerror})") from None


@contextmanager
def video_writer(target: Path, size: tuple[int, int], rate: Fraction) -> Iterator[Callable[[int, np.ndarray], None]]:
    """Yield a function that takes rising frame numbers and RGB frames of `size`, whose sides must be even.

    The file is H.264 in MP4, as every player takes it. Over missing numbers, the last picture stays.
    """
    import av
    from av.video.reformatter import VideoReformatter

    rate, converter = min(rate, _FASTEST_RATE).limit_denominator(1001), VideoReformatter()
    with atomic_path(target) as partial, av.open(str(partial.resolve()), "w", "mp4", {"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", rate, {"preset": "superfast", "crf": "23", "threads": "2"})
        stream.height, stream.width, stream.pix_fmt = *size, "yuv420p"

        def write(number: int, pixels: np.ndarray) -> None:
            frame = converter.reformat(av.VideoFrame.from_ndarray(pixels, "rgb24"), format="yuv420p", threads=1)
            frame.pts = number
            file.mux(stream.encode(frame))

        yield write
        file.mux(stream.encode(None))


def _count_frames(container: av.container.InputContainer, stream: av.VideoStream, rate: Fraction) -> tuple[int, int]:
    """How many frames are stored, and how many a cut has taken, by the header's count or else by its duration."""
    stored, hidden, end = 0, 0, 0.0
    for packet in _packets(container):
        if packet.size and packet.stream_index == stream.index:
            stored, hidden = stored + 1, hidden + packet.is_discard  # an editor may have trimmed without encoding
        if packet.pts is not None and packet.time_base:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    missing = stream.frames - stored if stream.frames else int(((container.duration or 0) / 10**6 - end) * rate)
    return stored - hidden, max(missing, 0)


def _packets(container: av.container.InputContainer, *streams: av.VideoStream) -> Iterator[av.Packet]:
    import av

    with suppress(av.InvalidDataError, av.EOFError):  # the file is cut off here
        yield from container.demux(*streams)


def _has_hole(before: av.VideoFrame, after: av.VideoFrame) -> bool:
    return before.pts is not None and bool(before.duration) and (after.pts or 0) > before.pts + 1.5 * before.duration


def _is_whole_avi(path: Path) -> bool:
    """It is a row of RIFF chunks, each of which states its length."""
    end = 0
    with path.open("rb") as file:
        while (head := file.read(8)).startswith(b"RIFF"):
            end = file.seek(int.from_bytes(head[4:], "little"), os.SEEK_CUR)
    return end == path.stat().st_size
