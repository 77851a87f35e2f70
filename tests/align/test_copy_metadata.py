"""A turned copy holds all that its original holds, says what is true of its new pixels, and names the rest."""

import io
import re
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
import tifftools
from PIL import Image, ImageOps, ImageSequence, PngImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from mmcanon.align._copy import aligned_copy
from mmcanon.align._copy._turn import saved
from mmcanon.errors import InputError
from mmcanon.files import read_image
from mmcanon.geometry import Pose

SPOT = Image.new("RGB", (120, 80), (60, 60, 60))
SPOT.paste("white", (20, 12, 40, 28))  # its centre is a quarter of the way across and down
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8))
SPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "a": "http://ns.adobe.com/xmp/sType/Area#",
    "d": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "m": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "i": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
}


@pytest.fixture
def turn(tmp_path):
    def copy_of(content, degrees=90, mirror=False, **options):
        (tmp_path / "photo").write_bytes(content)
        return aligned_copy(tmp_path / "photo", Pose.from_degrees(degrees, mirror=mirror), **options)

    return copy_of


def opened(content):
    (image := Image.open(io.BytesIO(content))).load()
    return image


def white_at(image):
    """The centre of the spot, as shares of the width and height."""
    return (np.argwhere(np.asarray(image.convert("L")) > 200).mean(axis=0)[::-1] + 0.5) / image.size


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def jpeg(*segments):
    bare = saved(SPOT, "JPEG")
    return bare[:20] + b"".join(segments) + bare[20:]


def packet(body):
    spaces = " ".join(f'xmlns:{prefix}="{space}"' for prefix, space in SPACES.items())
    return f"<rdf:RDF {spaces}><rdf:Description>{body}</rdf:Description></rdf:RDF>".encode()


def camera_exif(order, orientation=None):
    """With a thumbnail, a maker note that points into the block, and one tag that points out of it."""

    def directory(entries, following=0):
        rows = b"".join(struct.pack(order + ("HHIHxx" if row[1:3] == (3, 1) else "HHII"), *row) for row in entries)
        return (struct.pack(order + "H", len(entries)) + rows + struct.pack(order + "I", following)).ljust(92, b"\0")

    thumbnail, turned = saved(SPOT.reduce(4), "JPEG"), [(Tag.Orientation, 3, 1, orientation)] if orientation else []
    block = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", 8)
    block += directory([(Tag.Make, 2, 9, 60_000), *turned, (Tag.ExifOffset, 4, 1, 100)], following=192)
    block += directory([(0x9214, 3, 4, 284), (Tag.MakerNote, 7, 8, 292), (0xA002, 3, 1, 120), (0xA003, 4, 1, 80)])
    block += directory([(Tag.JpegIFOffset, 4, 1, 300), (Tag.JpegIFByteCount, 4, 1, len(thumbnail))])
    return b"Exif\0\0" + block + struct.pack(order + "4H", 30, 20, 20, 16) + b"the note" + thumbnail


@pytest.mark.filterwarnings("ignore:Truncated File Read", "ignore:Corrupt EXIF")
@pytest.mark.parametrize("degrees", [90, 20])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_exif_stays_in_place_and_follows_the_pixels(turn, kind, order, degrees):
    content, flaws = turn(saved(SPOT, kind, exif=camera_exif(order, 1)), degrees)
    copy = opened(content)
    block = copy.info["exif"].removeprefix(b"Exif\0\0")
    assert (block[292:300], flaws) == (b"the note", [])
    tags = tifftools.read_tiff(io.BytesIO(block[:10] + struct.pack(order + "HHII", 271, 2, 1, 0) + block[22:]))["ifds"]
    details = {tag: entry["data"] for tag, entry in tags[0]["tags"][Tag.ExifOffset]["ifds"][0][0]["tags"].items()}
    assert (*details[0xA002], *details[0xA003]) == copy.size
    assert np.divide(details[0x9214][:2], copy.size) == pytest.approx(white_at(copy), abs=0.02)
    assert white_at(opened(block[300:])) == pytest.approx(white_at(copy), abs=0.02)


def test_a_jpeg_keeps_its_captions_and_renews_photoshops_thumbnail(turn):
    def resource(number, body):
        return b"8BIM" + struct.pack(">HHI", number, 0, len(body)) + body + bytes(len(body) % 2)

    iptc = resource(1028, b"\x1c\x02\x78\0\x04Bees")
    photoshop = segment(0xED, b"Photoshop 3.0\0" + resource(1036, bytes(28) + saved(SPOT, "JPEG")) + iptc)
    others = segment(0xFE, b"a comment"), segment(0xE1, b"http://ns.adobe.com/xmp/extension/\0" + bytes(40) + b"more")
    content, flaws = turn(jpeg(photoshop, *others))
    assert all(part in content for part in (iptc, *others))
    assert (opened(opened(content).info["photoshop"][1036][28:]).size, flaws) == ((80, 120), [])


