"""From the factors of dLoss/dS to the score of flipping any pair of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.rows import RowTerm
from advgraph.poisoning.engine.sparse import Sparse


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
    def _sides(self) -> tuple[Tensor, Tensor]:
        """All P beside each other, and all Q."""
        left, right = zip(*self.factors, strict=True)
        return torch.cat(left, 1), torch.cat(right, 1)

    @cached_property
    def degree_term(self) -> Tensor:
        """r: what a node's degree adds to the derivative by any pair that it is in."""
        S, (left, right) = self.adjacency.S, self._sides
        weighted = (S @ right).mul_(left).addcmul_(S @ left, right).sum(1)
        if self.rows is not None:
            weighted += self.rows.summary[0]
        if self.affinity is not None:
            weighted -= 2 * self.smoothness * self.affinity
        return -weighted / (2 * self.adjacency.degree)

    @cached_property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """Non-negative (a, b) with s_i s_j |dS_ij| ≤ a_i·b_j, by Cauchy-Schwarz on each term."""
        scale = self.adjacency.scale
        terms = [(left.norm(dim=1), right.norm(dim=1)) for left, right in self.factors]
        if self.rows is not None:
            terms.append((self.rows.summary[1], 1 / scale))
        if self.smoothness:
            terms.append((abs(self.smoothness) * self.x.norms, self.x.norms))
        a, b = (torch.stack(side, 1) * scale[:, None] for side in zip(*terms, strict=True))
        return a, b

    def symmetric(self, block: Tensor, start: int = 0) -> Tensor:
        """(dS + dSᵀ)[start:, block]."""
        left, right = self._sides
        columns = (left[start:] @ right[block].T).addmm_(right[start:], left[block].T)
        if self.rows is not None:
            for hop, (mix, at_rows) in enumerate(self.rows.parts(block)):
                if self.smoothness and not hop:
                    mix = mix - 2 * self.smoothness * self.x.rows(block).dense_columns()
                part = (self.x @ mix).index_add_(0, self.rows.nodes, at_rows.contiguous())
                columns += (self.adjacency.S @ part if hop else part)[start:]
        return columns

    def pair_derivatives(self, block: Tensor, start: int = 0) -> Tensor:
        """The derivative of the loss by every pair (j, i) with j ≥ `start` and i in `block`."""
        scale, r = self.adjacency.scale, self.degree_term
        columns = self.symmetric(block, start).mul_(scale[block]).mul_(scale[start:, None])
        return columns.add_(r[block]).add_(r[start:, None])

    def scores(self, block: Tensor) -> Tensor:
        """Eq. 10: the first-order fall in the loss from flipping (j, i), for i in `block`.

        Returns:
            Shape (nodes, len(block)). A node paired with itself scores −∞.
        """
        columns = self.pair_derivatives(block).neg_()
        edges = self.adjacency.looped.rows(block)
        columns[edges.col, edges.row] *= -1
        return columns.scatter_(0, block[None], -torch.inf)

    def edge_effects(self, block: Tensor) -> Tensor:
        """The loss with each edge (j, i) minus the loss without it, for i in `block`.

        Like `pair_derivatives` it is linear in S, but it takes the whole step in both ends'
        degrees. At a node of low degree, the derivative overstates that step by a third or more.
        """
        degree, columns = self.adjacency.degree, self.symmetric(block)
        weighted = -2 * degree * self.degree_term
        edges = self.adjacency.S.rows(block)
        ends = torch.stack([edges.col, block[edges.row]])
        own = columns[edges.col, edges.row] * edges.value
        freed = (degree / (degree - 1).clamp_min(1)).sqrt() - 1
        present = own - ((weighted[ends] - own) * freed[ends]).sum(0)
        scale = (degree + 1).rsqrt()
        diluted = weighted * (scale / self.adjacency.scale - 1)
        columns.mul_(scale[block]).mul_(scale[:, None]).add_(diluted[block]).add_(diluted[:, None])
        return columns.index_put_((edges.col, edges.row), present)
