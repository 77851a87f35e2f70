import json

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

from mmcanon.align._copies import write_copies
from mmcanon.align._datasets import mask_of, read_labels, runs_of
from mmcanon.align._labels import require_no_labels, write_labels
from mmcanon.align._photos import photo_names
from mmcanon.canon import Canonicalizer, PolarScorer
from mmcanon.cli import main
from mmcanon.errors import InputError, InputWarning
from mmcanon.files import read_image
from mmcanon.geometry import Pose, framed

SIZE = 60, 100
BOX = [30, 20, 30, 16]
OUTLINE = [30, 20, 60, 20, 60, 36, 30, 36]
KEYPOINTS = [40, 10, 2, 62, 44, 1, 0, 0, 0]
POSES = [Pose(), Pose.from_degrees(90), Pose.from_degrees(-33), Pose.from_degrees(140, 0.9, (0.05, 0), True)]


def draw(path, orientation=1):
    """A red box, and a green and a blue dot at the keypoints."""
    pixels = np.zeros((*SIZE, 3), np.uint8)
    pixels[20:36, 30:60, 0] = pixels[9:12, 39:42, 1] = pixels[43:46, 61:64, 2] = 255
    stored = {1: pixels, 3: pixels[::-1, ::-1], 5: pixels.transpose(1, 0, 2), 6: np.rot90(pixels)}[orientation]
    (exif := Image.Exif())[274] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(stored).save(path, exif=exif)
    return pixels


def centre(plane):
    return np.average(np.indices(plane.shape)[::-1].reshape(2, -1), axis=1, weights=plane.ravel())


def write_coco(root, orientation=1):
    red = draw(root / "images/a.png", orientation)[..., 0] > 0
    shapes = [
        {"segmentation": [OUTLINE], "keypoints": KEYPOINTS, "num_keypoints": 2, "note": "é"},
        {"segmentation": {"size": SIZE, "counts": runs_of(red).tolist()}, "iscrowd": 1},
        {},
    ]
    common = {"image_id": 5, "category_id": 1, "bbox": BOX, "area": 480}
    content = {
        "info": {"year": 2020},
        "images": [{"id": 5, "file_name": "a.png", "height": 60, "width": 100, "license": 3}],
        "categories": [{"id": 1, "name": "bee", "keypoints": ["left_eye", "right_eye", "tail"]}],
        "annotations": [{"id": number} | common | shape for number, shape in enumerate(shapes)],
    }
    (root / "labels.json").write_text(json.dumps(content))
    return content


def move(source, path, out, pose, crop=False):
    poses = dict.fromkeys(photo_names(source), pose)
    labels = read_labels(path, source, list(poses))
    assert not write_copies(source, poses, out, crop=crop)
    return write_labels(labels, source, poses, out, crop=crop)


@pytest.mark.parametrize("pose", POSES)
@pytest.mark.parametrize(("orientation", "crop"), [(1, False), (3, False), (5, False), (6, False), (6, True)])
def test_coco_labels_lie_on_their_pixels_and_map_back(tmp_path, pose, orientation, crop):
    write_coco(root := tmp_path / "set", orientation)
    move(root, root / "labels.json", tmp_path, pose, crop)
    copy, content = (
        read_image(tmp_path / "aligned/images/a.png"),
        json.loads((tmp_path / "aligned/labels.json").read_text()),
    )
    (image,), (outlined, masked, bare) = content["images"], content["annotations"]
    assert (image["height"], image["width"], image["license"]) == (*copy.shape[:2], 3)
    assert (content["info"], outlined["note"], masked["iscrowd"]) == ({"year": 2020}, "é", 1)

    mask, polygon = mask_of(np.array(masked["segmentation"]["counts"]), copy.shape[:2]), outlined["segmentation"][0]
    assert (mask != (copy[..., 0] > 127)).sum() < 12
    assert masked["area"] == mask.sum()
    assert outlined["area"] == pytest.approx(copy[..., 0].sum() / 255, rel=0.02)
    corners = np.reshape(polygon, (-1, 2))
    np.testing.assert_allclose(outlined["bbox"], [*corners.min(axis=0), *np.ptp(corners, axis=0)], atol=0.01)
    np.testing.assert_allclose(bare["bbox"], outlined["bbox"], atol=0.01)
    if crop:
        return
    keypoints = np.reshape(outlined["keypoints"], (3, 3))[[1, 0, 2] if pose.mirror else [0, 1, 2]]
    np.testing.assert_allclose(keypoints[:2, :2], [centre(copy[..., 1]), centre(copy[..., 2])], atol=0.15)
    back = framed(pose.inverse(), SIZE, "whole").inverse()
    np.testing.assert_allclose(back.warp_points(keypoints[:2, :2]).ravel(), [40, 10, 62, 44], atol=0.01)
    assert (keypoints[:, 2].tolist(), keypoints[2].any()) == ([2, 1, 0], False)
    assert ("corners" in bare) == bool(pose.degrees.round() % 90)
    for points in (polygon, bare.get("corners", polygon)):
        np.testing.assert_allclose(back.warp_points(np.reshape(points, (4, 2)) - 0.5).ravel() + 0.5, OUTLINE, atol=0.01)


