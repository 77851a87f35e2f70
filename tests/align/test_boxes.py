import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from mmcanon.align._boxes import Boxes, read_boxes, read_tracks
from mmcanon.align._oriented import oriented_corners, write_oriented
from mmcanon.errors import InputError, InputWarning
from mmcanon.files import EarlierRun, read_csv
from mmcanon.geometry import Pose

SIZE = 100, 200
MOT = "1,7,10.5,20,30,40,1,-1,-1,-1\n1,3,150,50,40,40,1,-1,-1,-1\n4,7,12,22,30,40,1,-1,-1,-1\n"
TRACKS = {(1, 3): [149.5, 49.5, 189.5, 89.5], (1, 7): [10, 19.5, 40, 59.5], (4, 7): [11.5, 21.5, 41.5, 61.5]}
NAMES = ["images/train/a.png", "images/val/a.png"]


def by_key(boxes):
    return {boxes.key(row): boxes.corners[row].astype(float).round(2).tolist() for row in range(len(boxes))}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def tracks(tmp_path, text, encoding="utf-8"):
    (tmp_path / "tracks.txt").write_bytes(text.encode(encoding))
    return read_tracks(tmp_path / "tracks.txt", SIZE, 5)


@pytest.fixture
def root(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("RGB", SIZE[::-1]).save(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MOT, "utf-8"),
        (MOT.replace("\n", "\r\n") + ",,,,\r\n", "utf-8-sig"),
        (MOT.replace(",", "\t"), "utf-16"),
        (MOT.replace(",", ";").replace(".", ","), "utf-8"),
        (MOT.replace(",", "  "), "utf-8"),
        (MOT.replace(",", ", ") + MOT, "utf-8"),
        ("Käfig 2\n\n<frame>,<id>,<bb_left>,<bb_top>,<bb_width>,<bb_height>,<conf>,<x>,<y>,<z>\n" + MOT, "cp1252"),
        ("track_id,frame,x1,y1,x2,y2\n7,1,10.5,20,40.5,60\n3,1.0,150,50,190,90\n7,4,12,22,42,62", "utf-8"),
        ("Frame,ID,cx,cy,w,h\n1,7,25.5,40,30,40\n1,3,170,70,40,40\n4,7,27,42,30,40", "utf-8"),
        ("id,x,y,frame,track,left,top,w,h\n" + "".join(f"0,0,0,{row[:-11]}\n" for row in MOT.split()), "utf-8"),
        (MOT + "2,9,10,10,10,10,0,7,0.5\n", "utf-8"),
        (MOT.replace("10.5", '"10,5"'), "utf-8"),
        ("Track ID,Frame No,X Min,Y Min,X Max,Y Max\n7,1,10.5,20,40.5,60\n3,1,150,50,190,90\n7,4,12,22,42,62", "utf-8"),
    ],
)
def test_tracks_are_the_same_however_they_were_saved(tmp_path, text, encoding):
    boxes = tracks(tmp_path, text, encoding)
    assert list(by_key(boxes).items()) == list(TRACKS.items())
    assert (boxes.columns, boxes.image.tolist()) == (("frame", "track"), [0, 0, 3])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MOT + "4,7,50,22,30,40\n", "two different boxes for frame 4, track 7"),
        (MOT + "6,7,50,22,30,40\n", "frames 1 to 6, but there are only 5"),
        (MOT + "-1,7,50,22,30,40\n", "line 4: the frame and the track must be whole"),
        (MOT + "5,7,50,2", "line 4: expected MOT's"),
        (MOT + "5,7,300,20,30,40\n5,3,30,120,30,40\n", "another size"),
        ("1,1,0.1,0.2,0.3,0.4\n", "must be in pixels"),
        ("frame,id,a,b,c,d\n" + MOT, "the header must name"),
        ("frame,id,x,y,w,h\n", "holds no boxes"),
        ("\tframe\tid\tx\ty\tw\th\n0\t1\t1\t150\t50\t40\t40\n", "names 6 columns, and the rows have 7"),
        ("".join(f"1,{at},{at},{at},{at + 20},{at + 30}\n" for at in range(0, 60, 5)), "seem to be a corner"),
    ],
)
def test_wrong_tracks_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        tracks(tmp_path, text)


@pytest.mark.parametrize("box", ["0,0,0,0", "5,5,-3,9", "nan,nan,nan,nan", ",,,", "-50,5,20,20", "5,5,1e39,9"])
def test_a_box_that_shows_nothing_is_left_out_by_name(tmp_path, box):
    with pytest.warns(InputWarning, match="empty, or outside.*frame 2, track 7"):
        assert by_key(tracks(tmp_path, f"{MOT}2,7,{box}\n")) == TRACKS


def test_detections_get_numbers_of_their_own_and_frames_may_start_at_0(tmp_path):
    with pytest.warns(InputWarning, match="counted from 0"):
        boxes = tracks(tmp_path, "0,-1,9,9,9,9,0.4\n1,-1,9,9,9,9,0\n0,-1,150,80,9,9,0.9\n")
    assert (list(by_key(boxes)), boxes.image.tolist()) == ([(0, -2), (0, -1), (1, -1)], [0, 0, 1])


