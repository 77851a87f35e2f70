"""The real loaders read the labels and oriented boxes that `align` writes."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from mmcanon.align._boxes import read_boxes
from mmcanon.align._copies import write_copies
from mmcanon.align._datasets import read_labels
from mmcanon.align._labels import write_labels
from mmcanon.align._oriented import write_oriented
from mmcanon.files import EarlierRun, read_image
from mmcanon.geometry import Pose

OUTLINE = np.array([[30, 20], [120, 25], [100, 70], [60, 45], [35, 65]])
POSES = {f"images/train/{degrees}.png": Pose.from_degrees(degrees) for degrees in (0, 90, 37, -128)}
SHARES = " ".join(map(str, (OUTLINE / [160, 100]).ravel()))
BOX = "1 0.46875 0.45 0.5625 0.5"


@pytest.fixture
def root(tmp_path):
    pixels = cv2.fillPoly(np.zeros((100, 160, 3), np.uint8), [OUTLINE * 2 - 1], (255, 255, 255), shift=1)
    (tmp_path / "set/images/train").mkdir(parents=True)
    for name in POSES:
        Image.fromarray(pixels).save(tmp_path / "set" / name)
    return tmp_path / "set"


@pytest.fixture
def load_yolo(tmp_path, monkeypatch):
    """Offline, Ultralytics looks up no host and sends no telemetry."""
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "0")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    data = pytest.importorskip("ultralytics.data")
    monkeypatch.setattr(data.utils, "check_font", lambda *_: None)  # which would download one

    def load(file, task):
        description = data.utils.check_det_dataset(str(file), autodownload=False)
        return data.YOLODataset(description["train"], data=description, task=task, imgsz=160, augment=False)

    return load


def move(root, path, out):
    labels = read_labels(path, root, list(POSES))
    write_copies(root, POSES, out)
    write_labels(labels, root, POSES, out)


def write_yolo(root, row, description=""):
    (root / "labels/train").mkdir(parents=True)
    for name in POSES:
        (root / name.replace("images", "labels")).with_suffix(".txt").write_text(row)
    (root / "data.yaml").write_text(f"train: images/train\nval: images/train\nnames: [ant, bee]\n{description}")


def test_pycocotools_finds_each_mask_on_its_subject(root, tmp_path):
    coco, masks = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.mask")
    packed = masks.merge(masks.frPyObjects([OUTLINE.ravel().tolist()], 100, 160))
    shapes = [OUTLINE.ravel().tolist()], {"size": [100, 160], "counts": packed["counts"].decode()}
    content = {
        "images": [{"id": image, "file_name": name, "height": 100, "width": 160} for image, name in enumerate(POSES)],
        "categories": [{"id": 1, "name": "bee"}],
        "annotations": [
            {
                "id": 2 * image + kind,
                "image_id": image,
                "category_id": 1,
                "bbox": [30, 20, 90, 50],
                "segmentation": shape,
            }
            for image in range(len(POSES))
            for kind, shape in enumerate(shapes)
        ],
    }
    (root / "coco.json").write_text(json.dumps(content))
    move(root, root / "coco.json", tmp_path)
    moved = coco.COCO(tmp_path / "aligned/coco.json")
    assert (len(moved.anns), moved.anns[1]["segmentation"]) == (8, shapes[1])
    for annotation in moved.anns.values():
        subject = read_image(tmp_path / "aligned" / moved.imgs[annotation["image_id"]]["file_name"])[..., 0] > 127
        mask = moved.annToMask(annotation)
        assert (mask & subject).sum() / (mask | subject).sum() > 0.93
        np.testing.assert_allclose(annotation["bbox"], masks.toBbox(moved.annToRLE(annotation)), atol=2)


@pytest.mark.parametrize(
    ("task", "row", "description"),
    [
        ("detect", BOX, ""),
        ("segment", f"1 {SHARES}", ""),
        ("pose", f"{BOX} 0.5 0.35 2 0 0 0", "kpt_shape: [2, 3]"),
        ("pose", f"{BOX} 0.5 0.35 0 0", "kpt_shape: [2, 2]"),
    ],
)
def test_ultralytics_finds_each_label_on_its_subject(root, tmp_path, load_yolo, task, row, description):
    write_yolo(root, row, description)
    move(root, root / "data.yaml", tmp_path)
    labels = load_yolo(tmp_path / "aligned/data.yaml", task).labels
    assert [label["cls"].tolist() for label in labels] == [[[1]]] * len(POSES)
    for label in labels:
        subject = read_image(label["im_file"])[..., 0] > 127
        frame, points = subject.shape[::-1], np.argwhere(subject)[:, ::-1] + 0.5
        centre, extent = label["bboxes"].reshape(2, 2) * frame
        slack = extent / 2 - np.abs(points - centre).max(axis=0)
        assert -1 < slack.min() <= slack.max() < (2 if task == "segment" else 30)
        if task == "pose":
            seen, missing = label["keypoints"][0]
            assert subject[tuple((seen[:2] * frame).astype(int)[::-1])]
            assert (bool(seen[2]), bool(missing[2])) == (True, False)


def test_ultralytics_loads_oriented_boxes(root, tmp_path, load_yolo):
    write_yolo(root, BOX)
    boxes, degrees = read_boxes(root, root, list(POSES)), np.array([100, 75, 0, 90])
    write_oriented(tmp_path / "oriented", boxes, degrees, root, EarlierRun(tmp_path))
    samples = load_yolo(tmp_path / "oriented/data.yaml", "obb")
    assert len(samples) == len(POSES)
    np.testing.assert_allclose(sorted(samples[0]["bboxes"][0, 2:4] * 160), [50, 90], atol=0.5)
