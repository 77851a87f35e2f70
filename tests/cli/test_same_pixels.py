"""Every command sees a photo the same way up, whatever its format."""

import numpy as np
import pytest
from mmengine.dataset import Compose
from PIL import Image

from mmcanon.align._photos import read_view
from mmcanon.cli import main
from mmcanon.evaluation import PerspectiveRecipe
from mmcanon.files import image_size, read_image
from mmcanon.mm.config import load_config
from mmcanon.mm.inference import TrainedModel
from mmcanon.ssl.training._loading import TrainingImages

ROWS, COLUMNS = np.mgrid[:32, :48]
UPRIGHT = np.dstack([5 * COLUMNS, 8 * ROWS, 240 - 2 * (ROWS + COLUMNS)]).astype(np.uint8)
# What a camera stores for each EXIF orientation.
STORED = dict(
    enumerate([UPRIGHT, UPRIGHT[:, ::-1], UPRIGHT[::-1, ::-1], UPRIGHT[::-1]], start=1),
) | dict(
    enumerate([UPRIGHT.swapaxes(0, 1), np.rot90(UPRIGHT), UPRIGHT[::-1, ::-1].swapaxes(0, 1), np.rot90(UPRIGHT, -1)], 5)
)


@pytest.fixture(scope="module")
def loaders(trained):
    """Of `train` on a config that names MMCV's step, and of `predict`."""
    stock = {"train_dataloader.dataset.pipeline": [{"type": "LoadImageFromFile"}]}
    config = load_config(trained / "tiny_specimens_boot.py", overrides=stock)
    model = TrainedModel(config, str(trained / "epoch_2.pth"))
    return model.steps[0], Compose(config.train_dataloader.dataset.pipeline)


@pytest.mark.parametrize("kind", ["jpg", "xmp.jpg", "png", "tif", "lzw.tif", "webp", "avif", "heic"])
def test_each_format_and_orientation(kind, loaders, tmp_path):
    (folder := tmp_path / "photos/class").mkdir(parents=True)
    for orientation, pixels in STORED.items():
        (exif := Image.Exif())[0x0112] = orientation
        mark = {"xmp": b'<x tiff:Orientation="%d"/>' % orientation} if "xmp" in kind else {"exif": exif.tobytes()}
        options = {"compression": "tiff_lzw"} if "lzw" in kind else {} if kind == "tif" else {"quality": 95}
        Image.fromarray(pixels).save(folder / f"{orientation}.{kind}", **mark, **options)
    assert main(["make-pd", str(folder.parent), "--out", str(tmp_path / "pd"), "--lossless"]) == 0
    for path in folder.iterdir():
        pixels = read_image(path)
        assert pixels.shape[:2] == image_size(path) == (32, 48)
        assert np.abs(pixels - UPRIGHT.astype(int)).mean() < 4
        for load in loaders:
            np.testing.assert_array_equal(load({"img_path": str(path)})["img"][..., ::-1], pixels)
        np.testing.assert_array_equal(read_view(path, 32), pixels[:, 8:40])
        np.testing.assert_array_equal(TrainingImages([path], np.asarray, seed=0)[0, 0][0], pixels)
        distorted = read_image(tmp_path / "pd/PD-L/class" / f"{path.name}.png")
        np.testing.assert_array_equal(distorted, PerspectiveRecipe().distort(pixels, "PD-L", path))


def test_a_large_jpeg_is_decoded_no_larger_than_the_pipeline_and_its_labels_need(tmp_path):
    Image.fromarray(UPRIGHT).resize((2400, 1600)).save(path := tmp_path / "large.jpg")

    def loaded_size(overrides, **labels):
        pipeline = load_config("canon/folder_boot", overrides=overrides).val_dataloader.dataset.pipeline
        return Compose(pipeline[:1])({"img_path": str(path), **labels})["img"].shape[:2]

    assert loaded_size({}, gt_label=1) == (400, 600)
    assert loaded_size({"val_dataloader.dataset.pipeline.1.size": 256}) == (800, 1200)
    assert loaded_size({}, gt_points=np.ones((1, 2))) == (1600, 2400)
