"""Progress bars that appear on a terminal and never in stored outputs."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `items`, with a bar once the work has taken a second."""
    return tqdm(items, desc=description, total=total, disable=None, delay=1, leave=False)
