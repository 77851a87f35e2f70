"""How much of DETR's mAP on sideways photos `Canonicalizer.align` wins back. Needs `transformers` and `pycocotools`.

The data folder holds `images/` and `labels/`, whose rows are one of COCO's category ids and a polygon's x y pairs
from 0 to 1. The truth is turned with each photo, and the detections are scored in that frame.
"""

import argparse
import contextlib
import io
from pathlib import Path

import numpy as np
import torch
from _remembering import remembered
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from mmcanon.canon import Canonicalizer
from mmcanon.files import image_files, read_image, read_lines

MODEL = "facebook/detr-resnet-50"


class Detector:
    def __init__(self, side: int, cache: Path) -> None:
        self.steps = AutoImageProcessor.from_pretrained(MODEL, size={"shortest_edge": side, "longest_edge": 1333})
        self.model, self.cache = AutoModelForObjectDetection.from_pretrained(MODEL).eval(), cache / f"{MODEL}-{side}"

    def __call__(self, photo: np.ndarray) -> dict[str, torch.Tensor]:
        return remembered(self.cache, torch.from_numpy(photo), self._detect)

    def _detect(self, photo: torch.Tensor) -> dict[str, torch.Tensor]:
        output = self.model(**self.steps(photo.numpy(), return_tensors="pt"))
        return self.steps.post_process_object_detection(output, 0, [photo.shape[:2]])[0]


def truth(file: Path, turn: int, size: tuple[int, int]) -> list[tuple[int, np.ndarray]]:
    """Each object's class and box, in a photo that has this size after `turn` quarter turns."""
    objects = []
    for line in read_lines(file) if file.exists() else []:
        label, *numbers = line.text.split()
        xy = np.array(numbers, float).reshape(-1, 2)
        for _ in range(turn):
            xy = np.column_stack([xy[:, 1], 1 - xy[:, 0]])
        objects.append((int(label), np.concatenate([xy.min(axis=0), xy.max(axis=0)]) * (size[::-1] * 2)))
    return objects


def annotation(image: int, label: int, box: np.ndarray) -> dict:
    size = box[2:] - box[:2]
    return {"image_id": image, "category_id": label, "bbox": [*box[:2], *size], "area": size.prod(), "iscrowd": 0}


def mean_average_precision(data: Path, detect, turn: int) -> float:
    objects, found, paths = [], [], image_files(data / "images")
    for image, path in enumerate(paths):
        photo = np.rot90(read_image(path), turn).copy()
        for label, box in truth(data / "labels" / f"{path.stem}.txt", turn, photo.shape[:2]):
            objects.append(annotation(image, label, box) | {"id": len(objects) + 1})
        result = detect(photo)
        for label, box, score in zip(*(np.asarray(result[key]) for key in ("labels", "boxes", "scores")), strict=True):
            found.append(annotation(image, int(label), box) | {"score": score})
    with contextlib.redirect_stdout(io.StringIO()):
        known, images = COCO(), [{"id": image} for image in range(len(paths))]
        known.dataset = {"info": {}, "images": images, "annotations": objects}
        known.dataset["categories"] = [{"id": label} for label in {row["category_id"] for row in objects}]
        known.createIndex()
        scoring = COCOeval(known, known.loadRes(found), "bbox")
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    return 100 * scoring.stats[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--side", type=int, default=480, help="the shorter side that DETR sees")
    parser.add_argument("--cache", type=Path, default=Path("work_dirs/frozen"), help="for the model's answers")
    arguments = parser.parse_args()
    detect = Detector(arguments.side, arguments.cache)

    def report(name: str, detector) -> tuple[float, float]:
        upright, *others = (mean_average_precision(arguments.data, detector, turn) for turn in range(4))
        print(f"{name:<10}upright {upright:.1f}  turned {np.mean(others):.1f} {np.round(others, 1)}", flush=True)
        return upright, np.mean(others)

    alone, canonicalizer = report("alone", detect), Canonicalizer.load("everyday")

    def aligned(photo: np.ndarray) -> dict:
        upright, warp = canonicalizer.align(photo)
        found = detect(upright)
        return found | {"boxes": warp.inverse().warp_boxes(found["boxes"].numpy() - 0.5) + 0.5}

    print(f"{(report('aligned', aligned)[1] - alone[1]) / (alone[0] - alone[1]):.0%} of the loss won back")


if __name__ == "__main__":
    main()
