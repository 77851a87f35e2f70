import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from mmcanon.align._copies import write_copies
from mmcanon.align._photos import photo_names, read_view, thread_map
from mmcanon.errors import InputError
from mmcanon.files import read_image
from mmcanon.geometry import Pose

GREY = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 6), np.uint8)).resize((420, 280))
KINDS = {
    "grey.JPG": GREY,
    "cmyk.jpg": GREY.convert("RGB").convert("CMYK"),
    "deep.png": Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257),
    "deep.TIF": Image.fromarray((np.asarray(GREY).astype(np.uint16) * 257).astype(">u2")),
    "deep.pgm": Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257),
    "alpha.png": GREY.convert("RGBA"),
    "palette.gif": GREY.convert("P"),
    "colour.webp": GREY.convert("RGB"),
    "sideways.jpeg": GREY.transpose(Image.Transpose.ROTATE_90),
}


def distance(first, second):
    return np.abs(np.asarray(first, float) - second).mean()


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_image_gives_the_same_view_and_a_full_size_copy(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    KINDS[name].save(tmp_path / name, **{"exif": exif} if name == "sideways.jpeg" else {})
    expected = GREY.convert("RGB")
    assert distance(expected.resize((32, 32), box=(70, 0, 350, 280)), read_view(tmp_path / name, 32)) < 3

    write_copies(tmp_path, {name: Pose.from_degrees(90)}, tmp_path)
    assert distance(np.rot90(expected, -1), read_image(tmp_path / "aligned" / name)) < 2
    with Image.open(tmp_path / name) as original, Image.open(tmp_path / "aligned" / name) as copy:
        assert (copy.format, copy.mode) == (original.format, original.mode.replace("16B", "16"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    stored = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + stored[24:29]
    (tmp_path / "huge.png").write_bytes(stored[:12] + header + struct.pack(">I", zlib.crc32(header)) + stored[33:])
    with pytest.raises(InputError, match="more than 100 million pixels"):
        list(thread_map(lambda path: read_view(path, 32), [tmp_path / "huge.png"]))


def test_links_are_followed_but_not_in_circles(tmp_path):
    for name in ("photos/a/1.JPG", "photos/a/.hidden.jpg", "photos/notes.txt", "elsewhere/2.heic"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "photos/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "photos")
    assert photo_names(tmp_path / "photos") == ["a/1.JPG", "b/2.heic"]
