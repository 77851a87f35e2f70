"""Timing that stays fair on a busy machine: contenders take turns, and each is judged by its median turn."""

import statistics
import time
from collections.abc import Callable

_TURN_SECONDS = 0.04


def _seconds_a_call(contender: Callable[[], object], clock: Callable[[], float]) -> float:
    calls, start = 0, clock()
    while (elapsed := clock() - start) < _TURN_SECONDS:
        contender()
        calls += 1
    return elapsed / calls


def print_ratios(
    title: str,
    contenders: dict[str, Callable[[], object]],
    turns: int = 15,
    clock: Callable[[], float] = time.perf_counter,
    ratio: str = "{:8.2f}x",
) -> None:
    """Print each contender's time, and that time over the first one's."""
    for contender in contenders.values():
        contender()  # warm up
    rounds = [[_seconds_a_call(contender, clock) for contender in contenders.values()] for _ in range(turns)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"\n{title}")
    for name, seconds in zip(contenders, medians, strict=True):
        print(f"  {name:<44}{seconds * 1e3:9.2f} ms{ratio.format(seconds / medians[0])}")
