"""Compare a run's exported model in ONNX Runtime with `predict`, on every image below a folder.

mmcanon export model RUN --out model.onnx
python benchmarks/exported.py RUN model.onnx data/birds/val [--gallery DIR]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image, ImageOps

import mmcanon

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run")
parser.add_argument("file", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("--gallery", type=Path, help="for re-identification (default: the folder's other images)")
arguments = parser.parse_args()

model, options = mmcanon.load(arguments.run, device="cpu"), onnxruntime.SessionOptions()
options.intra_op_num_threads = torch.get_num_threads()
session = onnxruntime.InferenceSession(arguments.file, options)
names = [output.name for output in session.get_outputs()]


def both_answers(folder: Path) -> tuple[list, list]:
    """The file gets each photo as Pillow decodes it, and `predict` gets its path."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    start = time.process_time()
    photos = (np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in paths)
    found = [dict(zip(names, session.run(None, {"images": photo[None]}), strict=True)) for photo in photos]
    middle = time.process_time()
    expected = model.predict(paths)
    ours, theirs = (1000 * seconds / len(paths) for seconds in (middle - start, time.process_time() - middle))
    print(f"{len(paths)} images, at {ours:.0f} ms of CPU time each in ONNX Runtime and {theirs:.0f} ms in predict")
    return found, expected


def vectors(found: list, expected: list, name: str) -> np.ndarray:
    """(2, images, length): the file's, and those of `predict`."""
    return np.array([[one[name][0] for one in found], [getattr(one, name) for one in expected]])


found, expected = both_answers(arguments.folder)
if "count" in names:
    ours, theirs = vectors(found, expected, "count")
    worst = (abs(ours - theirs) / theirs.clip(min=1)).max()
    print(f"Counted {ours.sum()} and {theirs.sum()}. Equal for {(ours == theirs).sum()}, and at most {worst:.2%} apart")
elif "embedding" in names:
    queries = vectors(found, expected, "embedding")
    gallery = vectors(*both_answers(arguments.gallery), "embedding") if arguments.gallery else queries
    similarities = queries @ gallery.transpose(0, 2, 1) - (0 if arguments.gallery else 3 * np.eye(len(found)))
    ours, theirs = similarities.argmax(2)
    print(f"The same first match for {(ours == theirs).sum()} of {len(ours)} queries")
else:
    ours, theirs = vectors(found, expected, "scores")
    same, gaps = (ours.argmax(1) == theirs.argmax(1)).sum(), abs(ours - theirs).max(1)
    print(f"The same class for {same} of {len(ours)}. Scores differ by {gaps.mean():.1e}, and at most {gaps.max():.1e}")
