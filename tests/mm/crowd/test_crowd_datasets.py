import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from mmcanon.errors import InputError
from mmcanon.mm.crowd.datasets import UCFCC50, UCFQNRF, JHUCrowd, NWPUCrowd, P2PNetLists, PointFolder, ShanghaiTech

HEADS = [[1.5, 2], [30, -4]]
LABELME = {"shapes": [{"shape_type": "point", "points": [point]} for point in HEADS]}


def write(root, files):
    """Datasets leave broken images to the start-up check, so those may be empty."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_bytes(content.encode())
        elif path.suffix == ".mat":
            savemat(path, content)
        else:
            path.write_text(json.dumps(content))
    return root


def listed(dataset):
    samples = map(dataset.get_data_info, range(len(dataset)))
    return {Path(sample["img_path"]).name: sample["gt_points"].tolist() for sample in samples}


def image_info(points):
    cell = np.empty((1, 1), object)
    cell[0, 0] = {"location": np.array(points), "number": len(points)}
    return {"image_info": cell}


def coco(annotations, *names):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    return {"images": images, "annotations": [{"image_id": 0, **annotation} for annotation in annotations]}


SHANGHAI = "part_A_final/train_data"
TWO = {"1.jpg": "", "2.jpg.jpg": "", ".DS_Store": "?", "._1.jpg": "", "Thumbs.db": "?"}
LAYOUTS = {
    "ShanghaiTech": (
        ShanghaiTech,
        f"{SHANGHAI}/images",
        {f"{SHANGHAI}/ground_truth/GT_1.mat": image_info(HEADS), f"{SHANGHAI}/ground_truth/GT_2.mat": image_info([])},
    ),
    "QNRF": (UCFQNRF, "Train", {"Train/1_ann.mat": {"annPoints": HEADS}, "Train/2_ann.mat": {"annPoints": []}}),
    "JHU": (JHUCrowd, "train/images", {"train/gt/1.txt": "1.5 2 9 9 1 0\n30 -4 9 9 2 0\n", "train/gt/2.txt": ""}),
    "NWPU": (
        NWPUCrowd,
        "images",
        {"train.txt": "1 0 1\n2 1 0\n", "jsons/1.json": {"points": HEADS}, "mats/2.mat": {"annPoints": []}},
    ),
    "lists": (
        P2PNetLists,
        "my scenes",
        {
            "train.list": "my scenes/1.jpg a b.txt\r\nmy scenes\\2.jpg.jpg\tc.txt",
            "a b.txt": "1.5 2\n30 -4",
            "c.txt": "",
        },
    ),
}
OWN = {
    "files beside": {"images/1.csv": "\ufeffX;Y\r\n1,5;2\r\n30;-4\r\n", "images/2.jpg.txt": ""},
    "files apart": {"labels/1.tsv": "1.5\t2\n30\t-4", "labels/2.csv": "x,y\n"},
    "LabelMe": {"images/1.json": LABELME, "images/2.json": {"shapes": []}},
    "LabelMe shapes": {
        "images/1.json": {
            "shapes": [
                {"shape_type": "rectangle", "points": [[3, 4], [0, 0]]},
                {"shape_type": "circle", "points": [[30, -4], [33, 0]]},
            ]
        },
        "images/2.txt": "",
    },
    "table": {"heads.csv": "y,Image,x\n2,1.jpg,1.5\n-4,images\\1.jpg,30\n,2.jpg.jpg,\n"},
    "table with an empty row": {"heads.csv": "filename;x;y\n1.jpg;1,5;2\n2.jpg.jpg;;\n1.jpg;30;-4\n"},
    "COCO": {
        "annotations/all.json": coco(
            [{"keypoints": [0, 0, 0, 1.5, 2, 2]}, {"bbox": [28, -5, 4, 2]}, {"bbox": [0, 0, 9, 9], "iscrowd": 1}],
            "1.jpg",
            "2.jpg.jpg",
        )
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layouts(tmp_path, layout):
    kind, folder, labels = LAYOUTS[layout]
    write(tmp_path / folder, TWO)
    assert listed(kind(write(tmp_path, labels), "train")) == {"1.jpg": HEADS, "2.jpg.jpg": []}
    with pytest.raises(InputError, match=r"does not exist.*--data-root"):
        kind(tmp_path / "elsewhere", "train")


@pytest.mark.parametrize("layout", OWN)
def test_own_layouts(tmp_path, layout):
    write(tmp_path / "images", TWO)
    write(tmp_path, {**OWN[layout], "README.txt": "Our photos", "notes.csv": "a,b\n1,2", "log.json": "{}\n{}"})
    assert listed(PointFolder(tmp_path, val_fraction=0)) == {"1.jpg": HEADS, "2.jpg.jpg": []}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, r"1 images have no points, such as .*a\.jpg"),
        ({"b.jpg": "", "all.csv": "image,x,y\na.jpg,1,2"}, r"1 images have no points, such as .*b\.jpg"),
        ({"a.csv": "1,2\n3,nan"}, r"a\.csv, line 2"),
        ({"all.csv": "image,x,y\na.jpg,1,2\na.jpg,NaN,2"}, r"all\.csv, line 3"),
        ({"all.csv": "image,x,y\na.jpg,1,2,3"}, r"all\.csv, line 2"),
        ({"all.csv": "image,x,y\nb.jpg,1,2"}, r"names the image b\.jpg"),
        ({"a.json": '{"shapes":\n[}'}, r"a\.json, line 2"),
        ({"a.json": {"points": [[1, 2], [float("nan"), 2]]}}, r"a\.json: point 2"),
        ({"a.json": {"points": [[1, 2, 3, 4]]}}, r"a\.json should hold"),
        ({"all.json": coco([{"area": 3}], "a.jpg")}, r"all\.json should hold"),
        ({"a.csv": "", "a.json": LABELME}, "Both"),
        ({"a.csv": "", "a.png": ""}, "may be"),
    ],
)
def test_faulty_labels_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        PointFolder(write(tmp_path, {"a.jpg": "", **files}), val_fraction=0)


def test_equal_names_in_other_splits_keep_their_own_points(tmp_path):
    images = {f"{split}/images/1.jpg": "" for split in ("train", "val", "test")}
    labels = {"train/labels/1.txt": "1 1", "annotations/heads_val.json": coco([{"point": [2, 2]}], "1.jpg")}
    write(tmp_path, images | labels)
    assert listed(PointFolder(tmp_path, "train")) == {"1.jpg": [[1, 1]]}
    assert listed(PointFolder(tmp_path, "val")) == {"1.jpg": [[2, 2]]}
    with pytest.raises(InputError, match="no points"):
        PointFolder(tmp_path, "test")


def test_the_options_for_unlabelled_images_and_rival_labels(tmp_path):
    write(tmp_path, {"a.jpg": "", "b.jpg": "", "old/a.txt": "1 1", "new/a.txt": "2 2"})
    options = {"val_fraction": 0, "annotations": "new"}
    assert listed(PointFolder(tmp_path, unlabelled="skip", **options)) == {"a.jpg": [[2, 2]]}
    assert listed(PointFolder(tmp_path, unlabelled="empty", **options)) == {"a.jpg": [[2, 2]], "b.jpg": []}


def test_five_folds_test_each_image_once_and_validation_comes_out_of_training(tmp_path):
    for number in range(1, 51):
        write(tmp_path, {f"{number}.jpg": "", f"{number}_ann.mat": {"annPoints": HEADS}})
    tested = [name for fold in range(5) for name in listed(UCFCC50(tmp_path, "test", fold))]
    assert len(tested) == len(set(tested)) == 50
    train, val, test = (listed(UCFCC50(tmp_path, split, 3, val_fraction=0.1)) for split in ("train", "val", "test"))
    assert (len(train), len(val), len(test), len(train | val | test)) == (36, 4, 10, 50)
    with pytest.raises(InputError, match="val_fraction"):
        UCFCC50(tmp_path, "val")


@pytest.mark.parametrize(("files", "message"), [({}, "is missing"), ({"1_ann.mat": "text" * 50}, "cannot be read")])
def test_a_missing_or_broken_mat_file_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=rf"1_ann\.mat {message}"):
        UCFCC50(write(tmp_path, {"1.jpg": "", **files}), "test")


def test_the_same_images_are_held_out_wherever_the_data_is(tmp_path, monkeypatch):
    files = {f"scene{number}/img.{kind}": "5 5" for number in range(10) for kind in ("jpg", "txt")}
    monkeypatch.chdir(write(tmp_path / "here", files))
    here, there = (PointFolder(root, "val") for root in (".", write(tmp_path / "there", files)))
    scenes = [[Path(sample["img_path"]).parent.name for sample in dataset.data_list] for dataset in (here, there)]
    assert scenes[0] == scenes[1]
    assert (len(here), len(PointFolder(".", "train"))) == (1, 9)


def test_a_step_that_would_leave_the_points_behind_is_refused(tmp_path):
    write(tmp_path, {"a.jpg": "", "a.txt": ""})
    with pytest.raises(InputError, match="RandomFlip would move"):
        PointFolder(tmp_path, pipeline=[{"type": "RandomFlip", "prob": 0.5}])


@pytest.mark.parametrize(
    "step",
    [
        {"type": "RandomApply", "transforms": [{"type": "RandomFlip", "prob": 1.0}]},
        {"type": "mmpretrain.AutoAugment", "policies": "imagenet"},
    ],
)
def test_so_is_one_within_another(tmp_path, step):
    write(tmp_path, {"a.jpg": "", "a.txt": ""})
    with pytest.raises(InputError, match="would move"):
        PointFolder(tmp_path, pipeline=[step])


@pytest.mark.parametrize(("images", "labels"), [("", ""), ("images/", "labels/")])
def test_test_images_and_predictions_stay_out_of_training(tmp_path, images, labels):
    files = {"new/c.jpg": "", "out/.mmcanon-predictions": "", "out/points.csv": "image,x,y,score\na.jpg,5,5,0.9"}
    for name in ("train/a", "test/b"):
        files |= {f"{images}{name}.jpg": "", f"{labels}{name}.txt": "1 2"}
    write(tmp_path, files)
    assert {name: np.asarray(xy).tolist() for name, xy in listed(PointFolder(tmp_path)).items()} == {"a.jpg": [[1, 2]]}


def test_real_files(real_data):
    part_a = listed(ShanghaiTech(real_data / "ShanghaiTech", "train", "A"))
    assert len(part_a["IMG_1.jpg"]) == 1546
    assert len(listed(ShanghaiTech(real_data / "ShanghaiTech/part_B", "test", "B"))["IMG_1.jpg"]) == 23
    assert len(listed(UCFCC50(real_data / "UCF_CC_50", "test"))["1.jpg"]) == 4633
