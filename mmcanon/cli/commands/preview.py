"""Draw a picture under each Möbius view and strength, or the samples of a config's pipeline."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmcanon.cli.options.config import CONFIG_HELP, CONFIG_SUFFIXES, add_config_options, overrides
from mmcanon.errors import InputError

_COLUMNS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="IMAGE|CONFIG", help=f"an image, or {CONFIG_HELP}")
    parser.add_argument("--out", type=Path, default=Path("preview.png"), metavar="FILE", help="default: preview.png")
    image = parser.add_argument_group("for an image")
    image.add_argument("--points", type=Path, metavar="FILE", help="a text or CSV file of x and y, to move with it")
    image.add_argument("--views", nargs="+", metavar="VIEW", help="such as left or right-top (default: all eight)")
    image.add_argument(
        "--magnitudes",
        nargs="+",
        type=float,
        default=[0.1, 0.2, 0.3, 0.4, 0.5],
        metavar="C",
        help="default: 0.1 to 0.5",
    )
    image.add_argument("--d", type=float, default=1.0, help="below 1, the picture also shrinks (default: 1)")
    image.add_argument("--padding-mode", choices=["constant", "edge", "reflect"], default="constant")
    config = parser.add_argument_group("for a config")
    config.add_argument("--split", choices=["train", "val", "test"], default="train")
    config.add_argument("--samples", type=int, default=24, metavar="N", help="default: 24")
    config.add_argument("--seed", type=int, default=0)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.files import is_untouched_sheet, keeping_earlier, read_image, require_own

    given, out = Path(arguments.config).expanduser(), arguments.out
    if given.exists() and out.exists() and out.samefile(given):
        raise InputError(f"--out would overwrite {given}")
    require_own("sheet", out)
    with nullcontext() if is_untouched_sheet(out) else keeping_earlier(out):  # a preview is quick to draw again
        if given.suffix in ("", *CONFIG_SUFFIXES):
            _draw_pipeline(arguments, out)
        else:
            _draw_views(given, read_image(given), arguments, out)
    print(f"Wrote {out}")


def _draw_views(path: Path, image: Any, arguments: argparse.Namespace, out: Path) -> None:
    import numpy as np

    from mmcanon.files import read_heads
    from mmcanon.geometry import Mobius
    from mmcanon.reports import Panel, save_panels

    points = np.empty((0, 2))
    if arguments.points:
        heads = read_heads(arguments.points)
        heads.require_fit(path, (image.shape[0], image.shape[1]))
        points = heads.points
    original, panels, padding_mode = Panel(image, "original", points).fitted(), [], arguments.padding_mode
    for view in dict.fromkeys(arguments.views or Mobius.VIEWS + Mobius.DIAGONAL_VIEWS):
        panels.append(original)
        for magnitude in arguments.magnitudes:
            mobius = Mobius.view(view, magnitude, arguments.d)
            moved = mobius.warp_labels(image.shape[:2], points=points, padding_mode=padding_mode).points
            panels.append(Panel(mobius.warp_image(image, padding_mode), f"{view}, |c| = {magnitude:g}", moved).fitted())
    save_panels(out, panels, len(arguments.magnitudes) + 1)


def _draw_pipeline(arguments: argparse.Namespace, out: Path) -> None:
    from mmcanon.mm.config import load_config
    from mmcanon.mm.inference import pipeline_samples
    from mmcanon.reports import save_panels

    config = load_config(arguments.config, arguments.data_root, overrides(arguments))
    panels = pipeline_samples(config, arguments.split, arguments.samples, arguments.seed)
    save_panels(out, panels, min(len(panels), _COLUMNS))
