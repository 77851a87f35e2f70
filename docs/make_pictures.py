"""Makes the README's picture: `mmcanon align` on drawn moths, half of them turned."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mmcanon.canon import read_poses
from mmcanon.cli import main
from mmcanon.evaluation import write_specimens
from mmcanon.files import read_image
from mmcanon.geometry import disc

COLUMNS = 9

with tempfile.TemporaryDirectory() as scratch:
    photos, out = Path(scratch, "photos"), Path(scratch, "out")
    truth = write_specimens(photos, per_class=20, turned_share=0.5, seed=0)
    assert main(["align", str(photos), "--out", str(out), "--write-images"]) == 0
    rows = read_poses(out / "poses.csv")
    errors = [abs((row.degrees - truth[row.path] + 180) % 360 - 180) for row in rows]
    print(f"Median error {np.median(errors):.1f} degrees, largest {max(errors):.1f}")

    figure = Figure(figsize=(9.6, 2.45), dpi=100, layout="constrained")
    grid = figure.subplots(2, COLUMNS, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    # The first that were turned, one of each species, whatever the aligner made of them.
    by_species = {Path(row.path).parent: row for row in reversed(rows) if truth[row.path]}
    for (above, below), row in zip(grid.T, by_species.values(), strict=False):
        for axes, folder in ((above, photos), (below, out / "aligned")):
            image = read_image(folder / row.path) / 255
            axes.imshow(np.dstack([image, disc(image.shape[:2])]), interpolation="bicubic")
        above.set_title(f"{row.degrees:+.0f}°", fontsize=11)
    grid[0, 0].set_ylabel("Found", fontsize=12)
    grid[1, 0].set_ylabel("Aligned", fontsize=12)
    figure.savefig(Path(__file__).with_name("aligned.jpg"), pil_kwargs={"quality": 90})
