"""Two versions of one graph: before and after an attack, or earlier and later."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from advgraph.core.errors import InputError
from advgraph.poisoning.graphs.canonical import Graph, as_graph, edge_pairs, updated
from advgraph.poisoning.graphs.changes import Changes
from advgraph.poisoning.graphs.features import Columns, as_matrix, as_sparse
from advgraph.poisoning.graphs.flips import Flips
from advgraph.poisoning.graphs.labels import UNLABELLED
from advgraph.poisoning.graphs.nodes import NodeIndex
from advgraph.poisoning.graphs.readers.options import listed

# Differences below this many standard deviations come from rounding, not from an attacker.
_ROUNDING = 1e-4


def aligned(other: Graph, graph: Graph) -> Graph:
    """`other`, with its own nodes and edges, in the columns, scale and class numbers of `graph`.

    A category that `graph` lacks is dropped, and a node of a class that it lacks is unlabelled.
    """
    other, graph = as_graph(other), as_graph(graph, quiet=True)
    numbers = {name: number for number, name in graph.class_names.items()}
    lookup = {k: numbers.get(name, UNLABELLED) for k, name in other.class_names.items()}
    y = torch.tensor(pd.Series(other.y.numpy()).map(lookup).fillna(UNLABELLED).to_numpy(np.int64))
    other = updated(other, y=y, class_names=graph.class_names)
    theirs, ours = other.columns, graph.columns
    if theirs is ours or (ours.identity and theirs.identity):
        return other
    at = _positions(theirs, ours)
    found = np.flatnonzero(at >= 0)
    factors = theirs.scale[at[found]] / ours.scale[found]
    moved = sp.csr_array((factors, (at[found], found)), (len(theirs.names), len(at)))
    offset = (np.where(at >= 0, theirs.shift[at], 0) - ours.shift) / ours.scale
    x = as_matrix(other.x) @ moved + sp.csr_array(np.ones((len(y), 1))) @ sp.csr_array(offset[None])
    return updated(other, x=as_sparse(x), columns=ours)


def _positions(theirs: Columns, ours: Columns) -> np.ndarray:
    """Where each of our columns stands among theirs; −1 for a category that they do not have."""
    if (
        object not in (theirs.names.dtype, ours.names.dtype)
        or theirs.names.dtype != ours.names.dtype
    ):
        if theirs.identity == ours.identity and len(theirs.names) == len(ours.names):
            return np.arange(len(ours.names))
        counts = [0 if each.identity else len(each.names) for each in (theirs, ours)]
        raise InputError("The two graphs have {:,} and {:,} features.".format(*counts))
    at = pd.Index(theirs.names).get_indexer(ours.names)
    prefixes = tuple(f"{name}=" for name in ours.categories)
    if missing := [name for name in ours.names[at < 0] if not name.startswith(prefixes)]:
        raise InputError(f"Only one of the two graphs has the column {listed(missing)}.")
    return at


def changes_between(graph: Graph, attacked: Graph) -> Changes:
    """The flips, changed features and new nodes that turn `graph` into `attacked`.

    Nodes are matched by their ids. Labels are not compared, and if `attacked` has no features, it
    keeps those of `graph`.
    """
    graph, attacked = as_graph(graph, quiet=True), as_graph(attacked)
    rows = NodeIndex(graph.node_ids).rows(pd.Series(attacked.node_ids))
    new = rows < 0
    if len(lost := np.setdiff1d(np.arange(graph.num_nodes), rows)):
        raise InputError(f"The attacked graph lacks the node {listed(graph.node_ids[lost])}.")
    rows[new] = graph.num_nodes + np.arange(new.sum())
    toggles = torch.cat([edge_pairs(graph), torch.from_numpy(rows)[edge_pairs(attacked)]], 1)
    flips = Flips.at_once(toggles).net()
    if attacked.columns.identity:
        return Changes(flips, injected=torch.zeros(int(new.sum()), graph.x.shape[1]))
    x = as_matrix(aligned(attacked, graph).x)[rows.argsort()]
    own, injected = x[: graph.num_nodes], torch.tensor(sp.csr_array(x[graph.num_nodes :]).toarray())
    entries = (abs(own - as_matrix(graph.x)) > _ROUNDING).nonzero()
    values = torch.tensor(own[entries] if len(entries[0]) else [])
    return Changes(flips, torch.tensor(np.stack(entries)).long(), values, injected)
