"""Progress bars that appear where someone is watching, and never in stored outputs."""

import io
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tqdm import tqdm


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `items` with a bar, which goes away when the work ends.

    The bar shows on a terminal and in a notebook that a person is running. It does not show in a
    pipe, or in a notebook that a program such as papermill is running.
    """
    options: dict[str, Any] = {"desc": description, "total": total, "delay": 1, "leave": False}
    if request := _watched_request():
        return _CellBar(request, items, **options)
    return tqdm(items, disable=None, **options)


def _watched_request() -> str | None:
    """The id of the running notebook cell, if its client has a person who could answer `input`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = shell.kernel.get_parent() if shell and hasattr(shell, "kernel") else {}
    return request["header"]["msg_id"] if request.get("content", {}).get("allow_stdin") else None


class _CellBar(tqdm):
    """A bar that redraws one line of a cell's output, and leaves it empty."""

    def __init__(self, request: str, items: Iterable[Any], **options: Any) -> None:
        self._request = request
        super().__init__(items, file=io.StringIO(), ascii=False, ncols=80, **options)
        if not self.pos:  # the outermost bar shows at once, for its first step may be long
            self.delay = 0
            self.refresh()

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        text = str(self) if msg is None else msg
        _line(self._request, self.pos).update({"text/plain": text}, raw=True)
        return True


@lru_cache(maxsize=16)
def _line(request: str, depth: int) -> Any:
    """The line of output that all of a cell's bars at one depth share."""
    from IPython.display import display

    return display({"text/plain": ""}, raw=True, display_id=True)