def test_a_png_keeps_its_text_and_colour_tags_and_names_what_may_depend_on_pixels(turn):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Author", "Zoë 蜂", zip=True)
    chunks.add(b"cICP", b"\x09\x10\0\1")
    chunks.add(b"prIV", b"private")
    content, flaws = turn(saved(SPOT, "PNG", pnginfo=chunks), 20)
    assert opened(content).text == {"Author": "Zoë 蜂"}
    assert b"cICP\x09\x10\0\1" in content
    assert flaws == ["Copied without the chunk prIV"]


@pytest.mark.parametrize(("degrees", "mirror"), [(90, False), (-25, True)])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_regions_stay_on_their_subject_in_every_notation(turn, kind, degrees, mirror):
    xmp = packet(
        '<rs:AppliedToDimensions d:w="120" d:h="80"/><rs:Area a:x="0.25" a:y="0.25" a:w="0.1" a:h="0.2"/>'
        "<m:Rectangle>0.2, 0.15, 0.1, 0.2</m:Rectangle><i:RegionBoundary><i:rbUnit>pixel</i:rbUnit>"
        "<i:rbX>24</i:rbX><i:rbY>12</i:rbY><i:rbW>12</i:rbW><i:rbH>16</i:rbH></i:RegionBoundary>"
    )
    (exif := Image.Exif())[Tag.Orientation] = 6  # regions speak of the stored pixels
    (chunks := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", xmp)
    options = {"tiffinfo": {Tag.XMLPacket: xmp, Tag.Orientation: 6}} if kind == "TIFF" else {"xmp": xmp, "exif": exif}
    content, flaws = turn(saved(SPOT, kind, pnginfo=chunks, **options), degrees + 90, mirror)
    copy = opened(content)
    numbers = np.array(re.findall(rb'[">, ]([\d.]+)(?=[",<])', copy.info["xmp"]), float)
    size, area, rectangle, boundary = np.split(numbers, [2, 6, 10])
    assert (tuple(size), flaws) == (copy.size, [])
    for centre in (area[:2], rectangle[:2] + rectangle[2:] / 2, (boundary[:2] + boundary[2:] / 2) / size):
        assert centre == pytest.approx(white_at(copy), abs=0.01)


def test_a_region_that_is_cropped_away_is_removed_and_named(turn):
    faces = "".join(f'<rdf:li><rs:Area a:x="{x}" a:y="{x}" a:w="0.02" a:h="0.02"/></rdf:li>' for x in (0.02, 0.5))
    content, flaws = turn(saved(SPOT, "JPEG", xmp=packet(faces)), 30, crop=True)
    assert re.findall(rb'a:x="(.*?)"', content) == [b"0.5"]
    assert flaws == ["Copied without regions outside the new frame"]


@pytest.mark.parametrize(("degrees", "lossless"), [(90, False), (20, False), (90, True)])
def test_a_gain_map_turns_with_its_photo_and_a_video_is_kept_and_named(turn, degrees, lossless):
    video, gain_map = b"\0\0\0\x10ftypmp42 and the film", SPOT.convert("L").reduce(2)
    length = len(saved(SPOT, "MPO", save_all=True, append_images=[gain_map]).rpartition(b"\xff\xd8")[2]) + 2
    gain_map.encoderinfo = {"xmp": b""}
    original = saved(SPOT, "MPO", save_all=True, append_images=[gain_map], xmp=b'<x Item:Length="%d"/>' % length)
    content, flaws = turn(original + video, degrees, lossless=lossless)
    first, second = (frame.copy() for frame in ImageSequence.Iterator(opened(content)))
    assert white_at(second) == pytest.approx(white_at(first), abs=0.01)
    length = int(re.search(rb'Item:Length="(\d+)"', content)[1])
    assert opened(content.removesuffix(video)[-length:]).size == second.size
    assert content.endswith(video)
    assert flaws == ["Copied without turning the attached video or data"]


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "GIF", "WEBP", "HEIF"])
def test_every_page_and_frame_is_turned(turn, kind):
    pages = [NOISE.quantize(count).convert("RGB") for count in (5, 9, 17)]
    original = saved(pages[0], kind, save_all=True, append_images=pages[1:], duration=[30, 50, 70], loop=2)
    content, flaws = turn(original, lossless=True)
    before, after = (
        [frame.convert("RGB") for frame in ImageSequence.Iterator(opened(file))] for file in (original, content)
    )
    np.testing.assert_array_equal(after, np.rot90(before, -1, (1, 2)))
    assert [(page.info.get("duration"), page.info.get("loop")) for page in after] == [
        (page.info.get("duration"), page.info.get("loop")) for page in before
    ]
    assert (opened(turn(original, 20)[0]).n_frames, flaws) == (3, [])


