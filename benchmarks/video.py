"""`mmcanon align` on a video with tracks: time, memory, flips, and the error against known headings.

The folder holds video.mp4, tracks.txt in MOT's format and, to score with, any angles.csv (frame, track, angle).

Usage: python benchmarks/video.py data/flies [--times 10]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from mmcanon.files import read_csv

WITHIN_DEGREES = 20

Headings = dict[tuple[int, int], float]


def read_headings(file: Path) -> Headings:
    rows = read_csv(file, ["frame", "track", "angle"])
    return {(int(row.number("frame")), int(row.number("track"))): row.number("angle") for row in rows}


def repeat_video(source: Path, times: int, target: Path) -> int:
    """Without encoding it again. Returns the number of frames in each repeat."""
    with av.open(source) as first, av.open(target, "w") as output:
        original = first.streams.video[0]
        stream = output.add_stream_from_template(original)
        for repeat in range(times):
            with av.open(source) as video:
                for packet in video.demux(video=0):
                    if packet.size:
                        packet.pts += repeat * original.duration
                        packet.dts += repeat * original.duration
                        packet.stream = stream
                        output.mux(packet)
        return original.frames


def repeat_tracks(source: Path, times: int, frames: int, target: Path) -> None:
    """Each repeat has tracks of its own, a thousand further on."""
    rows = np.loadtxt(source, delimiter=",")[:, :6]
    repeats = [rows + np.array([repeat * frames, repeat * 1000, 0, 0, 0, 0]) for repeat in range(times)]
    np.savetxt(target, np.concatenate(repeats), "%.10g", ",")


def align(video: Path, tracks: Path, out: Path, options: list[str]) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "mmcanon", "align", video, "--boxes", tracks, "--out", out, *options]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit("mmcanon align failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cache = sum(file.stat().st_size for file in (out / ".align-cache").rglob("*"))
    print(f"Wall {wall:.0f} s, CPU {cpu:.0f} s, peak {peak / 1e9:.2f} GB, cache {cache / 1e6:.0f} MB")


def wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180


def print_flips(found: Headings) -> None:
    steps = [found[frame + 1, track] - angle for (frame, track), angle in found.items() if (frame + 1, track) in found]
    print(f"{len(found):,} boxes, {(np.abs(wrapped(np.array(steps))) > 90).sum()} flips")


def print_errors(errors: np.ndarray) -> None:
    common = np.degrees(np.angle(np.exp(1j * np.radians(errors)).mean()))
    left = np.abs(wrapped(errors - common))
    print(f"{(left <= WITHIN_DEGREES).mean():.2%} within {WITHIN_DEGREES} degrees, less a common {common:.1f} degrees")
    print(f"Median error {np.median(left):.1f} degrees")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to mmcanon align.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=1, help="repeat the video to so many times its length")
    parser.add_argument("--out", type=Path, help="keep the results here")
    arguments, options = parser.parse_known_args()
    video, tracks, frames = arguments.folder / "video.mp4", arguments.folder / "tracks.txt", 0
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch, "out")
        if arguments.times > 1:
            longer = Path(scratch, "video.mp4"), Path(scratch, "tracks.txt")
            frames = repeat_video(video, arguments.times, longer[0])
            repeat_tracks(tracks, arguments.times, frames, longer[1])
            video, tracks = longer
        align(video, tracks, out, options)
        found = read_headings(out / "poses.csv")
    print_flips(found)
    if (arguments.folder / "angles.csv").exists():
        truth = read_headings(arguments.folder / "angles.csv").items()
        errors = [
            found[frame + repeat * frames, track + repeat * 1000] - angle
            for repeat in range(arguments.times)
            for (frame, track), angle in truth
        ]
        print_errors(np.array(errors))


if __name__ == "__main__":
    main()
