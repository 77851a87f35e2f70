"""Follows the tutorials word for word, and draws their pictures from the files that they leave."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from mmcanon.canon import read_poses
from mmcanon.files import Video, image_files, read_csv, read_image, write_image
from mmcanon.geometry import disc

DOCS = Path(__file__).resolve().parent
WIDTH = 900


def follow(tutorial: str, folder: Path) -> None:
    page = (DOCS / "tutorials" / f"{tutorial}.md").read_text(encoding="utf-8")
    for language, code in re.findall(r"```(bash|python)\n(.*?)```", page, re.DOTALL):
        program = ["bash", "-ex"] if language == "bash" else [sys.executable]
        subprocess.run([*program, "-c", code], cwd=folder, check=True)


def draw_sideways(folder: Path) -> None:
    rows = read_poses(folder / "upright_scenes/poses.csv")[:6]
    places = folder / "practice/scenes", folder / "upright_scenes/aligned"
    pairs = [
        [ImageOps.pad(Image.open(place / row.path), (320, 320), color="white") for place in places] for row in rows
    ]
    save_before_after("sideways.jpg", pairs, [row.degrees for row in rows])


def draw_any_way(folder: Path) -> None:
    # The first moth of each species that was found to be turned.
    turned = (row for row in reversed(read_poses(folder / "aligned_moths/poses.csv")) if abs(row.degrees) > 20)
    rows = list({Path(row.path).parent: row for row in turned}.values())[:9]
    places = folder / "practice/moths/train", folder / "aligned_moths/aligned"
    pairs = [[np.dstack([read_image(place / row.path) / 255, disc((64, 64))]) for place in places] for row in rows]
    save_before_after("any-way.jpg", pairs, [row.degrees for row in rows])
    save_smaller("any-way-accuracy.jpg", folder / "moth_results/polar.png", WIDTH // 2)


def draw_video(folder: Path) -> None:
    out, shown = folder / "beetle_headings", (60, 180)
    preview = dict(Video(out / "preview.mp4").frames({shown[0] - 1}))[shown[0] - 1]
    write_image(DOCS / "pictures/video-preview.jpg", Image.fromarray(preview), quality=90)
    frames = dict(Video(folder / "practice/beetles/video.mp4").frames({frame - 1 for frame in shown}))
    boxes = np.loadtxt(folder / "practice/beetles/tracks.txt", delimiter=",")
    pairs, degrees = [], []
    for box, row in zip(boxes, read_csv(out / "poses.csv", ["angle"]), strict=True):
        if (frame := int(box[0])) in shown:
            crop = Image.open(out / f"aligned/track_{box[1]:.0f}/{frame:06}.jpg")
            corner = box[2:4] + (box[4:6] - crop.width) / 2
            pairs.append([Image.fromarray(frames[frame - 1]).crop((*corner, *(corner + crop.width))), crop])
            degrees.append(row.number("angle"))
    save_before_after("video.jpg", pairs, degrees)


def draw_tilted(folder: Path) -> None:
    save_smaller("tilted.jpg", folder / "tilts.png")


def draw_count(folder: Path) -> None:
    save_smaller("count-labels.jpg", folder / "heads.png")
    figure, grid = picture_grid(1, 2, aspect=0.78)
    for axes, path in zip(grid.flat, image_files(folder / "counted/pictures"), strict=False):
        heads = read_csv(folder / "practice/crowds/test" / f"{path.name.split('.')[0]}.csv", ("x", "y"))
        axes.imshow(read_image(path))
        axes.set_title(f"True count: {len(heads)}")
    save("count.jpg", figure)


def draw_find(folder: Path) -> None:
    matches = read_csv(folder / "found/matches.csv", ("query", "match"))
    queries = list(dict.fromkeys(row.text("query") for row in matches))[:4]
    figure, grid = picture_grid(2, 13, aspect=2.4)
    for cells, query in zip([*grid[:, :6], *grid[:, 7:]], queries, strict=True):
        found = [row.text("match") for row in matches if row.text("query") == query]
        for rank, (axes, path) in enumerate(zip(cells, [query, *found], strict=True)):
            axes.imshow(read_image(folder / path))
            mark, colour = ("✓", "green") if Path(path).parent.name == Path(query).parent.name else ("✗", "red")
            axes.set_title(mark if rank else "Query", color=colour if rank else "black")
    save("find.jpg", figure)


def picture_grid(rows: int, columns: int, aspect: float) -> tuple[Figure, np.ndarray]:
    """`aspect` is the height of a cell over its width."""
    figure = Figure((WIDTH / 100, WIDTH / 100 * aspect * rows / columns), dpi=100, layout="constrained")
    bare = {"xticks": [], "yticks": [], "frame_on": False}
    return figure, figure.subplots(rows, columns, squeeze=False, subplot_kw=bare)


def save_before_after(name: str, pairs: list, degrees: list[float]) -> None:
    figure, grid = picture_grid(2, len(pairs), aspect=1.1)
    for (above, below), (found, aligned), angle in zip(grid.T, pairs, degrees, strict=True):
        above.imshow(found)
        above.set_title(f"{angle:.0f}°")
        below.imshow(aligned)
    grid[0, 0].set_ylabel("Before", fontsize=12)
    grid[1, 0].set_ylabel("After", fontsize=12)
    save(name, figure)


def save(name: str, figure: Figure) -> None:
    figure.savefig(DOCS / "pictures" / name, pil_kwargs={"quality": 85})


def save_smaller(name: str, source: Path, width: int = WIDTH) -> None:
    image = Image.open(source).convert("RGB")
    image.thumbnail((width, width))
    write_image(DOCS / "pictures" / name, image, quality=85)


DRAW = {
    "sideways": draw_sideways,
    "any-way": draw_any_way,
    "video": draw_video,
    "tilted": draw_tilted,
    "count": draw_count,
    "find": draw_find,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutorials", nargs="+", choices=DRAW, default=list(DRAW))
    parser.add_argument("--out", type=Path, default=Path("work_dirs/tutorials"), help="gets a new folder for each")
    parser.add_argument("--draw-only", action="store_true", help="use the files of an earlier run")
    arguments = parser.parse_args()
    for tutorial in arguments.tutorials:
        if not arguments.draw_only:
            (arguments.out / tutorial).mkdir(parents=True)
            follow(tutorial, arguments.out / tutorial)
        DRAW[tutorial](arguments.out / tutorial)
