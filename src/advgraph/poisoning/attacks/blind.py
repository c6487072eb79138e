"""Baselines that use no gradient: random changes, and DICE (Waniek et al. 2018)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from advgraph.poisoning.attacks.feature_edits import Ranges
from advgraph.poisoning.attacks.threat import Step, Threat
from advgraph.poisoning.graphs.canonical import edge_pairs
from advgraph.poisoning.graphs.changes import Changes
from advgraph.poisoning.graphs.flips import distinct_pairs

# Up to this many pairs, listing them all is cheaper than drawing and rejecting.
_LISTABLE = 200_000
_DRAWS = 200
# Many random values of a category cannot be used, so this many times the budget is drawn.
_SPARE = 16


@dataclass(frozen=True)
class NoSettings:
    """For an attack with nothing to set."""


def random_flips(threat: Threat, settings: NoSettings) -> Iterator[Step]:
    """Make as many changes as the threat allows, drawn uniformly.

    In a sparse graph a flip nearly always adds an edge. With targets, it touches one of them.
    """
    pairs = _draw(threat, threat.budget, threat.permits)
    yield Step(pairs, {}, _random_features(threat) if threat.features or threat.inject else None)


def dice(threat: Threat, settings: NoSettings) -> Iterator[Step]:
    """Delete edges within a class, and connect nodes of different classes, half and half.

    The attacker has only the training labels, so classes are a ridge classifier's guesses.
    """
    known = threat.known
    labels, edges = threat.ridge_labels().cpu(), edge_pairs(known.graph)
    inside = edges[:, labels[edges[0]] == labels[edges[1]]]
    if (focus := _focus(threat)) is not None:
        inside = inside[:, torch.isin(inside, focus).any(0)]
    inside = inside[:, torch.randperm(inside.shape[1], generator=threat.generator)[: threat.budget]]

    def across(pairs: Tensor) -> Tensor:
        linked = known.adjacency.has(pairs.to(known.device)).cpu()
        return (labels[pairs[0]] != labels[pairs[1]]) & ~linked

    added = _draw(threat, threat.budget - min(threat.budget // 2, inside.shape[1]), across)
    yield Step(torch.cat([inside[:, : threat.budget - added.shape[1]], added], 1), {})


def _focus(threat: Threat) -> Tensor | None:
    """The nodes at which a blind attacker works, if not all."""
    return threat.targets if threat.owned is None else threat.owned


def _draw(threat: Threat, count: int, allowed: Callable[[Tensor], Tensor]) -> Tensor:
    """Up to `count` distinct pairs, uniform among those `allowed`."""
    nodes, generator = threat.known.graph.num_nodes + threat.inject, threat.generator
    ends = torch.arange(nodes) if (focus := _focus(threat)) is None else focus
    if len(ends) * nodes <= max(_LISTABLE, 4 * count):
        pairs = distinct_pairs(torch.cartesian_prod(ends, torch.arange(nodes)).T)
        pairs = pairs[:, torch.randperm(pairs.shape[1], generator=generator)]
        return pairs[:, allowed(pairs)][:, :count]
    found = torch.empty(2, 0, dtype=torch.long)
    for _ in range(_DRAWS):
        pairs = torch.randint(nodes, (2, 2 * count + 100), generator=generator)
        if focus is not None:
            pairs[0] = ends[torch.randint(len(ends), pairs[0].shape, generator=generator)]
        found = distinct_pairs(torch.cat([found, pairs[:, allowed(pairs)]], 1))
        if found.shape[1] >= count:
            break
    return found[:, :count]


def _random_features(threat: Threat) -> Changes:
    """Set random entries, and random columns of each new node, to an end of their range."""
    ranges, random = Ranges.of(threat), np.random.default_rng(threat.seed)
    nodes, varying = threat.editable.cpu(), (ranges.low < ranges.high).nonzero()[:, 0].cpu()
    total, width = len(nodes) * len(varying), max(len(varying), 1)
    draws = threat.features * (_SPARE if ranges.categories else 1)
    at = torch.from_numpy(random.choice(total, min(draws, total), replace=False))
    entries = torch.stack([nodes[at // width], varying[at % width]]).to(threat.known.device)
    made, unset = ranges.affordable(entries, threat.known.x, threat.features)
    entries = torch.cat([entries[:, made], unset], 1).cpu()  # the other end of a 1 is 0
    now = Changes(entries=entries).old_values(threat.known.graph).to(ranges.low)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=threat.generator).to(now)

    by_entry = replace(ranges, low=ranges.low[entries[1]], high=ranges.high[entries[1]])
    return Changes(
        entries=entries,
        values=by_entry.best_end(noise(len(now)), now)[0],
        injected=ranges.new_rows(noise(threat.inject, len(ranges.low))),
    )
