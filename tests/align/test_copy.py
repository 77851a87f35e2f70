import io

import cv2
import numpy as np
import pytest
import tifftools
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from mmcanon.align._copy import aligned_copy
from mmcanon.align._copy._turn import saved, saved_deep
from mmcanon.canon import upright
from mmcanon.files import image_size, read_image
from mmcanon.geometry import Pose

NOISE = np.random.default_rng(0).integers(0, 256, (9, 14, 4), np.uint8)


def copied(path, *pose, **more):
    return Image.open(io.BytesIO(aligned_copy(path, Pose.from_degrees(*pose, **more))[0]))


def test_a_photo_that_is_left_alone_is_the_same_file(tmp_path):
    Image.fromarray(NOISE[..., :3]).save(path := tmp_path / "a.jpg", quality=40)
    assert aligned_copy(path, Pose.from_degrees(360)) == aligned_copy(path, Pose()) == (path.read_bytes(), [])


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [90, 180, -90, 270])
@pytest.mark.parametrize(("name", "mode"), [("a.png", "P"), ("a.png", "RGBA"), ("a.tif", "1"), ("a.webp", "RGBA")])
def test_quarter_turns_only_move_pixels(tmp_path, name, mode, degrees, mirror):
    upright = Image.fromarray(NOISE).convert(mode)
    mirrored = upright.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirror else upright
    mirrored.rotate(degrees, expand=True).save(tmp_path / name, lossless=True, exact=True)
    copy = copied(tmp_path / name, degrees, mirror=mirror)
    assert copy.mode == mode
    np.testing.assert_array_equal(copy.convert("RGBA"), upright.convert("RGBA"))


@pytest.mark.parametrize(("name", "rounding"), [("a.webp", 0), ("a.heic", 0), ("a.jpg", 4), ("a.avif", 2)])
def test_a_quarter_turn_loses_no_more_than_a_lossy_format_must(tmp_path, name, rounding):
    Image.fromarray(NOISE[..., :3]).save(path := tmp_path / name, quality=80)
    expected, copy = np.rot90(read_image(path), -1), np.asarray(copied(path, 90), int)
    assert copy.shape == expected.shape
    assert np.abs(copy - expected).max() <= rounding


@pytest.mark.parametrize("name", ["a.jpg", "a.webp"])
def test_a_photo_that_only_a_tag_sets_upright_is_stored_upright(tmp_path, name):
    xmp = b'<x tiff:Orientation="%d" xmp:Rating="5"/>'
    Image.fromarray(NOISE[..., :3]).save(tmp_path / name, xmp=xmp % 6)
    copy = copied(tmp_path / name, 0)
    assert (copy.size, copy.info["xmp"]) == ((9, 14), xmp % 1)


@pytest.mark.parametrize("by_key", [False, True])
def test_a_cut_out_stays_transparent_and_its_hidden_colour_stays_hidden(tmp_path, by_key):
    cut_out = Image.new("RGBA", (40, 40), (255, 0, 255, 0))
    cut_out.paste((20, 200, 90, 255), (12, 12, 28, 28))
    stored, options = (cut_out.convert("RGB"), {"transparency": (255, 0, 255)}) if by_key else (cut_out, {})
    stored.save(tmp_path / "a.png", **options)
    pixels = np.asarray(copied(tmp_path / "a.png", 25))
    assert pixels[27, [6, 27], 3].tolist() == [0, 255]
    assert np.unique(pixels[pixels[..., 3] > 0][:, :3], axis=0).tolist() == [[20, 200, 90]]


