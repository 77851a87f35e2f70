"""Timing that stays fair on a busy machine: contenders take turns, and each is judged by its median turn."""

import statistics
import time
from collections.abc import Callable

_TURNS = 15
_TURN_SECONDS = 0.04


def _seconds_a_call(contender: Callable[[], object]) -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _TURN_SECONDS:
        contender()
        calls += 1
    return elapsed / calls


def print_ratios(title: str, contenders: dict[str, Callable[[], object]]) -> None:
    """Print each contender's time, and that time over the first one's."""
    for contender in contenders.values():
        contender()  # warm up
    turns = [[_seconds_a_call(contender) for contender in contenders.values()] for _ in range(_TURNS)]
    medians = [statistics.median(times) for times in zip(*turns, strict=True)]
    print(f"\n{title}")
    for name, seconds in zip(contenders, medians, strict=True):
        print(f"  {name:<44}{seconds * 1e3:9.2f} ms{seconds / medians[0]:8.2f}x")
