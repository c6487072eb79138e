"""What the audit can see of each node and edge. It reads no test label."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from scipy.special import log_softmax

from advgraph.poisoning.engine.sparse import Sparse, block_width
from advgraph.poisoning.graphs.canonical import Graph, edge_pairs
from advgraph.poisoning.graphs.splits import Split

#: Features are compressed to this many directions, and the rarest classes pooled past this many.
DIRECTIONS, CLASSES = 64, 40
# An edge's shared neighbours are counted among at most this many.
_PROBES = 12


@dataclass(frozen=True, eq=False)
class Evidence:
    """A graph and its split, as arrays.

    Attributes:
        pairs: Each edge once, of shape (2, edges).
        features: A row of length one for each node.
        labels: A one-hot row for each training and validation node, and zeros for the others.
        train: Whether each node is a training node.
    """

    pairs: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    train: np.ndarray

    @classmethod
    def of(cls, graph: Graph, split: Split) -> Evidence:
        """Gather the evidence of a graph from `as_graph`."""
        known = torch.cat([split.train, split.val]).numpy()
        given = pd.Series(graph.y.numpy()[known])
        group = given.value_counts().index.get_indexer(given).clip(max=CLASSES - 1)
        labels = np.zeros((graph.num_nodes, group.max() + 1), np.float32)
        labels[known, group] = 1
        train = np.isin(np.arange(graph.num_nodes), split.train.numpy())
        return cls(edge_pairs(graph).numpy(), _directions(graph.x), labels, train)

    @cached_property
    def known(self) -> np.ndarray:
        """Whether each node's label may be read."""
        return self.labels.sum(1) > 0

    @cached_property
    def arcs(self) -> np.ndarray:
        """`pairs`, then each of them reversed."""
        return np.hstack([self.pairs, self.pairs[::-1]])

    @cached_property
    def adjacency(self) -> sp.csr_array:
        """The symmetric adjacency matrix."""
        return adjacency_of(self.pairs, len(self.train))

    @cached_property
    def degree(self) -> np.ndarray:
        """Each node's number of neighbours."""
        return np.diff(self.adjacency.indptr)

    @cached_property
    def log_guesses(self) -> np.ndarray:
        """Each node's log-probability of each class, judged from its features alone.

        A ridge classifier gives them. A known node's own label is left out of its guess, so that
        guesses are equally good on all nodes.
        """
        x, y = self.features[self.known], self.labels[self.known]
        shares = y.mean(0)
        inverse = np.linalg.inv(x.T @ x + 3 * np.eye(x.shape[1], dtype=x.dtype))
        logits = self.features @ (inverse @ (x.T @ (y - shares)))
        leverage = (x @ inverse * x).sum(1, keepdims=True)
        logits[self.known] = (logits[self.known] - leverage * (y - shares)) / (1 - leverage)

        def calibrated(scale: float, rows: np.ndarray) -> np.ndarray:
            return log_softmax(scale * rows + np.log(shares), 1)

        scales = [2 ** (step / 2) for step in range(10)]
        best = max(scales, key=lambda scale: (calibrated(scale, logits[self.known]) * y).sum())
        return calibrated(best, logits)

    @cached_property
    def guesses(self) -> np.ndarray:
        """The probabilities of `log_guesses`."""
        return np.exp(self.log_guesses)

    @cached_property
    def classes(self) -> np.ndarray:
        """The label where it is known, and the guess elsewhere."""
        return np.where(self.known[:, None], self.labels, self.guesses)

    @cached_property
    def similarity(self) -> np.ndarray:
        """For each edge, the cosine of its ends' features."""
        return row_dots(self.features, self.features, self.pairs)

    @cached_property
    def overlap(self) -> np.ndarray:
        """For each edge, the share of its quieter end's neighbours that the other end has too."""
        degree, matrix = self.degree, self.adjacency
        quiet, busy = np.where(np.less(*degree[self.pairs]), self.pairs, self.pairs[::-1])
        probes = degree[quiet].clip(max=_PROBES)
        found = np.zeros(len(quiet))
        for probe in range(probes.max(initial=0)):
            at = np.flatnonzero(probes > probe)
            place = matrix.indptr[quiet[at]] + degree[quiet[at]] * probe // probes[at]
            found[at] += matrix[busy[at], matrix.indices[place]]
        return found / probes


def _directions(x: torch.Tensor) -> np.ndarray:
    """The features' main directions, with rare features stressed as in a search engine."""
    given = Sparse.from_tensor(x)
    share = given.col.bincount(minlength=given.width) / len(given)
    stressed = Sparse(
        given.indptr, given.col, given.value * (share + 0.005).rsqrt()[given.col], given.width
    )
    unit = stressed.value / stressed.norms.clamp_min(1e-30)[given.row]
    rows = Sparse(given.indptr, given.col, unit, given.width)
    if rows.width <= 4 * DIRECTIONS:
        found = rows.dense_columns().T
    else:
        basis = torch.randn(rows.width, DIRECTIONS, generator=torch.Generator().manual_seed(0))
        for _ in range(4):
            basis = torch.linalg.qr(rows.T @ (rows @ basis)).Q
        found = rows @ basis
    return torch.nn.functional.normalize(found - found.mean(0)).contiguous().numpy()


def adjacency_of(pairs: np.ndarray, nodes: int) -> sp.csr_array:
    """The symmetric matrix with a one for each of `pairs`."""
    ends = np.hstack([pairs, pairs[::-1]])
    return sp.csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (nodes, nodes))


def row_dots(left: np.ndarray, right: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """`left[i] · right[j]` for each column `(i, j)` of `pairs`, a block at a time."""
    blocks = np.array_split(pairs, 1 + pairs.shape[1] // block_width(8 * left.shape[1]), axis=1)
    return np.concatenate([np.einsum("ek,ek->e", left[i], right[j]) for i, j in blocks])


def percentiles(values: np.ndarray) -> np.ndarray:
    """The share of `values` that lie below each one, with ties counted as half."""
    _, at, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[at] / max(len(values), 1)
