"""The rows of smoothed features that training reads, and gradients that pass through them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.sparse import Sparse, block_width

#: The most entries that the dense matrix of training rows may have.
MAX_ROW_ENTRIES = 400_000_000

#: Some nodes, ascending or not, and a dense row for each. All other nodes' rows are zero.
Local = tuple[Tensor, Tensor]


def smoothed_rows(adjacency: Adjacency, x: Sparse, nodes: Tensor, hops: int) -> Tensor:
    """H = (S^hops X)[nodes], dense, of shape (len(nodes), features)."""
    return Rows(adjacency, x, nodes, hops).values


@dataclass(frozen=True, eq=False)
class Rows:
    """H = (S^hops X)[nodes] for one or two hops, computed along its shorter side."""

    adjacency: Adjacency
    x: Sparse
    nodes: Tensor
    hops: int

    def __post_init__(self) -> None:
        if len(self.nodes) * self.x.width > MAX_ROW_ENTRIES:
            raise InputError(
                f"Training reads {len(self.nodes):,} nodes with {self.x.width:,} features each, "
                f"and the limit is {MAX_ROW_ENTRIES:,} numbers. Use fewer training nodes or "
                "fewer features."
            )

    @property
    def tall(self) -> bool:
        """Whether a column for each feature is cheaper than a column for each training node."""
        return len(self.nodes) > 3 * self.x.width

    @cached_property
    def values(self) -> Tensor:
        """H itself."""
        if self.tall:
            return self.mixing @ self._inputs[-1]
        return torch.cat([self._collect(*self.reach(b)[-1]) for b in self.blocks], 1).T

    def _collect(self, nodes: Tensor, weights: Tensor) -> Tensor:
        """X[nodes]ᵀ `weights`. Cutting those rows out pays only if they are few."""
        if 8 * len(nodes) < len(self.x):
            return self.x.rows(nodes).T @ weights
        return self.x.T.times_rows(nodes, weights)

    @cached_property
    def mixing(self) -> Sparse:
        """S[nodes]."""
        return self.adjacency.S.rows(self.nodes)

    @cached_property
    def _inputs(self) -> list[Tensor]:
        """What each hop reads: X, and S X if there are two."""
        x = self.x.dense()
        return [x, self.adjacency.S @ x] if self.hops == 2 else [x]

    @cached_property
    def blocks(self) -> list[slice]:
        """Positions in `nodes`, few enough at a time to give each a column over the whole graph."""
        width = block_width(self.adjacency.nodes)
        return [slice(at, at + width) for at in range(0, len(self.nodes), width)]

    def reach(self, block: slice) -> list[Local]:
        """S E, and S S E if there are two hops, where E marks a block of the nodes."""
        return self._only_reach if len(self.blocks) == 1 else self._reach(block)

    @cached_property
    def _only_reach(self) -> list[Local]:
        return self._reach(self.blocks[0])

    def _reach(self, block: slice) -> list[Local]:
        S = self.adjacency.S
        own = self.mixing if len(self.blocks) == 1 else S.rows(self.nodes[block])
        first, near = own.compact()
        found = [(near, first.dense_columns())]
        if self.hops == 2:
            second, far = S.rows(near).compact()
            found.append((far, second.T @ found[0][1]))
        return found

    def factors(self, grad: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The factors (P, Q) of dLoss/dS for dLoss/dH = `grad`. The first Q is X."""
        last = grad.new_zeros(len(self.x), self.x.width).index_copy_(0, self.nodes, grad)
        lefts = [self.adjacency.S @ last, last] if self.hops == 2 else [last]
        return list(zip(lefts, self._inputs, strict=True))


class RowTerm:
    """The part of dLoss/dS that arrives through H, as a sparse matrix times a dense one.

    With E the indicator columns of the training nodes and M = X dHᵀ, it is E Mᵀ for one hop, and
    (S E) Mᵀ + E (S M)ᵀ for two.

    Attributes:
        picks: The left factors side by side, each row times its node's s = degree^-½.
        table: The transposed right factors, each column times its node's s.
        weighted: Σ_j (dS_ij + dS_ji) S_ij for each node i.
    """

    def __init__(self, rows: Rows, grad: Tensor) -> None:
        S, scale, count = rows.adjacency.S, rows.adjacency.scale, len(rows.nodes)
        # Zeros, so that all threads share the first touch of its pages: a transposing copy has one.
        table = grad.new_zeros(rows.hops, count, len(S))
        self.weighted = torch.zeros_like(scale)
        for block in rows.blocks:
            spread = [rows.x @ grad[block].T]
            spread += [S @ spread[0]] if rows.hops == 2 else []
            for hop, (nodes, weights) in enumerate(rows.reach(block)):
                products = spread[-1 - hop].index_select(0, nodes).mul_(weights)
                # A middle hop is the row of one factor S and the column of the other.
                self.weighted[nodes] += products.sum(1) * (rows.hops - hop)
                if not hop:
                    self.weighted[rows.nodes[block]] += products.sum(0)
            for part, columns in zip(table, spread, strict=True):
                part[block] = columns.T
        self.table = table.flatten(0, 1).mul_(scale)
        steps = torch.arange(count + 1, device=scale.device)
        picks = Sparse(steps, rows.nodes, torch.ones_like(scale[:count]), len(S))
        if rows.hops == 2:
            picks = Sparse.stacked([rows.mixing, picks])
        self.picks = Sparse(picks.indptr, picks.col, picks.value * scale[picks.col], len(S)).T

    @cached_property
    def peaks(self) -> Tensor:
        """For each node i, an upper bound on s_i s_j |dS_ij|."""
        largest = torch.maximum(self.table.amax(1), self.table.amin(1).neg_())
        return (self.picks @ largest[:, None])[:, 0]

    @cached_property
    def _support(self) -> tuple[Tensor, Sparse]:
        nodes = self.picks.counts.nonzero()[:, 0]
        return nodes, self.picks.rows(nodes)

    def symmetric(self, block: Tensor) -> Tensor:
        """s_i s_j (dS_ij + dS_ji), with a row for each i in `block`."""
        nodes, picks = self._support
        mirrored = picks @ self.table.index_select(1, block)
        return (self.picks.rows(block) @ self.table).index_add_(1, nodes, mirrored.T)
