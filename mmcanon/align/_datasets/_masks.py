"""COCO's masks: the lengths of the runs of 0 and 1 down the columns, as a list or packed into text."""

import numpy as np

from mmcanon.geometry import Size

# In text, a number takes characters of five bits, lowest first. From the fourth on, it is relative to the last but one.
_FIRST_CHARACTER = 48
_BITS = 5
_MORE = 1 << _BITS
_SIGN = _MORE >> 1


def run_lengths(counts: str | list[int], size: Size) -> np.ndarray:
    runs = np.array(_unpacked(counts) if isinstance(counts, str) else counts, np.int64)
    if runs.sum() != size[0] * size[1] or runs.min() < 0:
        raise ValueError("the runs of its mask do not fill the image")
    return runs


def mask_of(runs: np.ndarray, size: Size) -> np.ndarray:
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(size, order="F")


def runs_of(mask: np.ndarray) -> np.ndarray:
    changes = np.flatnonzero(np.diff(mask.ravel(order="F"), prepend=0))
    return np.diff([0, *changes, mask.size])


def _unpacked(text: str) -> list[int]:
    runs: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - _FIRST_CHARACTER
        value, shift = value + (code % _MORE << shift), shift + _BITS
        if not code & _MORE:
            if code & _SIGN:
                value -= 1 << shift
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = shift = 0
    return runs


def packed(runs: list[int]) -> str:
    codes = []
    for place, run in enumerate(runs):
        value = run - runs[place - 2] if place > 2 else run
        while not -_SIGN <= value < _SIGN:
            value, low = divmod(value, _MORE)
            codes.append(low + _MORE)
        codes.append(value % _MORE)
    return "".join(chr(code + _FIRST_CHARACTER) for code in codes)
