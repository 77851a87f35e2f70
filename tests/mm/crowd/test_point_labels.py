import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmcanon.errors import InputError
from mmcanon.mm.crowd.datasets import PointFolder
from mmcanon.mm.crowd.datasets._point_labels import PointLabels

PERSON = {"label": "person", "shape_type": "polygon", "group_id": 0}


def heads(root, files, images=("a.jpg",), **options):
    """The points of each image, which is 60 wide and 40 high."""
    for name in (*images, *files):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name in images:
        Image.new("RGB", (60, 40)).save(root / name)
    for name, content in files.items():
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return [sample["gt_points"].tolist() for sample in PointFolder(root, val_fraction=0, **options).data_list]


def coco(annotation, **image):
    return {"images": [{"id": 1, "file_name": "a.jpg", **image}], "annotations": [{"image_id": "1", **annotation}]}


@pytest.mark.parametrize(
    "files",
    [
        {"all.csv": "File Name,Width,Height,X (px),Y (px)\na.jpg,60,40,12,8"},
        {"all.csv": "image,x,y\nC:\\old\\place\\a.jpg,12,8"},
        {"all.json": coco({"bbox": ["10", "6", "4", "4"], "iscrowd": "false"}, width="60", height="40")},
        {"a.json": {"shapes": [{**PERSON, "points": [[10, 6], [11, 10]]}, {**PERSON, "points": [[13, 6], [14, 9]]}]}},
    ],
)
def test_one_head_in_many_styles(tmp_path, files):
    assert heads(tmp_path, files) == [[[12, 8]]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0.2 0.4\n0.9 0.1"}, r"a\.txt do not fit.*between 0 and 1"),
        ({"all.json": coco({"point": [5, 5]}, width=600, height=400)}, r"all\.json do not fit.*width of 600"),
        ({"a.json": {"shapes": [], "imageWidth": 40, "imageHeight": 60}}, "EXIF rotation"),
        ({"all.csv": "image,x,y,w,h\na.jpg,10,6,4,4"}, "may be boxes"),
        ({"a.csv": "image,x,y\na.jpg,1,2\nb.jpg,3,4"}, "named like one image, but lists 2"),
        ({"a.json": {"points": [[10**400, 1]]}}, r"a\.json should hold"),
        ({"a.txt": ""}, "no head in any training image"),
        ({"export.xml": "<image name='a.jpg'/>"}, r"Not understood: .*export\.xml.*COCO"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        heads(tmp_path, files)


def test_a_few_heads_may_lie_outside_the_frame_but_many_are_named(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("mmcanon.mm.crowd.datasets._base.warn", said.append)
    heads(tmp_path, {"a.txt": "5 5\n" * 9 + "63 5", "b.txt": "5 5\n5 50"}, ["a.jpg", "b.jpg"])
    (warning,) = said
    assert "1 of the 2 in" in warning
    assert "a.txt" not in warning


def test_a_second_table_that_is_not_understood_does_not_leave_its_images_empty(tmp_path):
    files = {"one.csv": "image,x,y\na.jpg,5,5", "two.csv": "photo,x,y\nb.jpg,5,5"}
    with pytest.raises(InputError, match=r"Not understood: .*two\.csv"):
        heads(tmp_path, files, ["a.jpg", "b.jpg"])


@pytest.mark.parametrize(
    ("files", "images"),
    [
        ({"all.csv": "image,x,y\nwest/a.jpg,5,5"}, ["east/a.jpg"]),
        ({"all.csv": "image,x,y\nshots/west/a.jpg,5,5"}, ["shots/east/a.jpg"]),
        ({"all.csv": "image,x,y\n/old/east/a.jpg,5,5\n/old/west/a.jpg,6,6"}, ["east/a.jpg"]),
        ({"all.csv": "image,x,y\na.jpg,5,5\na.png,6,6"}, ["a.jpg"]),
        ({"labels/west/a.txt": "5 5"}, ["images/east/a.jpg", "images/west/b.jpg"]),
        ({"labels/day2/a.txt": "5 5"}, ["images/day1/a.jpg"]),
        ({"day1/b.txt": "5 5", "day2/a.txt": "5 5"}, ["day1/a.jpg", "day1/b.jpg"]),
        ({"b.txt": "5 5", "day2/all.csv": "image,x,y\na.jpg,5,5"}, ["a.jpg", "b.jpg"]),
        ({"a.txt": "5 5", "b.txt": "5 5"}, ["day1/a.jpg", "b.jpg"]),
        ({"all.csv": "image,x,y\na.png,5,5\nb.jpg,6,6"}, ["a.jpg", "b.jpg"]),
        ({"all.csv": "image,x,y\n/old/west/a.jpg,5,5\n/old/east/b.jpg,6,6"}, ["east/a.jpg", "east/b.jpg"]),
    ],
)
def test_the_labels_of_a_deleted_photo_do_not_pass_to_its_namesake(tmp_path, files, images):
    with pytest.raises(InputError, match="which is missing"):
        heads(tmp_path, files, images, unlabelled="empty")


@pytest.mark.parametrize("folder", ["labels", "Ground_Truth/day1", "day1/marks", "labels_day1"])
def test_labels_may_have_a_folder_of_their_own(tmp_path, folder):
    assert heads(tmp_path, {f"{folder}/a.txt": "5 5"}, ["images/day1/a.jpg"]) == [[[5, 5]]]


def labelled(style, *labels):
    """A file in which the point (place, 5) has each label."""
    marks = list(enumerate(labels))
    if style == "table":
        return {"all.csv": "image,x,y,Class\n" + "".join(f"a.jpg,{x},5,{label}\n" for x, label in marks)}
    if style == "LabelMe":
        return {"a.json": {"shapes": [{"label": label, "points": [[x, 5]]} for x, label in marks]}}
    annotations = [{"image_id": 1, "category_id": x, "point": [x, 5]} for x, _ in marks]
    categories = [{"id": x, "name": label} for x, label in marks]
    return {"all.json": coco({}) | {"annotations": annotations, "categories": categories}}


@pytest.mark.parametrize("style", ["table", "LabelMe", "COCO"])
def test_only_heads_are_counted(tmp_path, style):
    assert heads(tmp_path, labelled(style, "person", "\uff28ead", "headlight")) == [[[1, 5]]]
    assert heads(tmp_path, labelled(style, "ignored region", "bee 1", "bee 2")) == [[[1, 5], [2, 5]]]
    with pytest.raises(InputError, match=r"several kinds.*car'; 'person.*categories="):
        heads(tmp_path, labelled(style, "person", "car"))
    assert heads(tmp_path, {}, categories=["car"]) == [[[1, 5]]]
    assert heads(tmp_path, {}, categories="all") == [[[0, 5], [1, 5]]]


def test_two_words_for_a_head_are_refused(tmp_path):
    files = labelled("LabelMe", "head") | {"b.json": labelled("LabelMe", "person")["a.json"]}
    with pytest.raises(InputError, match="several kinds"):
        heads(tmp_path, files, ["a.jpg", "b.jpg"])


def test_an_image_with_only_other_things_has_no_head(tmp_path):
    files = labelled("LabelMe", "head") | {"b.json": labelled("LabelMe", "car")["a.json"]}
    assert heads(tmp_path, files, ["a.jpg", "b.jpg"]) == [[[0, 5]], []]


@pytest.mark.parametrize(
    "other",
    [
        {"bbox": [0, 0, 0, 0], "keypoints": []},
        {"bbox": []},
        {"keypoints": [0, 0, 0, 0, 0, 0]},
        {"keypoints": [9, 9, 2, 0, 0, 0], "bbox": [1, 1, 9, 9]},
        {"bbox": [1, 1, 9, 9], "ignore": 1},
        {"bbox": [1, 1, 9, 9], "attributes": {"ignore": True}},
    ],
)
def test_an_annotation_that_marks_no_head_is_not_counted(tmp_path, other):
    annotations = [{"image_id": 1, "category_id": 1, **own} for own in ({"keypoints": [9, 9, 2, 5, 5, 2]}, other)]
    content = coco({}) | {"annotations": annotations, "categories": [{"id": 1, "keypoints": ["knee", "nose"]}]}
    assert heads(tmp_path, {"all.json": content}) == [[[5, 5]]]


def test_namesakes_in_many_folders_keep_their_own_points(tmp_path):
    images = [f"{site}/{day}/a.jpg" for site in ("east", "west") for day in range(3)]
    table = "image,x,y\n" + "".join(f"{name},{place},7\n" for place, name in enumerate(images))
    assert heads(tmp_path, {"all.csv": table}, images) == [[[place, 7]] for place in range(6)]


KEYS = "shapes points images annotations id image_id file_name bbox keypoints point group_id imageWidth imageHeight"
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["a.jpg", "", "1"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)
CELLS = st.lists(st.sampled_from([*',;\t "\n\r#.-\0/', "1", "030", "x", "y", "image", "a.jpg", "nan", "1e999", "ü"]))
CONTENT = st.one_of(
    st.binary(),
    st.tuples(st.sampled_from(["", "x,y\n", "image;x;y\n", "# x y\n"]), CELLS.map("".join))
    .map("".join)
    .map(str.encode),
    (JSON | JSON.map(lambda value: {"images": [value], "annotations": [value]})).map(json.dumps).map(str.encode),
)


@pytest.mark.parametrize("name", ["a.txt", "all.csv", "a.json", "all.json"])
@given(content=CONTENT)
def test_any_label_file_gives_finite_points_or_an_input_error(tmp_path_factory, name, content):
    (root := tmp_path_factory.getbasetemp() / f"labels-{name}").mkdir(exist_ok=True)
    (root / "a.jpg").touch()
    (root / name).write_bytes(content)
    with suppress(InputError):
        if root / "a.jpg" in (labels := PointLabels(root, root)):
            points = labels.read(root / "a.jpg").points
            assert points.shape[1:] == (2,)
            assert np.isfinite(points).all()
