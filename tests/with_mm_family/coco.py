"""COCO photos with polygons in YOLO's text format, rewritten as MMDetection, MMSegmentation and MMPose read them."""

import json

import cv2
import numpy as np
from PIL import Image

KEYPOINTS = 17
CATEGORY_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})  # COCO's own, which the rows use


def write_coco(source, folder):
    """The text files hold no keypoints, so each person gets 17 corners of their own outline."""
    names = (source / "classes.txt").read_text().splitlines()
    (folder / "images").symlink_to(source / "images")
    (folder / "maps").mkdir()
    images, annotations = [], []
    for number, path in enumerate(sorted((source / "images").glob("*.jpg"))):
        with Image.open(path) as photo:
            width, height = photo.size
        images.append({"id": number, "file_name": path.name, "width": width, "height": height})
        labels, classes = source / "labels" / f"{path.stem}.txt", np.full((height, width), 255, np.uint8)
        for row in labels.read_text().splitlines() if labels.exists() else ():
            category, *shares = row.split()
            corners = np.array(shares, float).reshape(-1, 2) * (width, height)
            cv2.fillPoly(classes, [corners.astype(np.int32)], int(category))
            annotations.append({"id": len(annotations), "image_id": number, **_annotation(int(category), corners)})
        cv2.imwrite(str(folder / "maps" / f"{path.stem}_labelTrainIds.png"), classes)
    categories = [{"id": number, "name": name} for number, name in zip(CATEGORY_IDS, names, strict=True)]
    people = [annotation for annotation in annotations if annotation["category_id"] == 1]
    for name, rows, kinds in (("instances", annotations, categories), ("people", people, categories[:1])):
        content = {"info": {}, "images": images, "annotations": rows, "categories": kinds}
        (folder / f"{name}.json").write_text(json.dumps(content))


def _annotation(category, corners):
    picks = corners[np.linspace(0, len(corners) - 1, KEYPOINTS).astype(int)]
    return {
        "category_id": category,
        "iscrowd": 0,
        "segmentation": [corners.ravel().tolist()],
        "bbox": [*corners.min(axis=0), *np.ptp(corners, axis=0)],
        "area": cv2.contourArea(corners.astype(np.float32)),
        "keypoints": np.c_[picks, np.full(KEYPOINTS, 2)].ravel().tolist(),
        "num_keypoints": KEYPOINTS,
    }