def test_labels_of_a_tool_that_ignored_the_orientation_tag_follow_their_pixels(tmp_path):
    content = write_coco(root := tmp_path / "set", orientation=6)
    content["images"][0] |= {"height": 100, "width": 60}
    content["annotations"] = [content["annotations"][2] | {"bbox": [20, 40, 16, 30]}]
    (root / "labels.json").write_text(json.dumps(content))
    move(root / "images", root / "labels.json", tmp_path, Pose())
    assert json.loads((tmp_path / "aligned/annotations/labels.json").read_text())["annotations"][0]["bbox"] == BOX


def write_yolo(root, rows, description="train: images/train\nval: val.txt\n"):
    draw(root / "images/train/a.png")
    (root / "labels/train").mkdir(parents=True)
    (root / "labels/train/a.txt").write_text(rows)
    (root / "val.txt").write_text("./images/train/a.png\n")
    (root / "data.yaml").write_text(f"path: /gone\nnames: [ant, bee]\nlicence: MIT\n{description}")


def test_yolo_rows_keep_their_kind_and_what_follows_their_shape(tmp_path):
    write_yolo(root := tmp_path / "set", "1 0.45 0.5 0.3 0.2 0.87\n0 0.1 0.1 0.5 0.1 0.3 0.4\n")
    move(root, root / "data.yaml", tmp_path, Pose.from_degrees(90))
    box, polygon = (row.split() for row in (tmp_path / "aligned/labels/train/a.txt").read_text().splitlines())
    assert list(map(float, box)) == [1, 0.5, 0.45, 0.2, 0.3, 0.87]
    assert list(map(float, polygon)) == [0, 0.9, 0.1, 0.9, 0.5, 0.6, 0.3]
    description = yaml.safe_load((tmp_path / "aligned/data.yaml").read_text())
    assert description == {"names": ["ant", "bee"], "licence": "MIT", "train": "images/train", "val": "val-list-1.txt"}
    assert (tmp_path / "aligned/val-list-1.txt").read_text() == "./images/train/a.png\n"


@pytest.mark.parametrize("width", [2, 3])
def test_yolo_keypoints_swap_sides_in_a_mirror_and_a_slanted_box_keeps_its_corners(tmp_path, width):
    points = np.array([[40.5 / 100, 10.5 / 60, 2], [62.5 / 100, 44.5 / 60, 2]])[:, :width]
    row = f"1 0.45 {28 / 60} 0.3 {16 / 60} {' '.join(map(str, points.ravel()))}"
    write_yolo(root := tmp_path / "set", row, f"kpt_shape: [2, {width}]\nflip_idx: [1, 0]\n")
    assert "1 boxes have no outline" in move(root / "images", root, tmp_path, POSES[3])
    copy = read_image(tmp_path / "aligned/train/a.png")
    moved = np.loadtxt(tmp_path / "aligned/train/a.txt")[5:].reshape(2, width)[:, :2] * copy.shape[1::-1] - 0.5
    np.testing.assert_allclose(moved, [centre(copy[..., 2]), centre(copy[..., 1])], atol=0.15)
    corners = np.loadtxt(tmp_path / "aligned/corners/train/a.txt")[1:].reshape(4, 2) * copy.shape[1::-1] - 0.5
    np.testing.assert_allclose(corners.mean(axis=0), centre(copy[..., 0]), atol=0.15)
    assert cv2.contourArea(corners.astype(np.float32)) == pytest.approx(480 / 0.81, rel=1e-3)


@pytest.mark.parametrize("degrees", [0, 90, 33])
def test_labels_that_reach_beyond_their_image_stay_whole(tmp_path, degrees):
    back = framed(Pose.from_degrees(-degrees), SIZE, "whole").inverse()

    def mapped_back(name, row, description=""):
        write_yolo(root := tmp_path / name / "set", row, description)
        move(root, root, root.parent, Pose.from_degrees(degrees))
        shares = np.loadtxt(root.parent / "aligned/labels/train/a.txt")[1:].reshape(-1, 2)
        return shares, (back.warp_points(shares * back.input_size[::-1] - 0.5) + 0.5) / SIZE[::-1]

    corners = [[-0.009, 0.3], [0.3, 0.1], [0.5, 0.5], [0.2, 1.009]]
    np.testing.assert_allclose(mapped_back("obb", f"0 {' '.join(map(str, np.ravel(corners)))}")[1], corners, atol=1e-4)
    shares, found = mapped_back("pose", "0 0.95 0.5 0.2 0.2 1.008 0.5", "kpt_shape: [1, 2]")
    np.testing.assert_allclose(found[[0, 2]], [[0.95, 0.5], [1.008, 0.5]], atol=1e-4)
    np.testing.assert_allclose(shares[1], 0.2, atol=0.002)


