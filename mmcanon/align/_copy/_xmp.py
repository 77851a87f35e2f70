"""Mending what XMP and Photoshop's resources say about orientation, size and regions."""

import re
import struct
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import numpy as np

from ._exif import EXIF_MARK, turned_exif
from ._turn import Turn, saved

_SIZES = {b"tiff:ImageLength": 0, b"tiff:ImageWidth": 1, b"exif:PixelYDimension": 0, b"exif:PixelXDimension": 1}
REGIONS = re.compile(rb"sType/Area#|:Rectangle\b|:RegionBoundary\b")
_EDITS = re.compile(rb"crs:HasCrop(=.|>)True|crs:(Mask\w*|\w+Based)Corrections|crs:RetouchAreas")
_RESOURCE = re.compile(rb"8BIM(..)(.)", re.DOTALL)  # its number, and the length of its name
_THUMBNAILS, _PATHS = (1033, 1036), range(2000, 2998)


def with_value(xmp: bytes, name: bytes, value: int, *, old: bytes = rb"\d+") -> bytes:
    """The property may be an attribute or an element. One that is missing is not added."""
    return re.sub(rb"(\b%s(?:\s*=\s*['\"]|>))%s(?=['\"<])" % (name, old), rb"\g<1>%d" % value, xmp)


def turned_metadata(info: dict[Any, Any], turn: Turn) -> dict[str, bytes]:
    """The EXIF and XMP of a decoder's `info`, as an encoder takes them."""
    metadata = {}
    if info.get("exif"):
        metadata["exif"] = EXIF_MARK + turned_exif(info["exif"], turn)
    if info.get("xmp"):
        metadata["xmp"] = turned_xmp(info["xmp"], turn)
    return metadata


def turned_xmp(xmp: bytes, turn: Turn) -> bytes:
    xmp = with_value(xmp, b"tiff:Orientation", 1)
    for name, axis in _SIZES.items():
        xmp = with_value(xmp, name, turn.warp.output_size[axis])
    if turn.swaps_sides:
        xmp = re.sub(rb"(?<=tiff:)[XY](?=Resolution)", lambda axis: b"X" if axis[0] == b"Y" else b"Y", xmp)
    if _EDITS.search(xmp):
        turn.unturned.add("Camera Raw's crop and masks")
    if not REGIONS.search(xmp):
        return xmp
    try:
        document = minidom.parseString(xmp.rstrip(b"\0"))
        for element in document.getElementsByTagName("*"):
            _move_region(element, turn)
    except (ExpatError, KeyError, ValueError):
        turn.unturned.add("regions that cannot be read")
        return xmp
    return "".join(node.toxml() for node in document.childNodes).encode()


def turned_resources(resources: bytes, turn: Turn) -> bytes:
    """Photoshop's, among which are IPTC's captions. Only the thumbnail changes."""
    at = 0
    while found := _RESOURCE.match(resources, at):
        number, start = int.from_bytes(found[1], "big"), found.end() + (found[2][0] | 1) + 4
        length = int.from_bytes(resources[start - 4 : start], "big")
        at = start + length + length % 2
        if number in _PATHS:
            turn.unturned.add("Photoshop's paths")
        if number in _THUMBNAILS and at <= len(resources):
            small = turn.thumbnail()
            jpeg, row = saved(small, "JPEG"), (3 * small.width + 3) // 4 * 4
            body = struct.pack(">6I2H", 1, *small.size, row, row * small.height, len(jpeg), 24, 1) + jpeg
            new = b"8BIM" + struct.pack(">HHI", _THUMBNAILS[1], 0, len(body)) + body + bytes(len(body) % 2)
            resources, at = resources[: found.start()] + new + resources[at:], found.start() + len(new)
    return resources


def _move_region(element: Any, turn: Turn) -> None:
    """In the notations of the Metadata Working Group, Microsoft and IPTC. One that is cut off is removed."""
    fields = _fields(element)
    old, new = (np.array(size[::-1]) for size in (turn.from_stored.input_size, turn.warp.output_size))
    if "Dimensions#w" in fields:
        if any(owner.localName == "AppliedToDimensions" for owner in (element, element.parentNode)):
            _write(fields, ["Dimensions#w", "Dimensions#h"], new)
        return
    if "Area#x" in fields:
        names = ["Area#x", "Area#y", "Area#w", "Area#h"]
    elif "rbX" in fields:
        names = ["rbX", "rbY", "rbW", "rbH"]
    elif "Region#Rectangle" in fields:
        names = ["Region#Rectangle"]
    else:
        return
    values = [float(value) for name in names if name in fields for value in fields[name].nodeValue.split(",")]
    if _is_in_pixels(element):
        old = new = np.ones(2)
    place, extent = np.reshape([*values, 0, 0][:4], (2, 2)) * old
    anchor = 0.5 if "Area#x" in fields else 0  # the centre, or the top left corner
    box = turn.box(np.array([place - anchor * extent, place + (1 - anchor) * extent]))
    if box is None:
        while element.localName != "li" and element.parentNode.parentNode:
            element = element.parentNode
        if element.localName == "li":
            element.parentNode.removeChild(element)
        return
    extent = box[1] - box[0]
    _write(fields, names, np.ravel([box[0] + anchor * extent, extent] / new))
    if "rbRx" in fields:  # a radius, as a share of the width
        zoom = np.hypot(*np.asarray(turn.warp.matrix)[0, :2])
        _write(fields, ["rbRx"], np.array([float(fields["rbRx"].nodeValue) * zoom * old[0] / new[0]]))


def _fields(element: Any) -> dict[str, Any]:
    """The nodes that hold a structure's simple values, by the end of their namespace and their name."""
    nodes = [(attribute, attribute) for attribute in element.attributes.values()]
    nodes += [(child, child.firstChild) for child in element.childNodes if child.localName and child.firstChild]
    return {(node.namespaceURI or "").rpartition("/")[2] + node.localName: value for node, value in nodes}


def _is_in_pixels(element: Any) -> bool:
    """A polygon states the unit for its corners."""
    while element.parentNode:
        fields = _fields(element)
        if unit := fields.get("Area#unit") or fields.get("rbUnit"):
            return bool(unit.nodeValue == "pixel")
        element = element.parentNode
    return False


def _write(fields: dict[str, Any], names: list[str], values: np.ndarray) -> None:
    for name, share in zip(names, np.split(values, len(names)), strict=True):
        if name in fields:
            fields[name].nodeValue = ", ".join(f"{value:.6g}" for value in share.round(6))