@pytest.mark.parametrize("start", ["0,7,nan,nan,nan,nan", "0,7,,,,", "0,7,9,9,9,9,0"])
@pytest.mark.filterwarnings("ignore::mmcanon.errors.InputWarning")
def test_a_frame_0_counts_even_if_its_box_is_lost_or_ignored(tmp_path, start):
    assert tracks(tmp_path, f"{start}\n{MOT}").image.tolist() == [1, 1, 4]


def test_a_subject_that_is_larger_than_its_distance_from_the_corner_keeps_its_sides(tmp_path):
    boxes = tracks(tmp_path, "".join(f"1,{at},{at},{at},{150 + at % 3},70\n" for at in range(12)))
    assert by_key(boxes)[1, 9] == [8.5, 8.5, 158.5, 78.5]


def test_boxes_that_keep_to_one_corner_are_questioned(tmp_path):
    with pytest.warns(InputWarning, match="smaller video"):
        tracks(tmp_path, "1,1,70,20,30,30\n")


def test_long_tracks_are_never_held_as_text(tmp_path):
    (tmp_path / "long.txt").write_text("".join(f"{frame},1,150,50,40,40,1,-1,-1,-1\n" for frame in range(1, 5001)))
    tracemalloc.start()
    read_tracks(tmp_path / "long.txt", SIZE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 200


def test_a_trackers_file_for_each_frame_is_read(tmp_path):
    write(tmp_path, {"a_2.txt": "0 .5 .5 .1 .2 0.9 1\n1 .9 .5 .1 .2 0.8 4\n", "a_10.txt": "0 .5 .5 .1 .2 0.3\n"})
    boxes = read_tracks(tmp_path, SIZE, 10)
    assert (list(by_key(boxes)), boxes.category.tolist()) == ([(2, 1), (2, 4), (10, -1)], [0, 1, 0])
    assert by_key(boxes)[2, 1] == [89.5, 39.5, 109.5, 59.5]
    write(tmp_path, {"a_0.txt": ""})
    with pytest.warns(InputWarning, match="counted from 0"):
        assert read_tracks(tmp_path, SIZE, 11).image.tolist() == [2, 2, 10]


def test_the_images_of_a_folder_are_frames_in_natural_order(tmp_path):
    names = [f"{number}.png" for number in (1, 10, 2, 3)]
    for name in names:
        Image.new("L", SIZE[::-1]).save(tmp_path / name)
    write(tmp_path, {"gt.txt": MOT})
    boxes = read_boxes(tmp_path / "gt.txt", tmp_path, names)
    assert [boxes.names[image] for image in boxes.image] == ["1.png", "1.png", "10.png"]


@pytest.mark.parametrize(
    "row",
    [
        "1 0.5 0.5 0.1 0.2",
        "\ufeffclass x y w h\r\n1;0,5;0,5;0,1;0,2\r\n\r\n",
        "1.0,0.5,0.5,0.1,0.2,0.87",
        "1 0.45 0.4 0.55 0.5 0.5 0.6",
        "1 0.45 0.4 0.55 0.4 0.55 0.6 0.45 0.6 0.87",
        "1 0.5 0.5 0.1 0.2 0.5 0.5 2 0 0 0",
    ],
)
@pytest.mark.parametrize(("path", "source"), [("data.yaml", ""), ("", "images"), ("labels", "images/val")])
def test_yolo_boxes_are_found_in_each_layout(root, row, path, source):
    write(root, {"labels/val/a.txt": row, "data.yaml": "names:\n  0: ant\n  1: bee\n"})
    names = [name.removeprefix(f"{source}/") for name in NAMES if name.startswith(source)]
    boxes = read_boxes(root / path, root / source, names)
    assert by_key(boxes) == {(names[-1], 1): [89.5, 39.5, 109.5, 59.5]}
    assert boxes.classes[boxes.category[0]] == "bee"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"labels/val/b.txt": "0 .5 .5 .1 .1"}, "no COCO or YOLO labels for the images"),
        ({"labels/val/a.txt": "0 50 50 10 10"}, "line 1: YOLO gives shares"),
        ({"labels/val/a.txt": "bee .5 .5 .1 .1"}, "line 1: expected a class number"),
        ({"labels/val/a.txt": "0 .5 .5 .1 .1 .4 .4 .5 .5 .6 .6\n" * 5}, "a polygon or keypoints"),
    ],
)
def test_wrong_yolo_files_are_refused(root, files, cause):
    write(root, files)
    with pytest.raises(InputError, match=cause):
        read_boxes(root / "labels", root, NAMES)


def coco(file_name="val/a.png", width=200, **annotation):
    return json.dumps(
        {
            "images": [{"id": 4, "file_name": file_name, "height": 100, "width": width}],
            "categories": [{"id": 9, "name": "bee"}],
            "annotations": [
                {"id": 31, "image_id": 4, "category_id": 9, "bbox": [90, 40, 20, 20]} | annotation,
                {"id": 32, "image_id": 4, "category_id": 9, "bbox": [0, 0, 50, 50], "iscrowd": 1},
            ],
        }
    )


