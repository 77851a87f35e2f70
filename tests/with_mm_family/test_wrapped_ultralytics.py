"""A wrapped YOLO gives its results in the frame of the photo that was given."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from mmcanon.canon import Canonicalized
from mmcanon.errors import InputError
from tests.landmark_models import red_is_up, spotted, turned, turned_boxes

FEW = {"conf": 1e-6, "max_det": 3, "imgsz": 96, "verbose": False}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Ultralytics reads these as it is imported. Offline, it looks up no host and sends no telemetry."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLO_OFFLINE", "1")
        patch.setenv("YOLO_AUTOINSTALL", "0")
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("ultralytics")))
        ultralytics = pytest.importorskip("ultralytics")
        assert not ultralytics.utils.ONLINE

        def with_random_weights(name):
            """Batch norm learns the photo's statistics, or else the answer would not depend on the photo."""
            yolo = ultralytics.YOLO(f"{name}.yaml")
            for part in yolo.modules():
                if isinstance(part, nn.BatchNorm2d):
                    part.momentum = 1.0
            with torch.no_grad():
                yolo.model.train()(torch.stack([spotted(), spotted(seed=1)]))
            return yolo, Canonicalized(yolo, red_is_up(turns=4))

        yield with_random_weights


def as_bgr(photo):
    return (255 * photo).round().byte().flip(0).permute(1, 2, 0).contiguous().numpy()


def test_boxes_from_every_kind_of_source(build, tmp_path):
    yolo, robust = build("yolo11n")
    photo = (255 * spotted()).round() / 255
    sideways, (upright,) = as_bgr(turned(photo, 90)), yolo(as_bgr(photo), **FEW)
    Image.fromarray(sideways[..., ::-1]).save(path := tmp_path / "photo.png")
    assert len(upright.boxes) == 3
    for source in (turned(photo, 90)[None], sideways, Image.open(path), [path]):
        for (found,) in (robust(source, **FEW), robust.predict(source=source, **FEW)):
            torch.testing.assert_close(found.boxes.xyxy, turned_boxes(upright.boxes.xyxy, 96), atol=0.01, rtol=0)
            assert found.orig_shape == found.boxes.orig_shape == (96, 64)
            assert np.array_equal(found.orig_img, sideways)
    assert found.path == str(path)


def test_masks_in_a_batch_with_both_frames(build):
    yolo, robust = build("yolo11n-seg")
    tall = spotted(96, 64)
    found = robust(torch.stack([turned(tall, 90), turned(spotted(), 180)]), **FEW)
    for result, photo, degrees in zip(found, (tall, spotted()), (90, 180), strict=True):
        assert torch.equal(result.masks.data, turned(yolo(photo[None], **FEW)[0].masks.data, degrees))


@pytest.mark.parametrize(
    ("name", "points"),
    [("yolo11n-pose", lambda result: result.keypoints.xy), ("yolo11n-obb", lambda result: result.obb.xyxyxyxy)],
)
def test_keypoints_and_oriented_boxes(build, name, points):
    yolo, robust = build(name)
    x, y = points(yolo(spotted()[None], **FEW)[0]).unbind(dim=-1)
    assert len(x) == 3
    found = points(robust(turned(spotted(), 90)[None], **FEW)[0])
    torch.testing.assert_close(found, torch.stack([y, 96 - x], dim=-1), atol=1e-3, rtol=0)


def test_no_mode_starts_a_training_run_and_nothing_is_saved_in_the_upright_frame(build, monkeypatch):
    yolo, robust = build("yolo11n")
    monkeypatch.setattr(type(yolo), "train", lambda trainer=None: pytest.fail("A training run began"))
    assert not robust.eval().model.model.training
    assert robust.train().model.model.training
    with pytest.raises(InputError, match="save_txt"):
        robust(spotted()[None], save_txt=True)
    for method in ("track", "val", "export"):
        with pytest.raises(InputError, match=f"cannot {method}"):
            getattr(robust, method)()
    with pytest.raises(InputError, match="add outputs="):
        Canonicalized(yolo.model, red_is_up()).eval()(spotted()[None])


def test_an_exported_yolo(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yolo, _ = build("yolo11n")
    exported = type(yolo)(yolo.export(format="torchscript", imgsz=96), task="detect")
    (found,) = Canonicalized(exported, red_is_up(turns=4)).eval()(as_bgr(turned(spotted(), 90)), **FEW)
    (upright,) = exported(as_bgr(spotted()), **FEW)
    torch.testing.assert_close(found.boxes.xyxy, turned_boxes(upright.boxes.xyxy, 96))