def test_a_crop_cuts_every_kind_of_label_and_removes_what_it_leaves_out(tmp_path):
    content = write_coco(root := tmp_path / "set")
    mask = np.zeros(SIZE, np.uint8)
    mask[:4, :6] = 1
    shapes = (
        {},
        {"segmentation": [[0, 0, 6, 0, 6, 4]]},
        {"segmentation": {"size": SIZE, "counts": runs_of(mask).tolist()}},
    )
    common = {"image_id": 5, "category_id": 1, "area": 6000}
    whole = {
        "bbox": [0, 0, 100, 60],
        "segmentation": [[0, 0, 100, 0, 100, 60, 0, 60]],
        "keypoints": [1, 1, 2, 50, 30, 2],
    }
    content["annotations"] = [common | {"bbox": [0, 0, 6, 4]} | shape for shape in shapes] + [common | whole]
    (root / "labels.json").write_text(json.dumps(content))
    assert "outside the copy: 3." in move(root, root, tmp_path, Pose.from_degrees(30), crop=True)
    (rest,) = json.loads((tmp_path / "aligned/labels.json").read_text())["annotations"]
    height, width, _ = read_image(tmp_path / "aligned/images/a.png").shape
    assert (rest["bbox"], rest["keypoints"][2::3]) == ([0, 0, width, height], [0, 2])
    assert rest["area"] == pytest.approx(width * height, rel=1e-3)


def test_a_folder_is_not_taken_for_a_split_by_a_part_of_its_name(tmp_path):
    content = write_coco(tmp_path)
    for split, name in (("train", "a.png"), ("val", "b.png")):
        draw(tmp_path / "larval_fish" / name)
        content["images"][0]["file_name"] = name
        (tmp_path / f"larval_fish/{split}.json").write_text(json.dumps(content))
    assert len(read_labels(tmp_path / "larval_fish", tmp_path / "larval_fish", ["a.png", "b.png"]).images) == 2


def test_what_a_crop_cuts_away_is_counted_and_a_split_that_stays_behind_is_named(tmp_path):
    write_yolo(root := tmp_path / "set", "0 0.03 0.05 0.06 0.1\n1 0.5 0.5 0.1 0.1\n", "test: elsewhere\n")
    with pytest.warns(InputWarning, match="Fill in 'test'"):
        assert "outside the copy: 1." in move(root, root, tmp_path, Pose.from_degrees(30), crop=True)
    assert np.loadtxt(tmp_path / "aligned/labels/train/a.txt")[:3].tolist() == [1, 0.5, 0.5]


def test_edited_and_outdated_labels_are_put_aside(tmp_path):
    write_yolo(root := tmp_path / "set", "1 0.45 0.5 0.3 0.2\n")
    for degrees in (90, 180):
        move(root, root, tmp_path, Pose.from_degrees(degrees))
    assert not (tmp_path / "earlier-runs").exists()
    (file := tmp_path / "aligned/labels/train/a.txt").write_text("mine")
    move(root, root, tmp_path, Pose.from_degrees(180))
    assert (tmp_path / "earlier-runs/1/aligned/labels/train/a.txt").read_text() == "mine"
    write_labels(None, root, {}, tmp_path)
    assert not file.exists()
    assert (tmp_path / "earlier-runs/2").exists()


@pytest.mark.parametrize("source", ["", "images", "images/train"])
@pytest.mark.parametrize("kind", ["COCO", "YOLO"])
def test_labels_in_or_beside_the_source_are_found_and_the_advice_works(tmp_path, source, kind):
    if kind == "YOLO":
        write_yolo(tmp_path, "1 0.45 0.5 0.3 0.2\n")
    else:
        write_coco(tmp_path)
        (tmp_path / "images/a.png").unlink()
        draw(tmp_path / "images/train/a.png")
    names = photo_names(tmp_path / source)
    with pytest.raises(InputError, match="--no-labels") as refusal:
        require_no_labels(tmp_path / source, names)
    advised = tmp_path / str(refusal.value).partition("--labels ")[2].partition(" to move")[0]
    assert read_labels(advised, tmp_path / source, names).kind == kind


