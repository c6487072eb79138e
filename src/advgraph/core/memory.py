"""Watching how much memory a piece of work takes."""

import threading
from collections.abc import Callable
from contextlib import suppress

import psutil


def resident_megabytes(children: bool = False) -> float:
    """The resident memory of this process, and optionally of all that it started."""
    total, this = 0, psutil.Process()
    for process in [this, *(this.children(recursive=True) if children else [])]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def with_peak_memory[T](work: Callable[[], T], children: bool = False) -> tuple[T, float]:
    """The result of `work`, and the most `resident_megabytes` that sampling saw meanwhile."""
    samples, done = [resident_megabytes(children)], threading.Event()

    def watch() -> None:
        while not done.wait(0.25 if children else 0.02):
            samples.append(resident_megabytes(children))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        result = work()
    finally:
        done.set()
        watcher.join()
    return result, max(*samples, resident_megabytes(children))
