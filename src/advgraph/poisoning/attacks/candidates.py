"""The pairs that the ridge attack may flip, with a running score for each."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from advgraph.poisoning.attacks.matching import rank_within, spread_out
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.effects import Effects
from advgraph.poisoning.engine.sparse import block_width

#: The pairs to keep a score for: this many for each node, within these bounds.
PER_NODE, FEWEST, MOST = 256, 2**22, 2**25

#: Takes nodes and anchors, and says for each (node, anchor) whether an edge may be added.
BlockTest = Callable[[Tensor, Tensor], Tensor]


def capacity(nodes: int, anchors: int, budget: int) -> int:
    """How many pairs get a score. It grows no faster than the graph and the budget."""
    # An anchor that takes hundreds of partners gains little from a wide choice of each.
    wanted = 16 * budget if budget >= 100 * anchors else PER_NODE * nodes
    return max(min(max(wanted, FEWEST), MOST), 4 * budget)


class Candidates:
    """Pairs of a partner and an anchor, some of which are held as flips.

    If all such pairs are too many, partners and anchors are dealt at random into blocks, and only
    the pairs within a block are candidates. Every node still takes part. As a query gives a
    partner one flip at most, it loses little by choosing among a few hundred anchors.

    Attributes:
        gain: Shape (blocks, partners, anchors): how much the loss falls when a pair differs from
            the clean graph, summed over the queries with fading weights; −∞ if it may not.
        held: The flips, as positions in the flattened `gain`.
    """

    def __init__(
        self,
        clean: Adjacency,
        partners: Tensor,
        anchors: Tensor,
        budget: int,
        generator: torch.Generator,
        test: BlockTest | None = None,
    ) -> None:
        limit = capacity(clean.nodes, len(anchors), budget)
        wanted = math.ceil(len(partners) * len(anchors) / limit)
        blocks = max(1, min(wanted, len(anchors), len(partners)))
        self.clean, self.held = clean, anchors[:0]
        self.partners, self.anchors = (
            _deal(each, blocks, generator) for each in (partners, anchors)
        )
        self.gain = clean.weight.new_zeros(*self.partners.shape, self.anchors.shape[1])
        self._row, self._column = (
            _places(each, clean.nodes) for each in (self.partners, self.anchors)
        )
        edges = clean.looped.rows(anchors)
        self.edges = self._positions(edges.col, anchors[edges.row])
        for gain, rows, columns in zip(self.gain, self.partners, self.anchors, strict=True):
            if test is not None and gain.numel():
                gain.masked_fill_(~test(rows, columns), -torch.inf)
        self.gain.view(-1)[self.edges] = 0
        self._bar_repeats()
        self.edges = self.edges[self.gain.view(-1)[self.edges] == 0]

    def _positions(self, partners: Tensor, anchors: Tensor) -> Tensor:
        """Where those of the pairs are that lie within a block."""
        _, height, width = self.gain.shape
        row, column = self._row[partners], self._column[anchors]
        inside = (row >= 0) & (row // max(height, 1) == column // max(width, 1))
        return (row * width + column % max(width, 1))[inside]

    def _bar_repeats(self) -> None:
        """Bar the padding, loops, and the second of any pair that stands both ways round."""
        (_, height, width), rows, columns = self.gain.shape, self.partners, self.anchors
        for nodes, places, axis in ((rows, self._row, 2), (columns, self._column, 1)):
            padding = places[nodes] != torch.arange(nodes.numel()).to(nodes).view_as(nodes)
            self.gain.masked_fill_(padding.unsqueeze(axis), -torch.inf)
        as_anchor, as_partner = (
            self._column[rows] // max(width, 1),
            self._row[columns] // max(height, 1),
        )
        mirrored = (as_anchor[:, :, None] == as_partner[:, None]) & (as_anchor >= 0)[:, :, None]
        self.gain.masked_fill_(mirrored & (rows[:, :, None] <= columns[:, None]), -torch.inf)

    def _anchor(self, positions: Tensor) -> Tensor:
        _, height, width = self.gain.shape
        return positions // max(height * width, 1) * width + positions % max(width, 1)

    def pairs(self, positions: Tensor) -> Tensor:
        """The partner and the anchor at each of `positions`."""
        partners = self.partners.flatten()[positions // max(self.gain.shape[2], 1)]
        return torch.stack([partners, self.anchors.flatten()[self._anchor(positions)]])

    def score(self, effects: Effects, memory: float) -> None:
        """Fade the running scores by `memory`, and add this query's."""
        if not self.gain.numel():
            return
        flat, memory = self.gain.view(-1), max(memory, 1e-30)  # 0 would wipe out each −∞
        listed = torch.cat([self.edges, self.held])
        earlier, anchors = flat[listed], effects.vectors(self.anchors, second=True).mT
        step = max(1, block_width(4 * anchors.shape[1]) // len(self.gain))
        for gain, rows in zip(self.gain.split(step, 1), self.partners.split(step, 1), strict=True):
            gain.baddbmm_(effects.vectors(rows), anchors, beta=memory, alpha=-1)
        # The products are right for adding an edge. These pairs are removals, or flipped already.
        changes = effects.of_flips(self.pairs(listed))
        changes[: len(self.edges)].neg_()
        for part in (slice(len(self.edges)), slice(len(self.edges), None)):
            flat[listed[part]] = memory * earlier[part] + changes[part]

    def exchange(self, size: int, share: float, crowding: float) -> None:
        """Let the weakest `share` of the flips compete with unused pairs, and hold `size`."""
        if not self.gain.numel():
            return
        flat = self.gain.view(-1)
        weakest = self.held[flat[self.held].argsort(stable=True)]
        swaps = math.ceil(share * len(weakest))
        room = math.ceil(crowding * swaps / self.anchors.numel())
        spare = rank_within(self._anchor(weakest)) < room
        kept = weakest[~spare | (spare.cumsum(0) > swaps)]
        scores, flat[kept] = flat[kept], -torch.inf
        self.held = torch.cat([kept, spread_out(self.gain, size - len(kept), crowding)])
        flat[kept] = scores

    def difference(self, earlier: Tensor) -> Tensor:
        """The pairs to flip to get from the flips `earlier` to those held now, undoing first."""
        undone = earlier[~torch.isin(earlier, self.held, assume_unique=True)]
        made = self.held[~torch.isin(self.held, earlier, assume_unique=True)]
        return self.pairs(torch.cat([undone, made]))


def _deal(nodes: Tensor, blocks: int, generator: torch.Generator) -> Tensor:
    """`nodes` in rows of one length. The last place of a short row repeats an earlier node."""
    if blocks == 1:
        return nodes[None]
    order = torch.randperm(len(nodes), generator=generator).to(nodes)
    padded = torch.cat([order, order[: -len(nodes) % blocks]])
    return nodes[padded].view(-1, blocks).T.contiguous()


def _places(dealt: Tensor, nodes: int) -> Tensor:
    """Each node's first place in the flattened `dealt`, or −1."""
    places = torch.arange(dealt.numel(), device=dealt.device)
    absent = dealt.new_full((nodes,), -1)
    return absent.scatter_reduce_(0, dealt.flatten(), places, "amin", include_self=False)
