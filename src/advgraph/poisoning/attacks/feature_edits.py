"""The feature values that an attack may set, and the ridge attack's choice among them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from advgraph.poisoning.attacks.matching import rank_within
from advgraph.poisoning.attacks.threat import Threat
from advgraph.poisoning.engine.effects import Effects
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.graphs.changes import Changes

# The entries that get a running score, unless the budget needs more.
_CANDIDATES = 2**19
# Changes to one node in one query, as a multiple of an even share.
_CROWDING = 2
# The least weight of a query in the running slope of the new nodes' rows.
_LEAST_STEP = 0.01


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each column's least and greatest value. A changed value is always one of the two.

    So it stays in the column's range, and a column of 0 and 1, or of counts, remains one.

    Attributes:
        low: The least value of each column.
        high: The greatest.
        quota: How many columns a new node may set: as many as the average node has.
        categories: The 0/1 columns of each category, of which a node has one set.
    """

    low: Tensor
    high: Tensor
    quota: int
    categories: tuple[Tensor, ...] = ()

    @classmethod
    def of(cls, threat: Threat) -> Self:
        """Read them off the clean graph. A graph without features has nothing to set."""
        x, columns = threat.known.x, threat.known.graph.columns
        zeros = x.value.new_zeros(x.width)
        if columns.identity:
            return cls(zeros, zeros, 0)
        low, high = (
            zeros.scatter_reduce(0, x.col, x.value, kind, include_self=False)
            for kind in ("amin", "amax")
        )
        full = x.col.bincount(minlength=x.width) == len(x)
        low, high = low.where(full, low.clamp(max=0)), high.where(full, high.clamp(min=0))
        groups = (
            np.flatnonzero(np.char.startswith(columns.names.astype(str), f"{name}="))
            for name in columns.categories
        )
        categories = tuple(torch.from_numpy(at).to(x.col) for at in groups if len(at) > 1)
        return cls(low, high, math.ceil(len(x.col) / len(x)), categories)

    def best_end(self, slope: Tensor, now: Tensor) -> tuple[Tensor, Tensor]:
        """The end other than `now` that lowers the loss most, and by how much; −∞ without one."""
        rise = ((slope < 0) | (now == self.low)) & (now != self.high)
        end = torch.where(rise, self.high, self.low)
        return end, ((now - end) * slope).masked_fill_(end == now, -torch.inf)

    def net(self, slope: Tensor, now: Tensor) -> Tensor:
        """The slope for each value changed, as a category's new value also unsets its old one."""
        slope = slope.clone() if self.categories else slope
        for at in self.categories:
            slope[:, at] = (slope[:, at] - (slope[:, at] * now[:, at]).sum(1, keepdim=True)) / 2
        return slope

    def affordable(self, entries: Tensor, x: Sparse, budget: int) -> tuple[Tensor, Tensor]:
        """Go down a list of changes to `x`, so that no node gets two values of a category, or none.

        Returns:
            The positions in `entries` of those that are made, and the entries that they unset.
            Together, these are at most `budget`.
        """
        nodes, columns = entries
        old, usable = torch.full_like(nodes, -1), torch.ones_like(nodes, dtype=torch.bool)
        for at in self.categories:
            current, set_now = nodes.new_full((len(x),), -1), torch.isin(x.col, at) & (x.value != 0)
            current[x.row[set_now]] = x.col[set_now]
            inside = torch.isin(columns, at)
            old = torch.where(inside, current[nodes], old)
            usable &= old != columns
            usable &= ~inside | (rank_within(nodes.where(inside & usable, -1)) == 0)
        cost = usable * (1 + (old >= 0))
        made = usable & (cost.cumsum(0) <= budget)
        single = ~made & (cost == 1)
        made |= single & (single.cumsum(0) <= budget - (cost * made).sum())
        return made.nonzero()[:, 0], torch.stack([nodes, old])[:, made & (old >= 0)]

    def new_rows(self, slope: Tensor) -> Tensor:
        """Rows that are as near to zero as the ranges allow, but for the `quota` best columns."""
        rest = torch.zeros_like(slope).clamp_(self.low, self.high)
        end, gain = self.best_end(slope, rest)
        for at in self.categories:
            rest.scatter_(1, at[slope[:, at].argmin(1, keepdim=True)], 1)
            gain[:, at] = 0
        gain, chosen = gain.topk(max(self.quota - len(self.categories), 0))
        return rest.scatter(
            1, chosen, end.gather(1, chosen).where(gain > 0, rest.gather(1, chosen))
        )


