"""Citation-like graphs of any size, for when no data set is at hand."""

import numpy as np
import torch
from torch_geometric.data import Data

from advgraph.core.errors import InputError, at_least
from advgraph.poisoning.graphs.canonical import as_graph, check_size, sparse_features


def demo_graph(
    nodes: int = 1800,
    edges: int | None = None,
    classes: int = 5,
    features: int = 400,
    words: int = 16,
    homophily: float = 0.8,
    topical: float = 0.2,
    seed: int = 0,
) -> Data:
    """A degree-corrected block model with bag-of-words features.

    Args:
        nodes: The number of nodes, spread evenly over the classes.
        edges: The number of edges; by default two for each node.
        classes: The number of classes.
        features: The size of the vocabulary.
        words: Words drawn for each node.
        homophily: The chance that an edge stays within a class.
        topical: The chance that a word comes from the part of the vocabulary for the node's class.
        seed: Fixes the graph.
    """
    edges = 2 * nodes if edges is None else edges
    at_least(1, nodes=nodes, edges=edges, classes=classes, features=features, words=words)
    check_size(nodes, edges, features)
    if not 2 <= classes <= min(nodes, features) or edges > nodes * (nodes - 1) // 4:
        raise InputError(
            "A generated graph needs two classes or more, a node and a feature for each class, "
            "and at most half of all pairs as edges."
        )
    random = np.random.default_rng(seed)
    labels = np.arange(nodes) * classes // nodes
    # Node i owns a stretch of [0, total) as long as its popularity; a class is contiguous.
    ends = np.minimum(1 + random.pareto(2.0, nodes), nodes**0.5).cumsum()
    limits = np.append(0, ends[np.bincount(labels).cumsum() - 1])
    keys = np.empty(0, dtype=np.int64)
    while len(keys) < edges:
        i = ends.searchsorted(random.uniform(0, ends[-1], edges))
        shift = random.integers(1, classes, edges) * (random.random(edges) > homophily)
        other = (labels[i] + shift) % classes
        j = ends.searchsorted(random.uniform(limits[other], limits[other + 1]))
        drawn = np.concatenate([keys, (np.minimum(i, j) * nodes + np.maximum(i, j))[i != j]])
        keys = drawn[np.sort(np.unique(drawn, return_index=True)[1])[:edges]]
        homophily *= 0.98  # so that the loop ends even when the classes are full
    share = features // classes
    on_topic = labels[:, None] * share + random.integers(share, size=(nodes, words))
    anywhere = random.integers(features, size=(nodes, words))
    word = np.where(random.random((nodes, words)) < topical, on_topic, anywhere)
    name = random.permutation(nodes)
    cells = torch.tensor(np.unique(name[:, None] * features + word))
    entries = torch.stack([cells // features, cells % features])
    data = Data(
        x=sparse_features(entries, torch.ones(len(cells)), nodes, features),
        edge_index=torch.tensor(name[np.stack([keys // nodes, keys % nodes])]),
        y=torch.tensor(labels[name.argsort()]),
    )
    return as_graph(data, quiet=True)
