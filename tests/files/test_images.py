import cv2
import numpy as np
import pytest
from PIL import Image

from mmcanon.errors import InputError
from mmcanon.files import read_image

GREYS = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *((f"{mode}.png", Image.fromarray(GREYS).convert(mode)) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        ("cmyk.tif", Image.fromarray(GREYS).convert("CMYK")),
        ("deep.png", Image.fromarray(GREYS.astype(np.uint16) * 257)),
        ("float.tif", Image.fromarray((GREYS.astype(np.float32) + 0.5) / 255)),
    ],
)
def test_every_mode_reads_as_the_same_rgb(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([GREYS] * 3), strict=True)


@pytest.mark.parametrize("orientation", range(9))
def test_exif_rotation_is_applied_as_in_mm_pipelines(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREYS).save(tmp_path / "a.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), cv2.imread(str(tmp_path / "a.jpg")), atol=2)


def test_faults_are_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "text.jpg").write_text("<html>")
    for name, message in (("cut.jpg", "cannot be read"), ("text.jpg", "is not an image"), ("no.jpg", "is missing")):
        with pytest.raises(InputError, match=f"{name} {message}"):
            read_image(tmp_path / name)
