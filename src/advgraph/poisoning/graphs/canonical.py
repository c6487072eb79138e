"""The one form of graph that everything here works on."""

import logging

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import subgraph, to_scipy_sparse_matrix

from advgraph.core.errors import InputError

MAX_NODES = 5_000_000
MAX_EDGES = 50_000_000
MAX_FEATURES = 5_000_000
UNLABELLED = -1

log = logging.getLogger("advgraph")


def check_size(nodes: int, edges: int = 0, features: int = 0) -> None:
    """Refuse a graph that is empty or over the size limits."""
    if nodes < 2:
        raise InputError("A graph needs at least two nodes.")
    sizes = ("nodes", nodes, MAX_NODES), ("edges", edges, MAX_EDGES)
    for name, count, limit in (*sizes, ("features", features, MAX_FEATURES)):
        if count > limit:
            raise InputError(f"The graph has {count:,} {name}, and the limit is {limit:,}.")


def as_graph(data: Data, quiet: bool = False) -> Data:
    """Check any PyG `Data`, and return it as one undirected simple graph on the CPU.

    The result has `x` (sparse float32; the identity if there were no features), `edge_index`
    (sorted, both directions), `y` (−1 for an unlabelled node) and `node_ids` (the names used in
    files; row numbers unless `data` has its own). Unless `quiet`, one logged line says what had
    to be merged or dropped.
    """
    if not isinstance(data, Data) or data.edge_index is None:
        raise InputError("A graph must be a torch_geometric Data with an edge_index.")
    if data.y is None:
        raise InputError("The graph has no labels: set y, with -1 for unlabelled nodes.")
    y = torch.as_tensor(data.y).cpu()
    nodes = len(y)
    check_size(nodes, data.edge_index.numel() // 4)
    if y.numel() != nodes or (y.is_floating_point() and (y.nan_to_num() % 1 != 0).any()):
        raise InputError("y must hold one whole-number class for each node.")
    y = y.flatten().nan_to_num(UNLABELLED).long().clamp_min(UNLABELLED)
    edge_index, changes = _simple_edges(data.edge_index.cpu(), nodes)
    if data.edge_weight is not None and (data.edge_weight != 1).any():
        changes.append("ignored the edge weights")
    if changes and not quiet:
        log.warning("Made the graph undirected and simple: %s.", ", ".join(changes))
    ids = np.asarray(data.node_ids) if "node_ids" in data else np.arange(nodes)
    x = _features(data.x, nodes)
    return Data(x=x, edge_index=edge_index, y=y, node_ids=ids, num_nodes=nodes)


def _simple_edges(edge_index: Tensor, nodes: int) -> tuple[Tensor, list[str]]:
    if edge_index.ndim != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise InputError("edge_index must be an integer tensor of shape (2, edges).")
    outside = ((edge_index < 0) | (edge_index >= nodes)).any(0).nonzero()
    if len(outside):
        at = int(outside[0])
        raise InputError(
            f"Edge {at}, {tuple(edge_index[:, at].tolist())}, has an end that is not among the "
            f"{nodes} nodes."
        )
    i, j = edge_index.long()[:, edge_index[0] != edge_index[1]]
    listed = _distinct(i * nodes + j)
    keys = _distinct(torch.cat([listed, j * nodes + i]))
    one_way = len(keys) - len(listed)
    counts = {
        "one-way edges mirrored": one_way,
        "duplicate edges merged": len(i) - len(listed),
        "self-loops dropped": edge_index.shape[1] - len(i),
    }
    changes = [f"{count:,} {what}" for what, count in counts.items() if count]
    return torch.stack([keys // nodes, keys % nodes]), changes


def _distinct(keys: Tensor) -> Tensor:
    return torch.from_numpy(np.sort(keys.numpy())).unique_consecutive()  # faster than torch's sort


def _features(x: Tensor | None, nodes: int) -> Tensor:
    if x is None or x.numel() == 0:
        return sparse_features(torch.arange(nodes).expand(2, -1), torch.ones(nodes), nodes, nodes)
    x = torch.as_tensor(x).detach().cpu()
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or len(x) != nodes:
        raise InputError(f"x has shape {tuple(x.shape)}, but y has {nodes} nodes.")
    check_size(nodes, features=x.shape[1])
    x = x.float().to_sparse_coo().coalesce()
    bad = x.indices()[:, ~x.values().isfinite()]
    if bad.numel():
        raise InputError(f"Feature {bad[1, 0]} in row {bad[0, 0]} is not a finite number.")
    return x if x.values().any() else _features(None, nodes)


def sparse_features(indices: Tensor, values: Tensor, nodes: int, features: int) -> Tensor:
    """A sparse feature matrix from its entries."""
    shape = (nodes, features)
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True).coalesce()


def edge_pairs(graph: Data) -> Tensor:
    """Each edge once, smaller node first: shape (2, edges)."""
    return graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]


def degrees(graph: Data) -> Tensor:
    """The number of neighbours of each node."""
    return graph.edge_index[0].bincount(minlength=graph.num_nodes)


def largest_component(graph: Data) -> Data:
    """The largest connected component, with nodes in their old order and their old ids."""
    graph = as_graph(graph)
    matrix = to_scipy_sparse_matrix(graph.edge_index, num_nodes=graph.num_nodes)
    component = connected_components(matrix, directed=False)[1]
    kept = np.flatnonzero(component == np.bincount(component).argmax())
    index = torch.from_numpy(kept)
    edges = subgraph(index, graph.edge_index, relabel_nodes=True, num_nodes=graph.num_nodes)[0]
    x, y = graph.x.index_select(0, index), graph.y[index]
    return as_graph(Data(x=x, edge_index=edges, y=y, node_ids=graph.node_ids[kept]))
