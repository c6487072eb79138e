"""From the factors of dLoss/dS to the score of flipping any pair of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.rows import RowTerm
from advgraph.poisoning.engine.sparse import Sparse

# The costs of the passes over a block of scores, and of one entry of a sparse product.
_PASSES, _SPARSE_COST = 64, 4
# A transposed block is read this many nodes at a time, which a CPU's cache can hold.
_CACHED_NODES = 2**13


@dataclass(frozen=True, eq=False)
class Gradient:
    """dS = Σ P Qᵀ + `rows` − `smoothness` · X Xᵀ, for S = D^-½ (A + I) D^-½.

    Through the normalisation, the derivative by an undirected pair is
    s_i s_j (dS_ij + dS_ji) + r_i + r_j, with s the diagonal of D^-½ and r the `degree_term`.

    Attributes:
        adjacency: The graph at which the gradient was taken.
        x: The features.
        factors: Pairs (P, Q), each of shape (nodes, rank).
        rows: What arrives through the features that training reads.
        smoothness: The weight γ of Eq. 8 in the loss.
        affinity: Σ_j S_ij x_i·x_j for each node; needed with `smoothness`.
    """

    adjacency: Adjacency
    x: Sparse
    factors: Sequence[tuple[Tensor, Tensor]]
    rows: RowTerm | None = None
    smoothness: float = 0.0
    affinity: Tensor | None = None

    @cached_property
    def _sides(self) -> Tensor:
        """The transposes of every s P, then of every s Q, with shape (2 · rank, nodes)."""
        sides = [factor.T for side in zip(*self.factors, strict=True) for factor in side]
        return torch.cat(sides).mul_(self.adjacency.scale)

    @cached_property
    def degree_term(self) -> Tensor:
        """r: what a node's degree adds to the derivative by any pair that it is in."""
        S = self.adjacency.S
        weighted = torch.zeros_like(self.adjacency.scale)
        for left, right in self.factors:
            weighted.addmv_(
                (S @ right).mul_(left).addcmul_(S @ left, right), left.new_ones(left.shape[1])
            )
        if self.rows is not None:
            weighted += self.rows.weighted
        if self.affinity is not None:
            weighted -= 2 * self.smoothness * self.affinity
        return -weighted / (2 * self.adjacency.degree)

    @cached_property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """Non-negative (a, b) with s_i s_j |dS_ij| ≤ Σ_t a_ti b_tj, by Cauchy-Schwarz."""
        ranks = [left.shape[1] for left, _ in self.factors]
        lengths = [side.square().sum(0).sqrt_() for side in self._sides.split(ranks * 2)]
        a, b = lengths[: len(ranks)], lengths[len(ranks) :]
        if self.rows is not None:
            a, b = [*a, self.rows.peaks], [*b, torch.ones_like(b[0])]
        if self.smoothness:
            norms = self.x.norms * self.adjacency.scale
            a, b = [*a, abs(self.smoothness) * norms], [*b, norms]
        return torch.stack(a), torch.stack(b)

    @property
    def work(self) -> int:
        """What one pair's score costs, in the multiplications of a dense product."""
        entries = len(self.x.col) if self.smoothness else 0
        entries += 0 if self.rows is None else 2 * len(self.rows.picks.col)
        return len(self._sides) + _PASSES + _SPARSE_COST * entries // len(self.x)

    def _scaled(self, block: Tensor, start: int, sign: int = 1) -> Tensor:
        """`sign` · s_i s_j (dS_ij + dS_ji) for j ≥ `start`, with a row for each i in `block`."""
        sides, scale = self._sides, self.adjacency.scale
        swapped = sides.index_select(1, block).roll(len(sides) // 2, 0).T * sign
        if self.rows is None:
            total = swapped @ sides[:, start:]
        else:
            total = self.rows.symmetric(block)[:, start:]
            total.addmm_(swapped, sides[:, start:], beta=sign)
        if self.smoothness:
            dots = self.x @ self.x.rows(block).dense_columns().mul_(scale[block])
            size = _CACHED_NODES if dots.is_cpu else len(dots)
            parts = (each.split(size) for each in (total.T, dots[start:], scale[start:]))
            for part, products, factors in zip(*parts, strict=True):
                part.T.addcmul_(products.T, factors, value=-2 * sign * self.smoothness)
        return total

    def symmetric(self, block: Tensor, start: int = 0) -> Tensor:
        """(dS + dSᵀ)[start:, block]."""
        scale = self.adjacency.scale
        return self._scaled(block, start).div_(scale[start:]).T.div_(scale[block])

    def pair_derivatives(self, block: Tensor, start: int = 0, sign: int = 1) -> Tensor:
        """`sign` times the derivative by every pair (j, i), for j ≥ `start` and i in `block`."""
        r = self.degree_term * sign
        return self._scaled(block, start, sign).add_(r[start:]).T.add_(r[block])

    def scores(self, block: Tensor) -> Tensor:
        """Eq. 10: the first-order fall in the loss from flipping (j, i), for i in `block`.

        Returns:
            Shape (nodes, len(block)). A node paired with itself scores −∞.
        """
        columns = self.pair_derivatives(block, sign=-1)
        edges = self.adjacency.looped.rows(block)
        columns[edges.col, edges.row] *= -1
        columns[block, torch.arange(len(block), device=block.device)] = -torch.inf
        return columns
