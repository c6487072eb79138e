"""Timing one piece of work beside its peer."""

import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil
import torch


@dataclass(frozen=True)
class Row:
    """One comparison. Times are seconds for the same unit of work, named by `feature`."""

    feature: str
    interface: str  # function, notebook, command or sweep
    input: str
    seconds: float
    peer: str
    peer_seconds: float
    megabytes: float = float("nan")
    peer_megabytes: float = float("nan")


def _resident() -> int:
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        try:
            total += process.memory_info().rss
        except psutil.Error:
            continue
    return total


def clock(work: Callable[[], object], repeats: int = 3) -> tuple[float, float]:
    """Median seconds, and the peak rise of resident memory in MB, child processes included."""
    start = peak = _resident()
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.25):
            peak = max(peak, _resident())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    done.set()
    watcher.join()
    return statistics.median(times), (max(peak, _resident()) - start) / 1e6


def compare(
    feature: str,
    interface: str,
    input: str,
    ours: Callable[[], object],
    peer: str,
    theirs: Callable[[], object],
    repeats: int = 3,
    peer_repeats: int | None = None,
    per: float = 1,
    peer_per: float | None = None,
) -> Row:
    """Time `ours`, then `theirs`. `per` is how many units of work one call does."""
    seconds, megabytes = clock(ours, repeats)
    peer_seconds, peer_megabytes = clock(theirs, peer_repeats or repeats)
    peer_seconds /= peer_per or per
    return Row(
        feature, interface, input, seconds / per, peer, peer_seconds, megabytes, peer_megabytes
    )
