"""An attack through a model's own gradients, defence included.

It is projected randomised block descent (Geisler et al. 2021) with three changes. New candidates
are bred from the flips that already work, the loss is the expected accuracy, and the fractional
flips are pushed towards 0 and 1, so that little is lost when they are rounded.
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from advgraph.core.errors import InputError, at_least
from advgraph.core.progress import progress
from advgraph.poisoning.attacks.threat import Threat
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.graphs.canonical import degrees, edge_pairs
from advgraph.poisoning.graphs.flips import Flips
from advgraph.poisoning.victims.balance import node_weights
from advgraph.poisoning.victims.interface import Trained

_SMALLEST_BLOCK, _LARGEST_BLOCK = 2_000, 1_000_000
_GROUP, _POOL = 8, 96  # nodes that choose their partners from one random pool, and its size


@dataclass(frozen=True)
class AdaptiveSettings:
    """The adaptive attack's settings. The defaults were tuned on Cora-ML and generated graphs."""

    steps: int = 60  #: gradients taken
    block: int = 20  #: new pairs tried in a step, for each flip of the budget
    rate: float = 0.5  #: how far a typical useful pair moves in a step, of the way from 0 to 1
    confidence: float = 0.85  #: how often the attacker takes the clean model to be right
    softest: float = 0.35  #: the factor on the logits at first; a soft loss sees distant gains
    sharpest: float = 5.0  #: the factor at last; a sharp loss counts errors
    rounding: float = 0.2  #: how hard, at the end, fractional flips are pushed to 0 and 1

    def __post_init__(self) -> None:
        at_least(1, steps=self.steps, block=self.block)
        if not all(0 < value < math.inf for value in (self.rate, self.softest, self.sharpest)):
            raise InputError("rate, softest and sharpest must be positive.")
        if not (0 < self.confidence < 1 and 0 <= self.rounding < math.inf):
            raise InputError("confidence must lie between 0 and 1, and rounding be 0 or more.")


@dataclass(frozen=True, eq=False)
class Adaptive:
    """What the adaptive attack found.

    Attributes:
        flips: The whole budget, unless gradients are missing or too few pairs may be flipped.
        gradients: `missing` if the model has none by its edge weights; there are then no flips.
            `masked` if most are zero or not finite, or if they lead to no more harm than random
            flips do. In both cases, a low error is no sign of robustness.
    """

    flips: Flips
    gradients: Literal["ok", "masked", "missing"]


class _Objective:
    """The accuracy that the attacker expects on the nodes that it aims at."""

    def __init__(
        self, threat: Threat, model: Trained, confidence: float, labels: Tensor | None
    ) -> None:
        graph, self.model = threat.known.graph, model
        self.edges = edge_pairs(graph)
        self.aimed = (
            (graph.y < 0).nonzero()[:, 0] if threat.targets is None else threat.targets.cpu()
        )
        with torch.no_grad():
            clean = _finite(model.logits(None, graph.edge_index)).cpu()
        self.scale, sure = (_calibration(clean[graph.y < 0], each) for each in (0.8, confidence))
        believed = (clean[self.aimed] * sure).softmax(1)
        if threat.targets is not None:  # a target is to be turned, however unsure the model is
            believed = (believed == believed.amax(1, keepdim=True)).float()
        if labels is not None:
            believed = (labels[self.aimed, None] == model.classes).float()
        shares = node_weights(believed.argmax(1)) if model.run.balanced else 1 / len(believed)
        self.believed = (believed.T * shares).T.to(model.device)

    def logits(self, pairs: Tensor, weights: Tensor) -> Tensor:
        """The model's calibrated logits when the graph is `pairs`, with these weights."""
        both = torch.cat([pairs, pairs.flip(0)], 1)
        return _finite(self.model.logits(None, both, weights.repeat(2))) * self.scale

    def __call__(self, logits: Tensor, sharpness: float) -> Tensor:
        return ((logits[self.aimed] * sharpness).softmax(1) * self.believed).sum()

    @torch.no_grad()
    def after(self, flips: Tensor) -> float:
        """The expected accuracy once `flips` are made for real."""
        pairs = Flips.at_once(torch.cat([self.edges, flips], 1)).net().pairs
        return float(self(self.logits(pairs, torch.ones(pairs.shape[1])), 10.0))


def _finite(logits: Tensor) -> Tensor:
    return logits.nan_to_num(0.0, 1e4, -1e4)