def test_a_tiff_keeps_its_tags_and_deep_pages_and_names_its_map_coordinates(turn):
    levels = np.asarray(NOISE).astype(np.uint16) * 255
    deep = tifftools.read_tiff(io.BytesIO(cv2.imencode(".tif", levels[:7])[1]))["ifds"]
    tags = {Tag.Copyright: "Ours", Tag.ImageDescription: '{"shape": [12, 20, 3]}', 33550: (1.0, 1.0, 0.0)}
    first = saved(NOISE, "TIFF", tiffinfo=tags | {IFD.GPSInfo: {1: "N"}})
    tifftools.write_tiff(tifftools.read_tiff(io.BytesIO(first))["ifds"] + deep, file := io.BytesIO())
    content, flaws = turn(file.getvalue())
    copy = Image.open(io.BytesIO(content))
    assert (copy.tag_v2[Tag.Copyright], copy.tag_v2[Tag.ImageDescription]) == ("Ours", '{"shape": [20, 12, 3]}')
    assert (copy.getexif().get_ifd(IFD.GPSInfo), flaws) == ({1: "N"}, ["Copied without the map coordinates"])
    pages = cv2.imdecodemulti(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)[1]
    np.testing.assert_array_equal(pages[1], np.rot90(levels[:7], -1), strict=True)
    with pytest.raises(InputError, match="without losing the map coordinates"):
        turn(file.getvalue(), lossless=True)


def test_a_circle_of_pages_is_refused(turn, monkeypatch):
    monkeypatch.setattr("mmcanon.align._copy._tiff._MOST_READS", 1000)
    content = bytearray(saved(NOISE, "TIFF"))
    struct.pack_into("<I", content, 10 + 12 * content[8], 8)
    with pytest.raises(InputError, match="does not end"):
        turn(content)


@pytest.mark.parametrize("degrees", [90, 20])
def test_hdr_keeps_its_colour_tags_and_a_heic_its_depth(turn, degrees):
    levels = np.asarray(SPOT).astype(np.uint16) * 200
    heic = pillow_heif.from_bytes("RGB;16", SPOT.size, levels.tobytes())
    heic.save(file := io.BytesIO(), color_primaries=9, transfer_characteristics=18)
    copy = pillow_heif.open_heif(io.BytesIO(turn(file.getvalue(), degrees)[0]), convert_hdr_to_8bit=False)
    colours = copy.info["nclx_profile"]
    assert (copy.info["bit_depth"], colours["color_primaries"], colours["transfer_characteristics"]) == (10, 9, 18)
    assert np.asarray(copy)[copy.size[1] // 2, copy.size[0] // 2] == pytest.approx(12000, abs=200)
    avif = re.sub(rb"(?s)nclx....", b"nclx\0\x09\0\x12", saved(SPOT, "AVIF"))
    assert b"nclx\0\x09\0\x12" in turn(avif, degrees)[0]


@pytest.mark.filterwarnings("ignore:Truncated File Read", "ignore:Corrupt EXIF")
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("tag", ["no EXIF", None, 5, 6])
def test_a_lossless_jpeg_differs_only_in_its_orientation(turn, tag, degrees, mirror):
    exif = camera_exif(">", None if tag == "no EXIF" else tag).replace(
        struct.pack(">I", 60_000), struct.pack(">I", 292)
    )
    original = jpeg() if tag == "no EXIF" else jpeg(segment(0xE1, exif))
    expected = np.rot90(ImageOps.exif_transpose(opened(original)), -degrees // 90)[:, :: -1 if mirror else 1]
    content, flaws = turn(original, degrees, mirror, lossless=True)
    assert content.endswith(jpeg()[20:])
    assert (tag == "no EXIF" or exif[100:] in content, flaws) == (True, [])
    np.testing.assert_array_equal(ImageOps.exif_transpose(opened(content)), expected)
    by_opencv = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    np.testing.assert_allclose(by_opencv.astype(int), expected, atol=2)


@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
def test_a_file_with_a_rotation_has_only_that_changed(turn, tmp_path, kind):
    (exif := Image.Exif())[Tag.Orientation] = 6
    original = saved(SPOT, kind, exif=exif.tobytes())
    content, _ = turn(original, lossless=True)
    assert 1 <= sum(old != new for old, new in zip(original, content, strict=True)) <= 2
    (tmp_path / "copy").write_bytes(content)
    np.testing.assert_array_equal(read_image(tmp_path / "copy"), np.rot90(read_image(tmp_path / "photo"), -1))


def test_lossless_refuses_what_an_encoder_would_round(turn):
    with pytest.raises(InputError, match="without losing the exact values"):
        turn(saved(NOISE, "AVIF", subsampling="4:2:0"), lossless=True)


def test_an_animation_with_a_transparent_colour_keeps_it(turn):
    frames = [NOISE.quantize(count) for count in (150, 200)]
    original = saved(frames[0], "GIF", save_all=True, append_images=frames[1:], transparency=0, disposal=2)
    before, after = (
        [frame.convert("RGBA").getchannel("A") for frame in ImageSequence.Iterator(opened(content))]
        for content in (original, turn(original, lossless=True)[0])
    )
    np.testing.assert_array_equal(after, np.rot90(before, -1, (1, 2)))
