"""`Canonicalizer.align` gives back the kind of photo that it got, and a warp that labels can follow both ways."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmcanon.canon._photo import scorer_input, upright
from mmcanon.errors import InputError
from mmcanon.files import read_image
from mmcanon.geometry import Pose
from tests.landmark_models import red_is_up, spotted, turned


def as_bytes(photo):
    return (255 * photo).round().byte().permute(1, 2, 0).numpy()


KINDS = {
    "floats": lambda photo: photo,
    "byte tensor": lambda photo: (255 * photo).round().byte(),
    "array": as_bytes,
    "16 bits": lambda photo: as_bytes(photo).astype(np.uint16) * 257,
    "PIL": lambda photo: Image.fromarray(as_bytes(photo)),
    "PIL with alpha": lambda photo: Image.fromarray(as_bytes(photo)).convert("RGBA"),
    "PIL with a palette": lambda photo: Image.fromarray(as_bytes(photo)).convert("P", dither=Image.Dither.NONE),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_quarter_turn_is_undone_exactly(kind, degrees):
    given_photo, expected = KINDS[kind](turned(spotted(65, 96), degrees)), KINDS[kind](spotted(65, 96))
    upright, warp = red_is_up(turns=4).align(given_photo)
    assert type(upright) is type(expected)
    assert np.array_equal(np.asarray(upright), np.asarray(expected))
    assert np.array_equal(warp.warp_image(as_bytes(turned(spotted(65, 96), degrees))), as_bytes(spotted(65, 96)))


def centroid(mask):
    return np.argwhere(mask).mean(axis=0)[::-1]


@given(st.integers(0, 359), st.integers(64, 130), st.integers(64, 130), st.sampled_from([4, None]))
def test_labels_follow_the_pixels_there_and_back(degrees, height, width, turns):
    photo = as_bytes(turned(spotted(height, width), degrees))
    upright, warp = red_is_up(turns=turns).align(photo)
    mask, back = (photo[..., 1] > 127).astype(np.uint8), warp.inverse()
    assert np.abs(back.warp_points([centroid(upright[..., 1] > 127)]) - centroid(mask)).max() < 0.5
    corners = np.array([[0, 0], [photo.shape[1] - 1, photo.shape[0] - 1]])
    assert np.abs(back.warp_points(warp.warp_points(corners)) - corners).max() < 1e-3
    assert np.abs(centroid(back.warp_mask(warp.warp_mask(mask))) - centroid(mask)).max() < 0.5
    box = np.array([[26, 28, 38, 36]])
    returned = back.warp_boxes(warp.warp_boxes(box))
    if turns is None:  # the box around a turned box is larger, but has the same centre
        returned, box = (corners.reshape(2, 2).mean(axis=0) for corners in (returned, box))
    assert np.abs(returned - box).max() < 1e-3


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        ("photo.jpg", "not str"),
        (torch.rand(1, 3, 64, 64), r"\(channels, h, w\)"),
        (np.zeros((3, 64, 64), np.uint8), r"\(h, w, channels\)"),
        (4 * spotted() - 2, "before it is normalised"),
    ],
)
def test_bad_input_names_its_cause(photo, cause):
    with pytest.raises(InputError, match=cause):
        red_is_up().align(photo)


def test_a_photo_is_seen_and_returned_as_its_orientation_tag_shows_it():
    (exif := Image.Exif())[0x0112] = 6
    stored = Image.fromarray(as_bytes(turned(spotted(65, 96), 90)))
    stored.info["exif"] = exif.tobytes()
    upright, warp = red_is_up(turns=4).align(stored)
    assert np.array_equal(upright, as_bytes(spotted(65, 96)))
    assert not upright.getexif()
    assert np.array_equal(warp.warp_image(np.asarray(stored)), upright)


@pytest.mark.parametrize("kind", [np.asarray, Image.fromarray, lambda pixels: torch.tensor(pixels).permute(2, 0, 1)])
def test_colour_under_transparent_pixels_is_neither_seen_nor_blended_in(kind):
    pixels = np.full((40, 40, 4), (255, 0, 255, 0), np.uint8)
    pixels[12:28, 12:28] = 20, 200, 90, 255
    assert scorer_input(kind(pixels), 40).equal(scorer_input(pixels[..., :3] * (pixels[..., 3:] > 0), 40))
    result = upright(kind(pixels), Pose.from_degrees(25))[0]
    result = np.asarray(result.permute(1, 2, 0) if torch.is_tensor(result) else result)
    assert np.unique(result[result[..., 3] > 0][:, :3], axis=0).tolist() == [[20, 200, 90]]


def test_a_dim_deep_array_is_seen_as_its_file_is(tmp_path):
    levels = as_bytes(spotted())[..., 0].astype(np.uint16) * 16
    Image.fromarray(levels).save(tmp_path / "a.png")
    assert scorer_input(levels, 32).equal(scorer_input(read_image(tmp_path / "a.png"), 32))
