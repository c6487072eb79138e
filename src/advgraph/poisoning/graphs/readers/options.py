"""What a user can say about a file, and how the names in it are matched."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from advgraph.core.errors import InputError

#: Names under which the classes are found without being asked for, as `key` spells them.
LABELS = (
    "label",
    "class",
    "y",
    "target",
    "labels",
    "nodelabel",
    "nodelabels",
    "classlabel",
    "classes",
    "targets",
    "mltarget",
    "groundtruth",
    "gt",
    "gnd",
)
#: Likewise for the two ends of an edge.
ENDS = [
    tuple(pair.split("-"))
    for pair in (
        *("source-target", "from-to", "src-dst", "startid-endid", "sourceid-targetid"),
        *("fromid-toid", "fromnodeid-tonodeid", "id1-id2", "node1-node2", "source-destination"),
        *("src-dest", "start-end", "u-v", "row-col"),
    )
]
_NEO4J_ROLE = re.compile(r".*:(id|label|start_id|end_id)(\(.*\))?$")


@dataclass(frozen=True)
class Options:
    """The reading options of `read_graph`, which describes them."""

    edges: Path | None = None
    id: str | None = None
    label: str | None = None
    ignore: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] | None = None

    @classmethod
    def of(cls, edges: Any, id: Any, label: Any, ignore: Any, unlabelled: Any) -> Options:
        """Take single values or lists, of text or of numbers."""
        ignored = [name.strip() for each in _listed(ignore) for name in each.split(",")]
        return cls(
            None if edges is None else Path(edges),
            None if id is None else str(id),
            None if label is None else str(label),
            tuple(filter(None, ignored)),
            _listed(unlabelled) or None,
        )

    def allow_only(self, source: str, *allowed: str) -> None:
        """Refuse an option that would have no effect on this kind of `source`."""
        for name, value in vars(self).items():
            if value and name not in allowed:
                raise InputError(f"The option --{name} does not apply to {source}.")


def _listed(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return () if given is None else tuple(map(str, given if several else [given]))


def key(name: str) -> str:
    """A name without case and punctuation: `_id`, `~id`, `Id` and `user:ID(User)` are all `id`."""
    return re.sub(r"[\W_]", "", _NEO4J_ROLE.sub(r"\1", name.lower()))


def usual(names: Iterable[str], keys: Sequence[str]) -> list[str]:
    """Those of `names` that have one of the `keys`, in the order of the keys."""
    found = [name for name in names if key(name) in keys]
    return sorted(found, key=lambda name: (keys.index(key(name)), len(name)))


def usual_ends(names: Sequence[str]) -> tuple[str, str] | None:
    """The two of `names` that are known as the ends of an edge."""
    by_key = {key(name): name for name in reversed(names)}
    return next(((by_key[a], by_key[b]) for a, b in ENDS if a in by_key and b in by_key), None)


def named(names: Sequence[str], wanted: str, source: object, what: str = "column") -> str:
    """The one of `names` that a user means: as written, in another case, or by its position."""
    for spell in (str, str.lower, lambda name: name.lower().partition(":")[0], key):
        if found := [name for name in names if spell(name) == spell(wanted.strip()) != ""]:
            return found[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    shown = names if len(names) <= 12 else get_close_matches(wanted, names, 12, 0)
    raise InputError(f"{source} has no {what} {wanted!r}. It has: {', '.join(shown)}.")


def listed(names: Sequence[object] | np.ndarray, most: int = 8) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
