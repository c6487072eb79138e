"""The audit of what changed since an earlier graph, against what ordinary growth would do.

Ordinary growth adds edges like those that the graph has already. So the changed edges are set
beside the same number of the graph's edges, drawn at random.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from scipy.special import softmax

from advgraph.core.errors import InputError
from advgraph.core.progress import progress
from advgraph.poisoning.defences.audit.alone import CLEAR, UNEVEN
from advgraph.poisoning.defences.audit.contrasts import (
    Contrast,
    Findings,
    contrast,
    pooled,
    tabulate,
)
from advgraph.poisoning.defences.audit.evidence import Evidence, adjacency_of, percentiles, row_dots
from advgraph.poisoning.graphs.canonical import Graph, edge_pairs

#: How far honest growth may stray in the model's loss.
HARM = 0.005
#: The number of times that the changes are dealt to random edges.
DRAWS = 16

HARMFUL = "the changed edges harm a model far more than as many ordinary edges would"
AIMED = "the changed edges crowd round the training nodes"
AIMED_NEARBY = "the changed edges crowd round the training nodes' neighbours"
ODD = "the new edges join strangers, unlike the graph's other edges"


@dataclass(frozen=True, eq=False)
class History:
    """The edges of two states of one graph.

    Attributes:
        seen: The evidence of the graph that has the edges of both.
        added: Whether each of its edges is only in the later state.
        removed: Whether it is only in the earlier one.
    """

    seen: Evidence
    added: np.ndarray
    removed: np.ndarray

    @classmethod
    def of(cls, seen: Evidence, graph: Graph, before: Graph) -> History:
        """Match the nodes of `before` by their ids. One that has since gone is left out."""
        earlier = rows_in(graph, before)[edge_pairs(before).numpy()]
        earlier = np.sort(earlier[:, (earlier >= 0).all(0)], 0)
        nodes = graph.num_nodes
        now, then = (pairs[0] * nodes + pairs[1] for pairs in (seen.pairs, earlier))
        keys = np.union1d(now, then)
        both = replace(seen, pairs=np.stack(np.divmod(keys, nodes)))
        return cls(both, ~np.isin(keys, then), ~np.isin(keys, now))

    @cached_property
    def newcomers(self) -> np.ndarray:
        """Whether each end of each edge had no edge before. Its edges are bound to be new."""
        pairs = self.seen.pairs
        return ~np.isin(pairs, pairs[:, ~self.added])

    @cached_property
    def at_training(self) -> np.ndarray:
        """Whether each edge touches a training node."""
        return self.seen.train[self.seen.pairs].any(0)

    @cached_property
    def nearby(self) -> np.ndarray:
        """Whether each edge touches a neighbour of a training node, and no training node."""
        near = self.seen.adjacency @ self.seen.train > 0
        return near[self.seen.pairs].any(0) & ~self.at_training


def rows_in(graph: Graph, before: Graph) -> np.ndarray:
    """The row in `graph` of each node of `before`, or −1."""
    rows = pd.Index(graph.node_ids.astype(str)).get_indexer(before.node_ids.astype(str))
    if 2 * (rows >= 0).sum() < min(len(rows), graph.num_nodes):
        raise InputError(
            f"Only {(rows >= 0).sum():,} of the earlier graph's {len(rows):,} node ids are in the "
            "graph. Both must name their nodes in the same way."
        )
    return rows


def validation_loss(seen: Evidence, pairs: np.ndarray) -> float:
    """The probability of a wrong class that a ridge classifier on S S X gives a validation node.

    The classifier is trained on the graph with the edges `pairs`. All classes count equally.
    """
    looped = adjacency_of(pairs, len(seen.train)) + sp.eye_array(len(seen.train), dtype=np.float32)
    scale = sp.diags_array(looped.sum(1) ** -0.5)
    S = (scale @ looped @ scale).tocsr()
    rows = S[seen.known] @ (S @ seen.features)
    labels, train = seen.labels[seen.known], seen.train[seen.known]
    x, y = rows[train], labels[train]
    weighted = x.T / (y @ y.sum(0))
    gram = weighted @ x
    penalty = (np.trace(gram) / min(x.shape) + 1e-9) * np.eye(len(gram))
    logits = rows[~train] @ np.linalg.solve(gram + penalty, weighted @ (y - 1 / y.shape[1]))
    truth = labels[~train]
    right = (softmax(2 * logits / (logits.std() + 1e-12), 1) * truth).sum(1)
    return 1 - float(np.average(right, weights=1 / (truth @ truth.sum(0))))


def _harm(history: History) -> Contrast:
    """The rise in the loss, against the rise when the same changes fall on random edges."""
    seen, random = history.seen, np.random.default_rng(0)
    if not (seen.known & ~seen.train).any():
        return Contrast(np.nan, 0.0, np.inf, np.zeros(0))
    # Where nothing was removed, every draw has the same later graph.
    whole = validation_loss(seen, seen.pairs)

    def rise(order: np.ndarray) -> float:
        later, earlier = (
            validation_loss(seen, seen.pairs[:, ~absent[order]]) if absent.any() else whole
            for absent in (history.removed, history.added)
        )
        return later - earlier

    edges = len(history.added)
    drawn = [rise(random.permutation(edges)) for _ in progress(range(DRAWS), "Ordinary growth")]
    observed = rise(np.arange(edges))
    # Growth that merely fails to help is no attack.
    expected = max(fmean(drawn), 0.0)
    return Contrast(observed, observed - expected, stdev(drawn), np.zeros(0))


def _leeway(share: Contrast) -> float:
    """How far honest growth may stray from the share of edges that lie at some nodes."""
    expected = np.nan_to_num(share.observed - share.shift)
    return 0.03 + 0.4 * expected * (1 - expected)


def unjudged(graph: Graph, before: Graph) -> str:
    """What has changed besides edges in a graph that has not grown, in words; else nothing."""
    rows = rows_in(graph, before)
    if len(rows) != graph.num_nodes or (rows < 0).any() or graph.x.shape != before.x.shape:
        return ""
    now, then = graph.x.index_select(0, torch.from_numpy(rows)), before.x
    if (now - then).coalesce().values().abs().gt(1e-3).any():
        return "the nodes' features have changed, and the audit judges only edges"
    names = [pd.Series(g.y.numpy()).map(g.class_names).to_numpy() for g in (graph, before)]
    if relabelled := int(((names[0][rows] != names[1]) & (before.y >= 0).numpy()).sum()):
        return f"{relabelled:,} labels have changed, and the audit judges only edges"
    return ""


def compare(history: History) -> Findings:
    """Look for the signs of an attack among the changed edges."""
    seen, columns = history.seen, ("changed", "others")
    changed, settled = history.added | history.removed, ~history.newcomers.any(0)
    if not changed.any():
        return Findings(tabulate({}, {}, columns), {}, "", "no edge has changed")
    if (kept := (~changed).sum()) < max(30, changed.sum() / 10):
        doubt = f"only {kept:,} edges are in both graphs, too few to show what is ordinary"
        return Findings(tabulate({}, {}, columns), {}, doubt, "")

    def against_kept(values: np.ndarray, group: np.ndarray, among: np.ndarray) -> Contrast:
        weights = (among & (group | ~changed)).astype(float)
        return contrast(values.astype(float), group, np.ones((len(group), 1)), weights)

    # Labels agree more sharply than guesses, so an edge is ranked among those with as many labels.
    agreement = pd.Series(row_dots(seen.classes, seen.classes, seen.pairs))
    agreement = agreement.groupby(seen.known[seen.pairs].sum(0)).transform(percentiles)
    every = np.ones_like(changed)
    measures = {
        "class agreement": (agreement.to_numpy(), every),
        "feature agreement": (percentiles(seen.similarity), every),
        "shared neighbours": (percentiles(seen.overlap), settled),
        "quieter end's degree": (percentiles(seen.degree[seen.pairs].min(0)), settled),
    }
    edges = {
        name: against_kept(values, history.added, among)
        for name, (values, among) in measures.items()
    }
    harm = _harm(history)
    newly_labelled = (history.newcomers & seen.train[seen.pairs]).any(0)
    aimed = against_kept(history.at_training, changed, ~newly_labelled)
    nearby = against_kept(history.nearby, changed, settled & ~history.at_training)
    signs = {
        HARMFUL: harm.z(HARM),
        AIMED: aimed.z(_leeway(aimed)),
        AIMED_NEARBY: nearby.z(_leeway(nearby)),
        ODD: -pooled(edges, UNEVEN),
    }
    higher = {"rise in loss": harm, "at a training node": aimed, "at its neighbour": nearby}
    scores = dict(zip(higher, signs.values(), strict=False))
    scores |= {name: -each.z(UNEVEN) for name, each in edges.items()}
    doubt = ""
    if changed.sum() < 10:
        doubt = f"{changed.sum()} changed edges are too few to tell from ordinary growth"
    elif max(harm.z(HARM / 2), aimed.z(_leeway(aimed) / 3), -pooled(edges, UNEVEN / 3)) > CLEAR:
        doubt = "the changed edges are not like the others, but a graph that drifts does as much"
    clearance = (
        f"the {history.added.sum():,} added and {history.removed.sum():,} removed edges "
        "are like ordinary growth"
    )
    return Findings(tabulate(higher | edges, scores, columns), signs, doubt, clearance)
