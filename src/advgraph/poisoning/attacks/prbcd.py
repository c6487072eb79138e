"""PyG's projected randomised block coordinate descent (Geisler et al. 2021), as a reference."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from advgraph.core.device import seeded
from advgraph.core.errors import InputError, at_least
from advgraph.poisoning.attacks.evasion import FixedGCN
from advgraph.poisoning.attacks.threat import Step, Threat
from advgraph.poisoning.graphs.flips import distinct_pairs
from advgraph.poisoning.victims.fields import Hop

#: The most candidates, and the most edges beside them. Each takes about 1,100 bytes.
MAX_PAIRS = 10_000_000


@dataclass(frozen=True)
class PrbcdSettings:
    """PRBCD's settings."""

    block: int = 40  #: candidate pairs held at once, for each flip of the budget
    top_up: bool = True  #: add the likeliest other flips to a rounding that falls short

    def __post_init__(self) -> None:
        at_least(2, block=self.block)


class _Weighted(nn.Module):
    """The fixed model with the signature that PyG's attack calls.

    Its sums have a fixed order, and PyG's own have two terms at most, so CUDA repeats a result.
    """

    def __init__(self, fixed: FixedGCN) -> None:
        super().__init__()
        self.fixed = fixed

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        graph = Hop.whole(edge_index, edge_weight, len(x))
        S, value = graph.S, graph.symmetric(graph.S.value)
        return S.times(self.fixed.top(S.times(x, value)), value) + self.fixed.second_bias


def prbcd(threat: Threat, settings: PrbcdSettings) -> Iterator[Step]:
    """Attack the natural model's fixed weights; each of PRBCD's epochs is a query."""
    known, budget = threat.known, threat.budget
    nodes, edges = known.graph.num_nodes, known.graph.num_edges // 2
    if nodes * (nodes - 1) < 8 * budget:
        raise InputError("PRBCD samples its candidates, and this graph has too few pairs for that.")
    if settings.block * budget + edges > MAX_PAIRS:
        raise InputError(
            f"PRBCD would hold {settings.block * budget:,} candidates and {edges:,} edges, and its "
            f"limit is {MAX_PAIRS:,} in all. Lower its setting `block`, or use ridge."
        )
    if len(known.targets) < 2:
        raise InputError("PRBCD's margin loss needs training labels of two classes or more.")
    with warnings.catch_warnings(action="ignore"):  # PyG calls its contrib package experimental
        from torch_geometric.contrib.nn import PRBCDAttack

    fixed = FixedGCN.natural(threat)

    def margin(logits: Tensor, labels: Tensor, _: object) -> Tensor:
        """PyG's probability margin, with each node weighted as the threat says."""
        chances, right = (
            logits.softmax(1),
            labels[:, None] == torch.arange(logits.shape[1]).to(labels),
        )
        return (chances.masked_fill(right, 0).amax(1) - (chances * right).sum(1)) @ fixed.weights

    solver = PRBCDAttack(
        _Weighted(fixed),
        block_size=settings.block * budget,
        epochs=threat.queries,
        epochs_resampling=threat.queries * 4 // 5,
        loss=margin,
        log=False,
    )
    with seeded(threat.seed, known.device), torch.enable_grad():
        edge_index = known.graph.edge_index.to(known.device)
        flipped = solver.attack(fixed.embedded, edge_index, fixed.labels, budget)[1].cpu()
    if settings.top_up:
        order = solver.best_pert_edge_weight.argsort(descending=True, stable=True)
        flipped = torch.cat([flipped, solver.best_edge_index[:, order[:budget]]], 1)
    flipped = distinct_pairs(flipped)[:, :budget]
    for query in range(1, threat.queries + 1):
        yield Step(flipped if query == threat.queries else flipped[:, :0], {})