@pytest.mark.parametrize("degrees", [90, 10])
def test_resolution_gamma_and_tags_are_kept_but_the_orientation_is_not(tmp_path, degrees):
    exif, chunks = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({ExifTags.Base.Orientation: 3, ExifTags.Base.Model: "Box"})
    chunks.add(b"gAMA", (55_000).to_bytes(4, "big"))
    for name in ("a.jpg", "a.png"):
        Image.fromarray(NOISE[..., :3]).save(tmp_path / name, exif=exif, dpi=(300, 300), pnginfo=chunks)
        copy = copied(tmp_path / name, degrees)
        assert dict(copy.getexif()) == {ExifTags.Base.Model: "Box"}
        assert copy.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert copy.info["gamma"] == 0.55


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm"])
def test_sixteen_bit_colour_keeps_its_depth(tmp_path, name):
    cv2.imwrite(str(tmp_path / name), levels := NOISE[..., :3] * np.uint16(13))
    for degrees, expected in ((90, np.rot90(levels, -1)), (20, upright(levels, Pose.from_degrees(20))[0])):
        stored = np.frombuffer(aligned_copy(tmp_path / name, Pose.from_degrees(degrees))[0], np.uint8)
        np.testing.assert_array_equal(cv2.imdecode(stored, cv2.IMREAD_UNCHANGED), expected, strict=True)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_sixteen_bit_colour_keeps_its_profile_and_resolution(tmp_path, kind, channels):
    deep = saved_deep(NOISE[..., :channels] * np.uint16(257), f".{kind}")
    described = saved(Image.fromarray(NOISE[..., :channels]), kind, icc_profile=b"wide gamut", dpi=(300, 600))
    if kind == "png":
        (tmp_path / "a").write_bytes(deep[:33] + described[33 : described.index(b"IDAT") - 4] + deep[33:])
    else:
        page, other = (tifftools.read_tiff(io.BytesIO(content))["ifds"][0] for content in (deep, described))
        tifftools.write_tiff(page | {"tags": other["tags"] | page["tags"]}, tmp_path / "a")
    copy = copied(tmp_path / "a", 90)
    assert copy.info["icc_profile"] == b"wide gamut"
    assert copy.info["dpi"] == pytest.approx((600, 300), abs=0.01)
    np.testing.assert_array_equal(copy, np.rot90(NOISE[..., :channels], -1))


@pytest.mark.parametrize(
    ("name", "kind", "channels"),
    [("a.tif", "f4", 3), ("a.tif", "f4", 4), ("a.tif", "f8", 1), ("a.tif", "f8", 3), ("a.jp2", "u2", 3)],
)
def test_levels_that_pillow_cannot_hold_are_seen_and_kept(tmp_path, name, kind, channels):
    levels = np.zeros((40, 60, channels), kind)
    levels[10:30, 20:40, -1] = levels[10:30, 20:40, 0] = 200
    cv2.imwrite(str(original := tmp_path / name), levels, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    seen = read_image(original)
    assert seen.shape[:2] == image_size(original) == (40, 60)
    assert (seen[20, 30, 2] >= 200, seen[20, 30, 1] > 0, seen[0, 0, 2]) == (True, channels == 1, 0)

    def turned(degrees):
        content, _ = aligned_copy(original, Pose.from_degrees(degrees))
        return np.atleast_3d(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))

    np.testing.assert_array_equal(turned(90), np.rot90(levels, -1), strict=True)
    np.testing.assert_allclose(turned(30)[32, 36], levels[20, 30], atol=0.01)


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("orientation", [1, 5, 6])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "1", "LA"])
def test_a_copy_has_the_pixels_that_python_gives(tmp_path, mode, orientation, crop):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    Image.fromarray(NOISE).convert(mode).save(path := tmp_path / "a.png", exif=exif)
    pose = Pose.from_degrees(25)
    copy = Image.open(io.BytesIO(aligned_copy(path, pose, crop=crop)[0]))
    np.testing.assert_array_equal(copy, upright(Image.open(path), pose, crop=crop)[0])
    shown = upright(ImageOps.exif_transpose(Image.open(path)), pose, crop=crop)[0]
    tolerance = 8 if cv2.__version__.startswith("4.") else 1  # OpenCV 4 samples in steps of 1/32 pixel
    np.testing.assert_allclose(np.asarray(copy, int), np.asarray(shown, int), atol=tolerance)


def test_the_wedges_of_a_cmyk_copy_are_black(tmp_path):
    Image.new("CMYK", (50, 50)).save(tmp_path / "white.tif")
    assert np.asarray(copied(tmp_path / "white.tif", 45).convert("RGB"))[[0, 35], [0, 35], 0].tolist() == [0, 255]
