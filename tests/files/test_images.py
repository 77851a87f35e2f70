import io
import struct
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmcanon.errors import InputError
from mmcanon.files import image_fault, image_size, read_image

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


@pytest.mark.parametrize("tag", [(0x011A, 2, 3, b"72"), (0x0128, 4, 1, b"\xff\xff\xff")], ids=["text", "too large"])
def test_a_tag_of_the_wrong_type_does_not_stop_the_rotation(tmp_path, tag):
    tags = struct.pack("<H" + "HHI4s" * 2 + "I", 2, 0x0112, 3, 1, b"\x06", *tag, 0)
    Image.fromarray(GREYS).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags, quality=100)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg")[..., 0], np.rot90(GREYS, -1), atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_other_formats_are_turned_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(GREYS).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / name)[..., 0], np.rot90(GREYS, 2))


def test_unreadable_exif_is_ignored(tmp_path):
    Image.fromarray(GREYS).save(tmp_path / "a.png", exif=b"Exif\0\0not a TIFF header")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png")[..., 0], GREYS)


def test_faults_are_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "text.jpg").write_text("<html>")
    for name, message in (("cut.jpg", "cannot be read"), ("text.jpg", "is not an image"), ("no.jpg", "is missing")):
        with pytest.raises(InputError, match=f"{name} {message}"):
            read_image(tmp_path / name)
        assert image_fault(tmp_path / name).startswith(message)


@pytest.mark.parametrize(
    ("name", "ground", "subject"),
    [
        ("dim.png", np.uint16(300), np.uint16(500)),
        ("colour.png", np.uint16([9, 9, 9]), np.uint16([200, 200, 200])),
        ("colour.tif", np.uint16([9, 9, 9]), np.uint16([200, 200, 200])),
        ("signed.tif", np.int32(-1000), np.int32(400)),
        ("counts.tif", np.float32(1e3), np.float32(1e6)),
        ("faint.tif", np.float32(1e-5), np.float32(3e-5)),
        ("silhouette.png", np.uint8([0, 0, 0, 0]), np.uint8([0, 0, 0, 255])),
        ("white.png", np.uint8([255, 255, 255, 0]), np.uint8([255, 255, 255, 255])),
    ],
)
def test_the_subject_of_a_deep_or_transparent_image_stays_in_view(tmp_path, name, ground, subject):
    levels = np.full((50, 50, *ground.shape), ground)
    levels[20:30, 20:30] = subject
    if levels.dtype != np.uint8:
        levels[0, 0] = np.nan if name == "faint.tif" else 60_000  # a dead or a hot pixel
    cv2.imwrite(str(tmp_path / name), levels)
    assert sorted(read_image(tmp_path / name)[[5, 25], 25, 0].tolist()) == [0, 255]


def test_a_large_colour_profile_is_no_fault(tmp_path):
    Image.fromarray(GREYS).save(tmp_path / "scan.png", icc_profile=bytes(2_000_000))
    assert image_fault(tmp_path / "scan.png") is None


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "tif"])
def test_a_cut_off_file_is_told_from_a_sound_one(tmp_path, suffix):
    Image.effect_noise((64, 64), 50).save(path := tmp_path / f"image.{suffix}")
    content = path.read_bytes()
    assert image_fault(path) is None
    path.write_bytes(content + b"what some cameras append")
    assert image_fault(path) is None
    path.write_bytes(content[: len(content) // 2])
    assert image_fault(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF"])
@given(changes=st.dictionaries(st.integers(0, 400), st.integers(0, 255), min_size=1, max_size=4))
def test_a_damaged_file_gives_rgb_or_an_input_error(tmp_path_factory, kind, changes):
    Image.fromarray(GREYS).save(file := io.BytesIO(), kind)
    content = bytearray(file.getvalue())
    for place, value in changes.items():
        content[place % len(content)] = value
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(content)
    with suppress(InputError):
        pixels = read_image(path)
        assert (pixels.dtype, pixels.shape[2:]) == (np.uint8, (3,))


def test_a_png_whose_orientation_follows_its_pixels(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(GREYS).save(file := io.BytesIO(), "PNG", exif=exif)
    content = file.getvalue()
    tag, pixels, end = (content.index(name) - 4 for name in (b"eXIf", b"IDAT", b"IEND"))
    (path := tmp_path / "late.png").write_bytes(
        content[:tag] + content[pixels:end] + content[tag:pixels] + content[end:]
    )
    np.testing.assert_array_equal(read_image(path)[..., 0], np.rot90(GREYS, -1))
    assert image_size(path) == (6, 4)


def test_a_dim_ppm_of_sixteen_bits_keeps_its_subject(tmp_path):
    (path := tmp_path / "dim.ppm").write_bytes(b"P6 6 4 65535\n" + GREYS.repeat(3).astype(">u2").tobytes())
    np.testing.assert_allclose(read_image(path)[..., 0], GREYS / GREYS.max() * 255, atol=1)