@pytest.mark.parametrize(
    "text",
    [
        coco(),
        coco(id=31.0, image_id="4", category_id=9.0),
        coco("C:\\data\\val\\a.png"),
        coco(bbox=[], segmentation=[[90, 40, 110, 50, 100, 60]]),
    ],
)
def test_coco_boxes_keep_their_ids_and_crowds_are_none(root, text):
    write(root, {"boxes.json": text})
    boxes = read_boxes(root / "boxes.json", root, NAMES)
    assert (by_key(boxes), boxes.classes) == ({(NAMES[1], 31): [89.5, 39.5, 109.5, 59.5]}, ["bee"])


def test_each_split_has_its_own_coco_file(root):
    write(root, {"annotations/train.json": coco("a.png", id=1), "annotations/val.json": coco("a.png", id=2)})
    assert list(by_key(read_boxes(root / "annotations", root, NAMES))) == [(NAMES[0], 1), (NAMES[1], 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (coco(width=400), "another size: 400 x 100"),
        (coco("b.png"), "no COCO or YOLO labels for the images"),
        (coco("a.png"), "which could be"),
        (coco(bbox=[1, 2, 3]), "annotation 31.*x, y, width and height"),
        (coco(image_id=5), "not listed"),
        (coco(segmentation={"size": [100, 200], "counts": [5, 5]}), "do not fill"),
        ("[]", "not a COCO data set"),
    ],
)
def test_wrong_coco_files_are_refused(root, text, cause):
    write(root, {"boxes.json": text})
    with pytest.raises(InputError, match=cause):
        read_boxes(root / "boxes.json", root, NAMES)


RECTANGLE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
ELLIPSE = np.column_stack([np.cos(np.linspace(0, 2 * np.pi, 200)), np.sin(np.linspace(0, 2 * np.pi, 200))])


def turned_subjects(outline, halves, degrees, numbers):
    """Their upright boxes, and their true corners."""

    def turned(points):
        pairs = zip(halves, degrees, strict=True)
        return np.array([Pose.from_degrees(angle).warp_points(points * half + 50, (101, 101)) for half, angle in pairs])

    outlines, count = turned(outline), len(degrees)
    corners = np.concatenate([outlines.min(axis=1), outlines.max(axis=1)], axis=1)
    return Boxes(np.arange(count), numbers, np.zeros(count, int), corners, ["big fly"], (), 1), turned(RECTANGLE)


@pytest.mark.parametrize("outline", [RECTANGLE, ELLIPSE])
@pytest.mark.parametrize("common", [0, 20])
def test_oriented_boxes_are_tight_at_every_angle_wherever_the_common_pose_points(outline, common):
    degrees = np.arange(0, 360, 5.0)
    boxes, truth = turned_subjects(outline, [(10, 30)] * 72, degrees, np.ones(72, int))
    np.testing.assert_allclose(oriented_corners(boxes, degrees + common), truth, atol=0.1)


def test_at_45_degrees_a_box_takes_the_shape_of_its_own_track():
    degrees, numbers = np.repeat(np.arange(0, 360, 5.0), 2), np.tile([1, 2], 72)
    boxes, truth = turned_subjects(ELLIPSE, [(14, 30), (22, 30)] * 72, degrees, numbers)
    np.testing.assert_allclose(oriented_corners(boxes, degrees), truth, atol=0.5)


def test_a_polygon_gives_its_exact_oriented_box(root):
    corners = Pose.from_degrees(45).warp_points(RECTANGLE * (10, 30) + 50, (101, 101))
    write(root, {"boxes.json": coco(bbox=[], segmentation=[(corners + 0.5).ravel().tolist()])})
    np.testing.assert_allclose(
        oriented_corners(read_boxes(root / "boxes.json", root, NAMES), [45])[0], corners, atol=1e-3
    )


def test_oriented_boxes_are_written_once_and_earlier_ones_are_kept(tmp_path):
    boxes, _ = turned_subjects(RECTANGLE, [(10, 30)] * 2, [0, 90], np.ones(2, int))
    folder, frames = tmp_path / "oriented", [(1, np.zeros((100, 80, 3), np.uint8))]
    for _ in range(2):
        write_oriented(folder, boxes, np.array([0, 90]), frames, EarlierRun(tmp_path))
    assert (folder / "labelTxt/000002.txt").read_text() == "20.5 60.5 20.5 40.5 80.5 40.5 80.5 60.5 big_fly 0\n"
    assert np.loadtxt(folder / "labels/000002.txt")[5:7].tolist() == [1, 0.405]
    assert [row.number("x1") for row in read_csv(folder / "boxes.csv", ["frame", "track"])] == [40.5, 20.5]
    assert not (tmp_path / "earlier-runs").exists()
    write_oriented(folder, boxes, np.array([180, 90]), frames, EarlierRun(tmp_path))
    assert (tmp_path / "earlier-runs/1/oriented/boxes.csv").exists()
