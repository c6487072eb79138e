"""The rows of smoothed features that training reads, and gradients that pass through them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.sparse import Sparse, block_width

#: The most entries that the dense matrix of training rows may have.
MAX_ROW_ENTRIES = 400_000_000


def smoothed_rows(adjacency: Adjacency, x: Sparse, nodes: Tensor, hops: int) -> Tensor:
    """H = (S^hops X)[nodes], dense, of shape (len(nodes), features)."""
    if len(nodes) * x.width > MAX_ROW_ENTRIES:
        raise InputError(
            f"Training reads {len(nodes):,} nodes with {x.width:,} features each, and the limit "
            f"is {MAX_ROW_ENTRIES:,} numbers. Use fewer training nodes or fewer features."
        )
    blocks = nodes.split(block_width(adjacency.nodes))
    return torch.cat([x.T @ adjacency.indicators(block, hops)[-1] for block in blocks], 1).T


@dataclass(frozen=True, eq=False)
class RowTerm:
    """The part of dLoss/dS that arrives through H = (S^hops X)[nodes], for one or two hops.

    With E the indicator columns of `nodes` and M = X dHᵀ, it is E Mᵀ for one hop, and
    E (S M)ᵀ + (S E) Mᵀ for two. M has a row per node, so it is only ever made in blocks.
    """

    adjacency: Adjacency
    x: Sparse
    nodes: Tensor
    hops: int
    grad: Tensor  # dH

    @cached_property
    def _selectors(self) -> list[Sparse]:
        """E, and S E if there are two hops."""
        steps = torch.arange(len(self.nodes) + 1, device=self.nodes.device)
        ones = self.grad.new_ones(len(self.nodes))
        picks = [Sparse(steps, self.nodes, ones, len(self.x)), self.adjacency.S.rows(self.nodes)]
        return [pick.T for pick in picks[: self.hops]]

    @cached_property
    def _grad_columns(self) -> Tensor:
        return self.grad.T.contiguous()

    @cached_property
    def summary(self) -> tuple[Tensor, Tensor]:
        """Per node i: Σ_j (dS_ij + dS_ji) S_ij, and an upper bound on max_j |dS_ij| s_j."""
        S, scale = self.adjacency.S, self.adjacency.scale
        weighted, peaks = torch.zeros_like(scale), []
        width = block_width(len(self.x))
        for nodes, grad in zip(
            self.nodes.split(width), self._grad_columns.split(width, 1), strict=True
        ):
            spread = [self.x @ grad]
            for _ in range(self.hops):
                spread.append(S @ spread[-1])
            for hop, columns in enumerate(self.adjacency.indicators(nodes, self.hops)):
                # A middle hop is the row of one factor S and the column of the other.
                count = 2 if 0 < hop < self.hops else 1
                weighted.add_(columns.mul_(spread[-1 - hop]).sum(1), alpha=count)
            peaks.append(torch.stack([m.abs_().mul_(scale[:, None]).amax(0) for m in spread[:-1]]))
        pairs = zip(self._selectors, torch.cat(peaks, 1).flip(0), strict=True)
        return weighted, torch.cat([pick @ peak[:, None] for pick, peak in pairs], 1).sum(1)

    def parts(self, block: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Pairs (V_a, W_a) such that (dS + dSᵀ)[:, block] = Σ_a S^a (X V_a + E W_a)."""
        if self.hops == 2:
            S, near = self.adjacency.S.rows(block).compact()
            yield self._through(1, block), (S @ (self.x.rows(near) @ self._grad_columns)).T
        yield self._through(0, block), (self.x.rows(block) @ self._grad_columns).T

    def _through(self, hops: int, block: Tensor) -> Tensor:
        return (self._selectors[hops].rows(block) @ self.grad).T
