"""All that an attack can do to a graph: flip edges, change features, and add nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.graphs.canonical import Graph, as_graph, updated
from advgraph.poisoning.graphs.features import sparse_features
from advgraph.poisoning.graphs.flips import Flips, FlipsLike, apply_flips, as_flips
from advgraph.poisoning.graphs.labels import UNLABELLED


def _no_pairs() -> Tensor:
    return torch.empty(2, 0, dtype=torch.long)


@dataclass(frozen=True, eq=False)
class Changes:
    """The changes to one graph. Nodes are row numbers, and new nodes follow the graph's own.

    Attributes:
        flips: The flipped pairs, which may include new nodes.
        entries: The node and the column of each changed feature value, of shape (2, changes).
        values: What each of `entries` becomes, in the units of the graph's `x`.
        injected: The features of the new nodes, of shape (new nodes, features).
    """

    flips: Flips = field(default_factory=lambda: Flips.at_once(_no_pairs()))
    entries: Tensor = field(default_factory=_no_pairs)
    values: Tensor = field(default_factory=lambda: torch.empty(0))
    injected: Tensor = field(default_factory=lambda: torch.empty(0, 0))

    def old_values(self, graph: Graph) -> Tensor:
        """What each of `entries` holds in `graph`."""
        x = as_graph(graph, quiet=True).x
        keys, wanted = _keys(x.indices()), _keys(self.entries)
        at = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        return x.values()[at] * (keys[at] == wanted)

    def tensors(self) -> dict[str, Tensor]:
        """Everything as named tensors, for a cache."""
        rest = {name: value for name, value in vars(self).items() if name != "flips"}
        return {**vars(self.flips), **rest}

    @classmethod
    def from_tensors(cls, stored: Mapping[str, Tensor]) -> Changes:
        """The reverse of `tensors`."""
        flips = Flips(stored["pairs"], stored["query"])
        return cls(flips, stored["entries"], stored["values"], stored["injected"])


type ChangesLike = Changes | FlipsLike


def _keys(entries: Tensor) -> Tensor:
    return entries[0] << 32 | entries[1]


def as_changes(changes: ChangesLike, graph: Graph) -> Changes:
    """Check `Changes`, or anything that `as_flips` takes, against a graph from `as_graph`."""
    if not isinstance(changes, Changes):
        return Changes(as_flips(changes, graph))
    entries, values, injected = changes.entries, changes.values, changes.injected
    shape = torch.tensor(graph.x.shape)[:, None]
    if entries.shape != (2, len(values)) or ((entries < 0) | (entries >= shape)).any():
        raise InputError("A changed feature needs a node and a column of this graph, and a value.")
    if len(_keys(entries).unique()) < len(values):
        raise InputError("A node's feature is changed twice.")
    if len(injected) and injected.shape[1:] != graph.x.shape[1:]:
        raise InputError(f"Each new node needs the graph's {graph.x.shape[1]} features.")
    if not (values.isfinite().all() and injected.isfinite().all()):
        raise InputError("Changed features must be finite numbers.")
    as_flips(changes.flips, with_new_nodes(graph, injected))
    return changes


def with_new_nodes(graph: Graph, features: Tensor) -> Graph:
    """A graph from `as_graph`, with an unlabelled node without edges for each row of `features`.

    Whole-number ids go on from the largest. Text ids are `injected-1`, `injected-2` and so on.
    """
    if not len(features):
        return graph
    ids, new = graph.node_ids, len(features)
    if np.issubdtype(ids.dtype, np.integer):
        names = ids.max() + 1 + np.arange(new)
    else:
        taken = set(ids)
        free = (name for n in count(1) if (name := f"injected-{n}") not in taken)
        names = np.array(list(islice(free, new)), dtype=object)
    x = torch.cat([graph.x, features.to(graph.x.dtype).to_sparse()]).coalesce()
    y = torch.cat([graph.y, graph.y.new_full((new,), UNLABELLED)])
    return updated(graph, x=x, y=y, node_ids=np.concatenate([ids, names]))


def with_values(x: Tensor, entries: Tensor, values: Tensor) -> Tensor:
    """The sparse matrix `x` with `values` at `entries`."""
    kept, filled = ~torch.isin(_keys(x.indices()), _keys(entries)), values != 0
    indices = torch.cat([x.indices()[:, kept], entries[:, filled]], 1)
    return sparse_features(indices, torch.cat([x.values()[kept], values[filled]]), *x.shape)


def apply_changes(graph: Graph, changes: ChangesLike) -> Graph:
    """A copy of `graph` with the changes made. Its own nodes keep their rows, so a split fits."""
    graph = as_graph(graph, quiet=True)
    changes = as_changes(changes, graph)
    changed = apply_flips(with_new_nodes(graph, changes.injected), changes.flips)
    if len(changes.values):
        return updated(changed, x=with_values(changed.x, changes.entries, changes.values))
    return changed