def _calibration(logits: Tensor, confidence: float) -> float:
    """The factor on `logits` at which the mean largest probability is about `confidence`."""
    logits = logits[:: 1 + len(logits) // 2_000]
    factors = torch.logspace(-2, 2, 41) / (logits - logits.mean(1, True)).std().clamp_min(1e-12)
    sure = torch.stack([(logits * factor).softmax(1).amax(1).mean() for factor in factors])
    return float(factors[(sure - confidence).abs().argmin()])


class _Breeder:
    """Proposes pairs that are not edges yet. All of its work is on the CPU."""

    def __init__(self, threat: Threat, model: Trained) -> None:
        graph = threat.known.graph
        self.model, self.random, self.nodes = model, threat.generator, graph.num_nodes
        self.controlled = None if threat.controlled is None else threat.controlled.cpu()
        self.threat = threat
        self.reach = (degrees(graph) + 1.0).rsqrt()[:, None]
        self.neighbours = Adjacency.from_edges(graph.edge_index, self.nodes).looped

    def anyone(self, *shape: int) -> Tensor:
        """Random nodes."""
        return torch.randint(self.nodes, shape, generator=self.random)

    def partners(self, *shape: int) -> Tensor:
        """Random nodes that the attacker may link to any other."""
        if self.controlled is None:
            return self.anyone(*shape)
        return self.controlled[torch.randint(len(self.controlled), shape, generator=self.random)]

    def _drawn(self, weights: Tensor, count: int) -> Tensor:
        return torch.multinomial(weights + 1e-20, count, True, generator=self.random)

    def _next_to(self, nodes: Tensor) -> Tensor:
        graph = self.neighbours
        counts = graph.counts[nodes]
        at = graph.indptr[nodes] + (torch.rand(len(nodes), generator=self.random) * counts).long()
        return graph.col[at.clamp_max(len(graph.col) - 1)]

    def _matched(self, wants: Tensor, gives: Tensor, first: Tensor, pool: Tensor) -> Tensor:
        """For each node in a row of `first`, the best partner in the same row of `pool`.

        A message from j moves i's logits towards j's, which gives a guess at a pair's worth.
        """
        ours, theirs = torch.cat([wants, gives], 1)[first], torch.cat([gives, wants], 1)[pool]
        return torch.stack([first, pool.gather(1, (ours @ theirs.mT).argmax(2))]).flatten(1)

    def propose(self, count: int, held: Tensor, logits: Tensor, pull: Tensor) -> Tensor:
        """Candidates, given the pairs `held`, and the loss's fall with each logit, `pull`."""
        groups = count // (8 * _GROUP) + 1
        part, wants = groups * _GROUP, pull * self.reach
        loud, sure = ((v - v.mean(1, True)) * self.reach for v in (logits, logits.softmax(1)))
        ends = held.flatten() if held.numel() else self.partners(part)
        parents = ends[torch.randint(len(ends), (4, part), generator=self.random)]
        drawn = self._drawn(wants.norm(dim=1), 5 * part + groups * _POOL)
        exposed, pool = drawn[: 5 * part].view(5, part), drawn[5 * part :].view(groups, -1)
        if self.controlled is not None:
            pool = self.partners(groups, _POOL)
        mutual = torch.cat([exposed[:2], parents[:1]]).view(groups, -1)
        kinds = [
            self._matched(wants, sure, mutual, pool),
            self._matched(wants, loud, exposed[2].view(groups, -1), self.partners(groups, _POOL)),
            torch.stack([exposed[3], parents[1]]),
            parents[2:],
            torch.stack([exposed[4], self._next_to(self._next_to(exposed[4]))]),
            torch.stack([self.anyone(part), self.partners(part)]),
        ]
        return torch.cat(kinds, 1)

    def usable(self, pairs: Tensor, taken: Tensor) -> Tensor:
        """The distinct, permitted `pairs` that are not `taken` and would reach the model."""
        pairs = pairs[
            :,
            (pairs[0] != pairs[1]) & self.threat.permits(pairs.to(self.threat.known.device)).cpu(),
        ]
        keys = (pairs.amin(0) * self.nodes + pairs.amax(0)).unique()
        keys = keys[~torch.isin(keys, taken[0] * self.nodes + taken[1], assume_unique=True)]
        pairs = torch.stack([keys // self.nodes, keys % self.nodes])
        return pairs[:, self.model.lets_through(pairs)]


def project(amounts: Tensor, budget: int) -> Tensor:
    """The nearest point to `amounts` whose entries lie in [0, 1] and sum to at most `budget`."""
    if amounts.clamp(0, 1).sum() <= budget:
        return amounts.clamp(0, 1)
    positive = amounts[amounts > 0]
    low, high = 0.0, float(positive.max())
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if (positive - middle).clamp_(0, 1).sum() > budget else (low, middle)
        )
    return (amounts - high).clamp_(0, 1)


def adaptive(
    threat: Threat,
    model: Trained,
    settings: AdaptiveSettings | None = None,
    labels: Tensor | None = None,
) -> Adaptive:
    """Choose the flips that most lower the accuracy of `model` itself.

    The weights of most models stay fixed, which makes this an evasion attack. For a model whose
    `through_training` is set, it is poisoning too.

    Args:
        threat: Gives the graph, the budget, the seed, the targets and the controlled nodes.
            Only edges are changed, so it must add no node.
        model: Trained on the threat's graph.
        settings: By default `AdaptiveSettings()`.
        labels: Every node's true label, for an attacker who knows more than the threat allows.
            Without them, the attacker believes the clean model.
    """
    settings = settings or AdaptiveSettings()
    objective, breeder = (
        _Objective(threat, model, settings.confidence, labels),
        _Breeder(threat, model),
    )
    edges, budget = objective.edges, threat.budget
    nothing, fixed = edges[:, :0], edges.shape[1]
    if not budget or not len(objective.aimed):
        return Adaptive(Flips.at_once(nothing), "ok")
    size = min(max(settings.block * budget, _SMALLEST_BLOCK), max(_LARGEST_BLOCK, 2 * budget))
    removable = threat.permits(edges.to(threat.known.device)).cpu()
    # The block is every edge, which may be removed, and then the candidates for adding.
    anywhere = torch.stack([breeder.anyone(size), breeder.partners(size)])
    pairs = torch.cat([edges, breeder.usable(anywhere, edges)], 1)
    amount = torch.zeros(pairs.shape[1])
    shuffled = fixed + torch.randperm(len(amount) - fixed, generator=threat.generator)
    by_chance = objective.after(pairs[:, shuffled[:budget]])
    best, lowest, masked = nothing, math.inf, False
    for step in progress(range(1, settings.steps + 1), "Adaptive attack"):
        done = step / settings.steps
        with torch.enable_grad():
            amount.requires_grad_()
            logits = objective.logits(pairs, torch.cat([1 - amount[:fixed], amount[fixed:]]))
            loss = objective(logits, settings.softest ** (1 - done) * settings.sharpest**done)
            slope = None
            if loss.requires_grad:
                slope, pull = torch.autograd.grad(loss, [amount, logits], allow_unused=True)
        if slope is None:
            return Adaptive(Flips.at_once(nothing), "missing")
        gain, amount = -slope.nan_to_num(0.0, 0.0, 0.0), amount.detach()
        if step == 1:
            touching = torch.isin(pairs[:, fixed:], objective.aimed).any(0)
            masked = bool((gain[fixed:][touching] == 0).float().mean() > 0.5)
        gain[:fixed] *= removable
        usual = gain.topk(min(budget, len(gain))).values.mean().clamp_min(1e-30)
        move = (gain / usual).clamp_(-3, 3) + settings.rounding * done * (2 * amount - 1)
        wish = amount + settings.rate * move
        wish[:fixed].masked_fill_(~removable, -math.inf)
        amount = project(wish, budget)
        if step == settings.steps or (2 * done >= 1 and step % 5 == 0):
            top = wish.topk(min(budget, len(wish) - int((~removable).sum()))).indices
            if (value := objective.after(pairs[:, top])) < lowest:
                best, lowest = pairs[:, top], value
        kept = amount > 0
        kept[:fixed] = True
        kept[wish.topk(min(2 * budget, len(wish))).indices] = True
        held = pairs[:, fixed:][:, amount[fixed:] > 0]
        bred = breeder.propose(size, held, logits.detach().cpu(), -pull.cpu())
        pairs, amount = pairs[:, kept], amount[kept]
        new = breeder.usable(bred, pairs)
        pairs, amount = torch.cat([pairs, new], 1), torch.cat([amount, torch.zeros(new.shape[1])])
    return Adaptive(Flips.at_once(best), "masked" if masked or lowest >= by_chance else "ok")
