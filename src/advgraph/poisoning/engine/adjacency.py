"""The normalised adjacency matrix of a graph whose edges keep changing."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from advgraph.poisoning.engine.sparse import Sparse, locate


@dataclass(frozen=True, eq=False)
class Adjacency:
    """A + I, as the ascending keys `i * nodes + j` of its entries, and their weights."""

    keys: Tensor
    weight: Tensor
    nodes: int

    @classmethod
    def from_edges(
        cls, edge_index: Tensor, nodes: int, dtype: torch.dtype = torch.float32
    ) -> Adjacency:
        """Build from the symmetric, loop-free edges of `as_graph`."""
        loops = torch.arange(nodes, device=edge_index.device) * (nodes + 1)
        keys = torch.cat([edge_index[0] * nodes + edge_index[1], loops]).sort().values
        return cls(keys, torch.ones_like(keys, dtype=dtype), nodes)

    @cached_property
    def looped(self) -> Sparse:
        """A + I."""
        row = self.keys // self.nodes
        shape = (self.nodes, self.nodes)
        return Sparse.from_entries(row, self.keys - row * self.nodes, self.weight, shape)

    @cached_property
    def degree(self) -> Tensor:
        """Row sums of A + I."""
        return self.looped.row_sums(self.weight)

    @cached_property
    def scale(self) -> Tensor:
        """The diagonal of D^-½."""
        return self.degree.rsqrt()

    @cached_property
    def S(self) -> Sparse:
        """D^-½ (A + I) D^-½."""
        a = self.looped
        value = a.value * self.scale.index_select(0, a.row) * self.scale.index_select(0, a.col)
        matrix = Sparse(a.indptr, a.col, value, self.nodes)
        # Fill the cached properties that are known already: S is its own transpose.
        vars(matrix).update(row=a.row, T=Sparse(a.indptr, a.col, value, self.nodes))
        return matrix

    def has(self, pairs: Tensor) -> Tensor:
        """Whether each column of `pairs` is an edge."""
        return locate(self.keys, pairs[0] * self.nodes + pairs[1])[1]

    def flip(self, pairs: Tensor, amount: Tensor | None = None) -> Adjacency:
        """Eq. 2: toggle distinct unordered `pairs`, wholly or by an `amount` between 0 and 1."""
        i, j = pairs
        keys, order = torch.cat([i * self.nodes + j, j * self.nodes + i]).sort()
        change = self.weight.new_ones(len(keys)) if amount is None else amount.repeat(2)[order]
        at, present = locate(self.keys, keys)
        weight = self.weight.index_add(0, at, -change * present)
        kept, added = weight.gt(0).nonzero()[:, 0], (~present).nonzero()[:, 0]
        old, new = self.keys.index_select(0, kept), keys[added]
        # Both lists are sorted, so a merge does the work of a sort.
        is_new = torch.zeros(len(old) + len(new), dtype=torch.bool, device=keys.device)
        is_new[torch.searchsorted(old, new) + torch.arange(len(new), device=keys.device)] = True

        def merge(olds: Tensor, news: Tensor) -> Tensor:
            merged = olds.new_empty(len(is_new))
            return merged.masked_scatter_(~is_new, olds).masked_scatter_(is_new, news)

        weight = merge(weight.index_select(0, kept), change[added])
        return Adjacency(merge(old, new), weight, self.nodes)
