"""Remembering recent results in memory, by the content of the arguments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any

from advgraph.core.digests import digest


@dataclass(frozen=True)
class _Call:
    key: str
    arguments: tuple[Any, ...] = field(compare=False)


def remembered[T](function: Callable[..., T]) -> Callable[..., T]:
    """Keep the last few results of a function of tensors and plain values. Do not change them."""

    @lru_cache(maxsize=4)
    def call(given: _Call) -> T:
        return function(*given.arguments)

    return wraps(function)(lambda *arguments: call(_Call(digest(arguments), arguments)))
