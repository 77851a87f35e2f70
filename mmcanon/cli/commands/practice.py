"""Draw a small data set to try the other commands on. Needs no download."""

import argparse
from pathlib import Path

from mmcanon.errors import InputError

_SETS = {
    "scenes": "outdoor scenes, half of them sideways or upside down",
    "moths": "class folders of moths that face any way",
    "beetles": "beetles that walk about, with their tracks",
    "signs": "class folders of road signs, seen from straight ahead",
    "crowds": "crowds, with a point on each head",
    "people": "people to train on, to search for and to search among",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=_SETS, help="; ".join(f"{name}: {what}" for name, what in _SETS.items()))
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new or empty folder (default: practice/<name>)")


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from mmcanon import practice
    from mmcanon.files import image_files, locked_folder

    out = (arguments.out or Path("practice", arguments.name)).expanduser()
    with locked_folder(out):
        if any(out.glob("[!.]*")):
            raise InputError(f"{out} is not empty: use what it holds, or name a new folder with --out")
        getattr(practice, f"write_{arguments.name}")(out, np.random.default_rng(0))
    drawn = "a video" if (out / "video.mp4").exists() else f"{len(image_files(out))} images"
    print(f"Drew {drawn} in {out}: {_SETS[arguments.name]}.")
