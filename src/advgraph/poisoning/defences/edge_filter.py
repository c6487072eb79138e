"""An edge filter learned from attacks on a similar clean graph (the paper's section 6)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.attacks.dispatch import attack
from advgraph.poisoning.defences.audit import audit
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.closed_form import RidgeModel
from advgraph.poisoning.engine.prepared import Prepared
from advgraph.poisoning.graphs.canonical import Graph, as_graph, degrees, edge_pairs
from advgraph.poisoning.graphs.flips import Flips, FlipsLike, apply_flips
from advgraph.poisoning.graphs.generate import demo_graph
from advgraph.poisoning.graphs.splits import Split, split_nodes
from advgraph.poisoning.victims.features import as_features, cosines
from advgraph.poisoning.victims.training import Judge, pruned

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingClassifier


def edge_evidence(graph: Graph, split: Split) -> Callable[[Tensor], np.ndarray]:
    """What the filter sees of any pairs in `graph`, in units that carry between graphs.

    Columns: how many ends are training nodes; the percentile of the ends' cosine among the edges;
    their common neighbours; the chance that they share a class; and each end's degree against the
    usual.
    """
    known = Prepared.of(graph, split.train, torch.device("cpu"))
    trains, degree, x = (
        known.graph.y >= 0,
        degrees(graph).float(),
        as_features(graph.x, known.device),
    )
    # The end that an attacker would have chosen goes first: a training node, else the busier one.
    suspicion = degree + trains * graph.num_nodes
    busy = (degree + 1).log() - (degree[~trains] + 1).log().mean()
    beliefs, usual = _beliefs_without_training_edges(known), cosines(x, edge_pairs(graph)).sort()[0]

    def evidence(pairs: Tensor) -> np.ndarray:
        pairs = torch.where(suspicion[pairs[0]] >= suspicion[pairs[1]], pairs, pairs.flip(0))
        cosine = cosines(x, pairs)
        ranks = [torch.searchsorted(usual, cosine, side=side) for side in ("left", "right")]
        columns = [
            trains[pairs].sum(0),
            (ranks[0] + ranks[1] + 1) / (2 * len(usual)),
            known.adjacency.looped.row_dots(pairs) - 2 * known.adjacency.has(pairs),
            (beliefs[pairs[0]] * beliefs[pairs[1]]).sum(1),
            *busy[pairs],
        ]
        return np.column_stack(columns)

    return evidence


def _beliefs_without_training_edges(known: Prepared) -> Tensor:
    """Class probabilities from a model that no edge of a training node can have misled."""
    edges, data = known.graph.edge_index, known.data
    cut = Adjacency.from_edges(edges[:, (known.graph.y[edges] < 0).all(0)], len(data.x))
    logits = RidgeModel(cut, data).logits.T
    logits = logits - logits.mean(0)
    beliefs = (2 * logits / logits.std().clamp_min(1e-12)).softmax(1)
    return beliefs.index_copy_(0, data.nodes, data.targets.T)


@dataclass(frozen=True, eq=False)
class EdgeFilter:
    """A classifier of edges as genuine or planted. Call it on a graph and its split to prune.

    It learns from attacked graphs, so it is applied only to a graph that the audit flags.
    """

    classifier: HistGradientBoostingClassifier
    threshold: float = 0.3

    @classmethod
    def learn(cls, examples: Iterable[tuple[Graph, Split, FlipsLike]]) -> EdgeFilter:
        """Learn from clean graphs, each with a split and the flips of an attack on that split."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        evidence, planted = [], []
        for graph, split, flips in examples:
            clean = as_graph(graph)
            seen = apply_flips(clean, flips)
            evidence.append(edge_evidence(seen, split)(edge_pairs(seen)))
            planted.append(Flips.at_once(edge_pairs(seen)).added(clean).numpy())
        if not any(added.any() for added in planted):
            raise InputError("The edge filter needs examples of attacks that added edges.")
        classifier = HistGradientBoostingClassifier(
            max_iter=60,
            max_depth=5,
            min_samples_leaf=50,
            l2_regularization=5.0,
            monotonic_cst=[1, -1, -1, -1, 0, 0],
            early_stopping=False,
            random_state=0,
        )
        return cls(classifier.fit(np.concatenate(evidence), np.concatenate(planted)))

    def judge(self, graph: Graph, split: Split) -> Judge:
        """Keep an edge that is planted with a probability of `threshold` or less."""
        if not (graph.num_edges and audit(graph, split).flagged):
            return lambda pairs: torch.ones(pairs.shape[1], dtype=torch.bool)
        evidence, chances = edge_evidence(graph, split), self.classifier.predict_proba
        return lambda pairs: torch.tensor(chances(evidence(pairs))[:, 1] <= self.threshold)

    def __call__(self, graph: Graph, split: Split) -> Graph:
        """`graph` with only the edges that `judge` keeps."""
        graph = as_graph(graph)
        split.check(graph)
        return pruned(graph, self.judge(graph, split))


@cache
def default_filter() -> EdgeFilter:
    """The filter behind `defence="filter"`, taught by SAM and ridge attacks on generated graphs."""
    examples: list[tuple[Graph, Split, FlipsLike]] = []
    for seed, (method, edges) in enumerate(product(("ridge", "sam"), (3_600, 7_200))):
        graph = demo_graph(1_800, edges, seed=100 + seed)
        split = split_nodes(graph, seed=seed)
        examples.append((graph, split, attack(graph, split, method, 0.1, 10, seed, "cpu").flips))
    return EdgeFilter.learn(examples)