class FeatureEdits:
    """The changed values and the new nodes' rows as the ridge attack holds them.

    Args:
        threat: Says how many of each there may be.
        twins: For each new node, the node whose features it starts with.
        frozen: Whether the new nodes keep those.
        scale: What the ridge model multiplies each column by.
    """

    def __init__(self, threat: Threat, twins: Tensor, frozen: bool, scale: Tensor) -> None:
        self.threat, self.ranges, self.frozen, self.scale = threat, Ranges.of(threat), frozen, scale
        self.injected = threat.known.x.rows(twins).dense() * (self.ranges.quota > 0)
        self.pull = torch.zeros_like(self.injected)
        #: The nodes whose values may change, and the clean values and running slopes of their rows.
        self.nodes, self.clean, self.slope = twins[:0], self.pull[:0], self.pull[:0]
        #: The changes, as positions in the flattened `clean`, and their new values.
        self.held, self.values = twins[:0], scale[:0]
        #: The node and the column of each category's value that a change replaces.
        self.unset = twins.new_empty(2, 0)

    def _choose_nodes(self, effects: Effects) -> None:
        threat, leverage = self.threat, effects.feature_leverage()
        nodes, varying = threat.editable, int((self.ranges.low < self.ranges.high).sum())
        count = max(_CANDIDATES // len(self.scale), 1 + 4 * threat.features // max(varying, 1))
        self.nodes = nodes[leverage[nodes].topk(min(count, len(nodes))).indices.sort().values]
        self.clean = threat.known.x.rows(self.nodes).dense()
        self.slope = torch.zeros_like(self.clean)

    def exchange(self, effects: Effects, size: int, share: float, memory: float) -> None:
        """Let the weakest `share` of the changes compete with unused ones, and hold `size`."""
        if len(self.injected) and not self.frozen:
            self.pull.lerp_(
                effects.of_features(self.threat.new_nodes) * self.scale, max(share, _LEAST_STEP)
            )
            self.injected = self.ranges.new_rows(self.pull)
        if not size:
            return
        if not len(self.nodes):
            self._choose_nodes(effects)
        self.slope.mul_(memory).addcmul_(effects.of_features(self.nodes), self.scale)
        slope = self.ranges.net(self.slope, self.clean)
        worth = (self.clean.view(-1)[self.held] - self.values) * slope.view(-1)[self.held]
        kept = worth.argsort(stable=True)[math.ceil(share * len(worth)) :]
        end, gain = self.ranges.best_end(slope, self.clean)
        gain.view(-1)[self.held[kept]] = torch.inf
        for at in self.ranges.categories:  # only the best other value competes
            best, which = gain[:, at].masked_fill(self.clean[:, at] != 0, -torch.inf).max(1)
            gain.index_fill_(1, at, -torch.inf).scatter_(1, at[which, None], best[:, None])
        gain.view(-1)[self.held[kept]] = -torch.inf
        # A slope holds for a few changes to one node, so a query spreads them out.
        aimed = self.threat.known.train if self.threat.targets is None else self.threat.targets
        wanted = size - len(kept)
        room = math.ceil(_CROWDING * wanted / min(len(aimed), len(self.nodes)))
        gain, columns = gain.topk(min(room, gain.shape[1]))
        gain, at = gain.flatten().topk(min(_CROWDING * wanted, gain.numel()))
        new = (at // columns.shape[1] * len(self.scale) + columns.flatten()[at])[gain > -torch.inf]
        held = torch.cat([self.held[kept], new])
        made, self.unset = self.ranges.affordable(self._entries(held), self.threat.known.x, size)
        self.held, self.values = held[made], torch.cat([self.values[kept], end.view(-1)[new]])[made]

    def _entries(self, positions: Tensor) -> Tensor:
        width = len(self.scale)
        return torch.stack([self.nodes[positions // width], positions % width])

    def parts(self, x: Sparse | Tensor) -> list[Sparse | Tensor]:
        """Matrices that sum to the scaled `x`, whose new nodes' rows are empty, once changed."""
        new, entries = self.injected.nonzero().T, self.changes().entries
        order = (entries[0] * len(self.scale) + entries[1]).argsort()
        placed = torch.stack([self.threat.new_nodes[new[0]], new[1]])
        row, col = torch.cat([entries[:, order], placed], 1)
        steps = pad(
            self.values - self.clean.view(-1)[self.held], (0, self.unset.shape[1]), value=-1
        )
        value = torch.cat([steps[order], self.injected[*new]]) * self.scale[col]
        if isinstance(x, Tensor):
            return [x.index_put((row, col), value, accumulate=True)]
        return [x, Sparse.from_entries(row, col, value, (len(x), x.width))] if len(row) else [x]

    def changes(self) -> Changes:
        """What is held now."""
        return Changes(
            entries=torch.cat([self._entries(self.held), self.unset], 1),
            values=pad(self.values, (0, self.unset.shape[1])),
            injected=self.injected,
        )
