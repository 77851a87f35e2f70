"""Drawn pages, all upright: articles, receipts, forms, slides and screenshots, with made-up text."""

import functools
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from mmcanon.files import read_image, write_image

_FONTS = (
    "DejaVuSans DejaVuSans-Bold DejaVuSans-Oblique DejaVuSansMono DejaVuSansMono DejaVuSansMono-Bold DejaVuSerif "
    "STIXGeneral STIXGeneral STIXGeneral STIXGeneralBol STIXGeneralItalic cmr10 cmr10 cmss10 cmss10 cmtt10 cmb10 "
    "Aileron Aileron Aileron"
)
_WORDS = (
    "the of and to in a is that for it as with on by this be are from or at an not we which have you can all your "
    "name date total number address price amount cash tax change item order account phone street city signature "
    "file edit view help search home settings open save new message page results figure table model between during "
    "und der die les des que por una con het"
)
_LETTERS = "eeeeeeetttttaaaaaoooooiiiinnnnssssrrrrhhhllldddccuummffppggwybvkxjqz"
_ALPHABETS = ("аеорнтивслкмдпуяыгзбчйхжшю", "αοιετσνηυρπκμλωδγχθφβξζψάέ")  # only DejaVu has these
_BY_FREQUENCY = "etaoinsrhldcumfpgwybvkxjqz"


class _Kind(NamedTuple):
    shape: tuple[float, float]  # the least and greatest height over width
    letters: tuple[float, float]  # how many times the size of the type goes into the shorter side
    columns: tuple[int, ...]
    blocks: str  # the methods of `_Page` that fill it
    is_paper: bool


_KINDS = (
    _Kind((1.25, 1.5), (45, 75), (1, 1, 2), "prose prose prose prose heading formula table chart items", True),
    _Kind((1.3, 3.0), (17, 36), (1,), "prices prices prices heading heading table fields barcode", True),
    _Kind((0.7, 1.5), (40, 80), (1, 1, 2), "fields fields fields table table items heading prose prices", True),
    _Kind((0.5, 0.8), (35, 80), (1, 2, 3, 4), "prose items items buttons fields table heading photo chart", False),
    _Kind((1.2, 2.2), (20, 45), (1,), "prose items buttons fields heading prices photo", False),
    _Kind((1.3, 3.0), (20, 45), (1,), "prices prices heading table", True),
    _Kind((0.55, 1.4), (18, 60), (1, 2), "heading items items formula table chart prose", False),
)


def write_pages(folder: Path, random: np.random.Generator, count: int, photos: Sequence[Path] = ()) -> None:
    """Every kind of page in turn. Screenshots show some of the upright `photos`, and paper may lie on one."""
    for number in range(count):
        page = _Page(_KINDS[number % len(_KINDS)], random, photos)
        write_image(folder / f"{number:04}.jpg", page.finished(), quality=int(random.integers(50, 95)))


@functools.lru_cache(256)
def _font(name: str, size: int) -> Any:
    if name == "Aileron":
        return ImageFont.load_default(size)
    file = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


