"""Feature similarity between nodes, without a similarity matrix."""

import torch
from torch import Tensor

from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.sparse import Sparse, block_width, locate


def unit_rows(x: Sparse) -> Sparse:
    """Rows scaled to length one, so that `row_dots` gives Eq. 11. A zero row stays zero."""
    return Sparse(x.indptr, x.col, x.value / x.norms[x.row].clamp_min(1e-30), x.width)


def cosine_moments(x: Sparse) -> tuple[float, float]:
    """The mean and standard deviation of the cosine over all distinct pairs of nodes.

    The sum of all cosines is ‖Σ x̂‖², and the sum of their squares is ‖X̂ᵀ X̂‖².
    """
    unit = unit_rows(x)
    diagonal = int((x.norms > 0).sum())
    total = unit.T.row_sums(unit.T.value.double()).square().sum()
    side = unit.T if x.width <= len(x) else unit
    # Rows that share no column with another row meet only themselves, as identity features do.
    shares = side.row_sums((side.T.counts[side.col] > 1).to(side.value)) > 0
    squares = side.norms[~shares].double().pow(4).sum()
    for block in shares.nonzero()[:, 0].split(block_width(max(len(x), x.width))):
        if len(block):
            squares += (side @ side.rows(block).dense_columns()).square_().sum(0).double().sum()
    pairs = len(x) * (len(x) - 1)
    mean = (float(total) - diagonal) / pairs
    return mean, max((float(squares) - diagonal) / pairs - mean**2, 0) ** 0.5


class Affinity:
    """Σ_j S_ij x_i·x_j for each node, remembering the products of edges that it has seen."""

    def __init__(self, x: Sparse) -> None:
        self.x = x
        self.indptr = torch.arange(len(x) + 1, device=x.col.device)
        self.keys, self.dots = self.indptr[:-1] * (len(x) + 1), x.norms**2

    def __call__(self, adjacency: Adjacency) -> Tensor:
        S, keys = adjacency.S, adjacency.keys
        # A row without a flip has moved as a whole, so only the other rows are searched for.
        at = (self.indptr - S.indptr).index_select(0, S.row)
        at.add_(torch.arange(len(at), device=at.device)).clamp_(max=len(self.keys) - 1)
        moved = (self.keys.index_select(0, at) != keys).nonzero()[:, 0]
        at[moved], known = locate(self.keys, keys[moved])
        new = moved[~known & (S.row[moved] < S.col[moved])]
        self.indptr, self.keys, self.dots = S.indptr, keys, self.dots.index_select(0, at)
        mirrored = torch.searchsorted(self.keys, S.col[new] * len(S) + S.row[new])
        self.dots[new] = self.dots[mirrored] = self.x.row_dots(
            torch.stack([S.row[new], S.col[new]])
        )
        return S.row_sums(S.value * self.dots)


def word_sets(x: Sparse) -> Sparse:
    """Which features each node has, as ones."""
    return Sparse(x.indptr, x.col, (x.value != 0).to(x.value), x.width)


def jaccard(shared: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The Jaccard index of two sets, from the size of each and of their intersection."""
    return shared / (first + second - shared).clamp_min(1)