@pytest.mark.parametrize(
    ("source", "image", "label"),
    [
        ("", "images/train/a.png", "annotations/train/a.xml"),
        ("", "images/a.png", "labelTxt/a.txt"),
        ("", "images/a.png", "masks/a.png"),
        ("Images", "Images/a.png", "Labels/a.txt"),
        ("image_2", "image_2/a.png", "label_2/a.txt"),
        ("images/train", "images/train/a.png", "masks/train/a.png"),
    ],
)
def test_labels_in_other_layouts_and_formats_are_not_left_behind(tmp_path, source, image, label):
    draw((root := tmp_path / "set") / image)
    (root / label).parent.mkdir(parents=True)
    (root / label).with_stem("b").write_text("a label")
    require_no_labels(root / source, photo_names(root / source))
    (root / label).write_text("a label")
    with pytest.raises(InputError, match=f"{label} holds labels"):
        require_no_labels(root / source, photo_names(root / source))


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    write_yolo(tmp_path, "0 .4 .5 .2 .1 .4 .5 .3 .3")
    (tmp_path / "pose.yaml").write_text("nc: 1\nkpt_shape: [2, 2]")
    with pytest.raises(InputError, match="disagree on kpt_shape"):
        read_labels(tmp_path, tmp_path, names := ["images/train/a.png"])
    (tmp_path / "data.yaml").unlink()
    assert read_labels(tmp_path, tmp_path, names).images[0].instances[0].keypoints.shape == (2, 3)
    (tmp_path / "pose.yaml").unlink()
    for keypoints in (" .3 .3 .9" * 17, " .4 .5 2 .3 .3 2 .9"):
        (tmp_path / "labels/train/a.txt").write_text(f"0 .4 .5 .2 .1{keypoints}")
        with pytest.raises(InputError, match=r"give a data\.yaml|from 0 to 1"):
            read_labels(tmp_path, tmp_path, names)


def test_labels_beside_a_link_to_the_images_are_found(tmp_path):
    write_yolo(root := tmp_path / "set", "1 0.45 0.5 0.3 0.2\n")
    (root / "images").rename(tmp_path / "disk")
    (root / "images").symlink_to(tmp_path / "disk")
    with pytest.raises(InputError, match=r"--labels \S+/set/labels "):
        require_no_labels(root / "images", ["train/a.png"])
    assert read_labels(root / "labels", root / "images", ["train/a.png"]).images


def test_a_second_file_of_labels_is_not_left_behind_in_silence(tmp_path):
    content = write_coco(root := tmp_path / "set")
    (root / "keypoints.json").write_text(json.dumps(content))
    with pytest.warns(InputWarning, match=r"Left behind.*keypoints\.json"):
        move(root, root / "labels.json", tmp_path, Pose())
    move(root, root, tmp_path, Pose())
    assert (tmp_path / "aligned/keypoints.json").exists()


def test_the_command_asks_for_labels_moves_them_and_keeps_them_with_their_copies(tmp_path, capsys):
    write_yolo(root := tmp_path / "set", "1 0.45 0.5 0.3 0.2\n", "")
    (root / "images").rename(tmp_path / "disk")
    (root / "images").symlink_to(tmp_path / "disk")
    Canonicalizer(PolarScorer()).save(file := tmp_path / "given.safetensors")
    command = ["align", str(root / "images"), "--out", str(out := tmp_path / "out"), "--canonicalizer", str(file)]
    assert main([*command, "--write-images"]) == 2
    assert f"--labels {root / 'labels'} " in capsys.readouterr().err
    assert main(command) == 0
    (out / "poses.csv").write_text("path,angle\ntrain/a.png,90\n")
    for options in (["--labels", str(root / "labels")], []):
        assert main([*command, *options]) == 0
        assert np.loadtxt(out / "aligned/train/a.txt").tolist() == [1, 0.5, 0.45, 0.2, 0.3]
    assert main([*command, "--write-images", "--no-labels"]) == 0
    assert [path.name for path in (out / "aligned/train").iterdir()] == ["a.png"]


def test_captions_and_labels_of_other_images_are_no_hindrance_but_other_formats_are(tmp_path):
    write_coco(tmp_path)
    draw(tmp_path / "photos/b.png")
    (tmp_path / "photos/b.txt").write_text("2 bees on a flower, in 1999")
    require_no_labels(tmp_path / "photos", ["b.png"])
    (tmp_path / "photos/b.xml").write_text("<annotation><object></object></annotation>")
    with pytest.raises(InputError, match="as COCO or YOLO"):
        require_no_labels(tmp_path / "photos", ["b.png"])