class _Page:
    """Columns that are filled from the top. Each block draws between `left` and `right`, and moves `y` down."""

    font: ImageFont.FreeTypeFont

    def __init__(self, kind: _Kind, random: np.random.Generator, photos: Sequence[Path]) -> None:
        self.kind, self.random, self.photos = kind, random, photos
        shape, side = random.uniform(*kind.shape), random.uniform(600, 900)
        width, height = round(side * max(1, 1 / shape)), round(side * max(1, shape))
        self.size = round(side / random.uniform(*kind.letters))
        self.paper = 255 - random.uniform(0, 1) ** 3 * random.uniform(30, 70, 3)
        self.ink = random.uniform(0, 1) ** 2 * random.uniform(90, 140, 3)
        if not kind.is_paper and random.random() < 0.45:
            self.paper, self.ink = 255 - self.paper + random.uniform(0, 30), 255 - self.ink
        self.image = Image.new("RGB", (width, height), self._shade(0))
        self.pen = ImageDraw.Draw(self.image)
        self.capitals = self._pick([0.05, 0.3, 0.9] if "prices" in kind.blocks else [0, 0.1])
        self.alphabet = self._pick(_ALPHABETS) if random.random() < 0.08 else _BY_FREQUENCY
        self._fill_columns()

    def finished(self) -> Image.Image:
        """As a screen shows it, or as paper looks in a scan or a photo."""
        image, random = self.image, self.random
        if self.kind.is_paper and random.random() < 0.75:
            if random.random() < 0.35:
                image = self._lying_on_something()
            pixels = np.array(image.filter(ImageFilter.GaussianBlur(random.uniform(0, self.size / 18))), np.float32)
            light = Image.fromarray(random.uniform(1 - random.uniform(0, 0.6) ** 2, 1, (4, 3)).astype(np.float32))
            grain = random.normal(0, random.uniform(0, 9), pixels.shape[:2])
            pixels = pixels * np.array(light.resize(image.size))[..., None] + grain[..., None]
            image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            if random.random() < 0.2:  # a fax
                threshold = np.median(pixels) - 0.3 * (self.paper - self.ink).mean()
                image = image.convert("L").point(lambda value: 255 * (value > threshold))
        shrink = random.uniform(0.28, 0.7) if random.random() < 0.2 else 1
        return image.resize((round(shrink * image.width * random.uniform(0.8, 1.1)), round(shrink * image.height)))

    def prose(self) -> None:
        place = self._pick([0, 0, 0, 0, 0, 0.5, 1])
        for _ in range(self.random.integers(2, 10)):
            self._line(self._words(self.right - self.left), place)
        self._line(self._words(self.random.uniform(0.1, 0.9) * (self.right - self.left)), place)

    def heading(self) -> None:
        self.font = self.font.font_variant(size=round(self.size * self.random.uniform(1, 1.9)))
        place = self._pick([0, 0.5, 0.5, 1])
        for _ in range(self.random.integers(1, 4)):
            self._line(self._words(self.random.uniform(0.3, 0.9) * (self.right - self.left)), place)

    def items(self) -> None:
        mark = self._pick(["", "", "- ", "[ ] ", "(a) ", "1. ", "$ "])
        for _ in range(self.random.integers(3, 10)):
            indent = "   " * self.random.integers(3)
            self._line(indent + mark + self._words(self.random.uniform(0.1, 0.7) * (self.right - self.left)), 0)

    def formula(self) -> None:
        signs = [*"xyknfAPT012", " = ", " + ", "(x)", "(t, s)", "[i]", "/", ", ", " - ", "log ", ";"]
        for _ in range(self.random.integers(1, 5)):
            self._line("".join(self.random.choice(signs, self.random.integers(6, 24))), self._pick([0.1, 0.5]))

    def prices(self) -> None:
        place = self._pick([0, 0, 0.3])
        for _ in range(self.random.integers(2, 8)):
            self._write(self._number(), self.left, self.right, 1)
            self._line(self._words(self.random.uniform(0.2, 0.6) * (self.right - self.left)), place)
        self._line(self._pick("-=*. ") * 90, 0)

    def fields(self) -> None:
        edges = np.linspace(self.left, self.right, self.random.integers(2, 3 + self._room() // 18))
        is_boxed, height = self.random.random() < 0.5, self.size * self.random.uniform(1.6, 3.2)
        for _ in range(self.random.integers(2, 6)):
            for left, right in pairwise(edges):
                label = self._words(0.35 * (right - left)) + ":"
                self._write(label, left + 3, right, 0)
                if self.random.random() < 0.5:
                    self._write(self._pick([self._number(), self._words(0.3 * (right - left))]), left, right, 0.8)
                if is_boxed:
                    self.pen.rectangle((left, self.y - 2, right, self.y + height - 2), outline=self._shade(0.8))
                else:
                    base = self.y + 1.1 * self.size
                    self.pen.line((left + self.font.getlength(label), base, right - 6, base), self._shade(0.8))
            self.y += height

    def table(self) -> None:
        edges = np.linspace(self.left, self.right, self.random.integers(3, 4 + self._room() // 7))
        has_words, place = self.random.random(len(edges)) < 0.4, self._pick([0, 0.5, 1])
        rules, stripes = self._pick([None, self._shade(0.3), self._shade(1)]), self._pick([0, 0, 0.1])
        height = self.size * self.random.uniform(1.3, 2.2)
        for row in range(self.random.integers(3, 12)):
            for left, right, is_words in zip(edges, edges[1:], has_words, strict=False):
                self.pen.rectangle(
                    (left, self.y - 2, right, self.y + height - 2), self._shade(row % 2 * stripes), rules
                )
                text = self._words(0.6 * (right - left)) if is_words or row == 0 else self._number()
                self._write(text, left + 3, right - 3, place)
            self.y += height

    def buttons(self) -> None:
        left = self.left
        while (right := left + self.size * self.random.uniform(4, 10)) < self.right:
            box = (left, self.y - 0.5 * self.size, right, self.y + 1.7 * self.size)
            self.pen.rounded_rectangle(box, self.size // 2, self._pick([self._colour(), self._shade(0.15)]))
            self._write(self._words(0.6 * (right - left)), left, right, 0.5)
            left = right + self.size
        self.y += 2.5 * self.size

    def chart(self) -> None:
        height = self.size * self.random.uniform(5, 14)
        xs = np.linspace(self.left + 3 * self.size, self.right, 12)
        self.pen.rectangle((xs[0], self.y, xs[-1], self.y + height), outline=self._shade(1))
        for _ in range(3):
            ys = self.y + height * (0.5 + self.random.normal(0, 0.1, len(xs)).cumsum()).clip(0, 1)
            self.pen.line(list(zip(xs, ys, strict=True)), self._colour(), 2)
        for _ in range(4):
            self._write(str(self.random.integers(100)), self.left, xs[0] - 3, 1)
            self.y += height / 4
        self._line("      ".join(map(str, range(0, 50, 5))), 0.5)

    def barcode(self) -> None:
        bars = self.random.random((self._pick([1, 1, 25]), 25 if self.random.random() < 0.3 else 70)) < 0.5
        mask = Image.fromarray(bars).resize((8 * self.size, self.size * self._pick([3, 8])))
        self.image.paste(self._shade(1), (round((self.left + self.right - mask.width) / 2), round(self.y)), mask)
        self.y += mask.height

    def photo(self) -> None:
        if self.photos:
            photo = Image.fromarray(read_image(self._pick(self.photos)))
            photo.thumbnail((self.right - self.left, self.size * self.random.uniform(4, 16)))
            self.image.paste(photo, (round(self.left), round(self.y)))
            self.y += photo.height

    def _fill_columns(self) -> None:
        random, (width, height) = self.random, self.image.size
        margins = random.uniform(0.01, 0.14 if self.kind.is_paper else 0.05, 4) * min(width, height)
        shares = random.uniform(0.9 if self.kind.is_paper else 0.3, 1, self._pick(self.kind.columns))
        edges = margins[0] + np.cumsum([0, *shares]) / shares.sum() * (width - margins[0] - margins[1])
        airiness = self._pick([1.5, 2, 4, 8])
        fonts = [name for name in _FONTS.split() if self.alphabet == _BY_FREQUENCY or name.startswith("DejaVu")]
        for left, right in pairwise(edges):
            if not self.kind.is_paper:
                self.pen.rectangle((left - self.size / 2, 0, width, height), self._shade(random.uniform(0, 0.35) ** 2))
            self.left, self.right, self.y = left, right - self.size, margins[2]
            bottom = (height - margins[3]) * min(1, random.uniform(0.2, 1.7))
            while self.y < bottom:
                self.font = _font(self._pick(fonts), self.size)
                self.spacing, self.is_capital = random.uniform(1.1, 1.7), random.random() < self.capitals
                self.colour = self._colour() if random.random() < 0.25 and not self.kind.is_paper else self._shade(1)
                getattr(self, self._pick(self.kind.blocks.split()))()
                self.y += self.size * random.uniform(0.3, airiness)

    def _lying_on_something(self) -> Image.Image:
        """On a scanner's lid, or on a table, for which a blurred strip of a photo stands in."""
        room = (self.random.uniform(0.03, 0.9, 2) ** 2 * self.image.width * (1.5, 0.5)).astype(int)
        size = (self.image.width + room[0], self.image.height + room[1])
        ground = Image.new("RGB", size, (self._pick([255, 255, 235, 30]),) * 3)
        if self.photos and self.random.random() < 0.5:
            ground = Image.fromarray(read_image(self._pick(self.photos))[:, :12]).resize(size)
        ground.paste(self.image, tuple(self.random.integers(room + 1).tolist()))
        return ground

    def _line(self, text: str, place: float) -> None:
        self._write(text, self.left, self.right, place)
        self.y += self.spacing * self.font.size

    def _write(self, text: str, left: float, right: float, place: float) -> None:
        """`place` is 0 for flush left, and 1 for flush right."""
        text = text.translate(str.maketrans(_BY_FREQUENCY, self.alphabet))
        text = text.upper() if self.is_capital else text
        while text and (length := self.font.getlength(text)) > right - left:
            text = text[: int(len(text) * max(right - left, 0) / length)]
        if text:
            self.pen.text((left + place * (right - left - length), self.y), text, self.colour, self.font)

    def _words(self, width: float) -> str:
        words = [self._word().capitalize()]
        while len(" ".join(words)) * 0.42 * self.font.size < width:
            words.append(self._word())
        return " ".join(words)

    def _word(self) -> str:
        made_up = "".join(self._pick(_LETTERS) for _ in range(self.random.integers(3, 10)))
        word = self._pick([made_up, self._pick(_WORDS.split())])
        return self._pick([word] * 14 + [word.capitalize(), f"{word},", f"{word}.", f"({word})", self._number()])

    def _number(self) -> str:
        a, b, c = self.random.integers(1, [10 ** int(self.random.integers(1, 4)), 100, 100000])
        return self._pick([f"{a}.{b:02}", f"{a}.00", f"0.{b}", f"${a}.{b:02}", f"{a}", f"{c}", f"{b}/{a}/20{b:02}"])

    def _room(self) -> int:
        return int((self.right - self.left) / self.size)

    def _shade(self, ink: float) -> tuple[int, ...]:
        return tuple((self.paper + ink * (self.ink - self.paper)).clip(0, 255).astype(int).tolist())

    def _colour(self) -> tuple[int, ...]:
        return tuple((0.3 * self.ink + self.random.uniform(0, 175, 3)).astype(int).tolist())

    def _pick(self, choices: Sequence[Any]) -> Any:
        return choices[int(self.random.integers(len(choices)))]
