"""The scanner's networks: a glance at the whole photograph, then a close look at candidates.

A region node is one cell of the photograph, with the backbone's features. Its edges join it to the
cells within two steps. On such a grid, passing messages is a convolution, with no edge list.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advgraph.patches.networks.backbones import Backbone
from advgraph.patches.scanner.regions import close_nodes, close_ups, grown, propose, reduced

WIDTH, ROUNDS = 64, 2
#: A candidate is looked at twice, with its box grown by these factors. The second is mirrored.
VIEWS = (1.0, 1.25)


@dataclass(frozen=True)
class Candidates:
    """The places in a photograph that are most like a patch.

    Attributes:
        evidence: ``(K, features)``, which the Bayesian head turns into probabilities.
        boxes: ``(K, 4)`` as shares of the photograph.
        heat: ``(rows, columns)``, each region node's probability of lying on a patch.
    """

    evidence: Tensor
    boxes: Tensor
    heat: Tensor


class Scaling(nn.Module):
    """Standardises the backbone's features."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))

    def fit(self, nodes: Tensor) -> None:
        """Take the mean and deviation from a sample, rounded as they will be saved."""
        spread, centre = torch.std_mean(nodes.flatten(0, -2).float(), 0)
        self.centre.copy_(centre.half())
        self.spread.copy_((spread + 1e-3).half())

    def forward(self, nodes: Tensor) -> Tensor:
        return (nodes - self.centre) / self.spread


class _Read(nn.Linear):
    """A first layer that, in training, is denied a random fifth of the features."""

    def forward(self, input: Tensor) -> Tensor:
        kept = F.dropout(torch.ones_like(self.weight[0]), 0.2, self.training)
        return F.gelu(F.linear(input, self.weight * kept, self.bias))


class _Round(nn.Module):
    """One round of message passing. Each direction of edge has weights of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.gather = nn.Conv2d(WIDTH, WIDTH, 5, padding=2, groups=WIDTH)
        self.update = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )

    def forward(self, state: Tensor) -> Tensor:
        return state + self.update(self.gather(state.movedim(-1, 1)).movedim(1, -1))


class RegionNetwork(nn.Module):
    """The glance: for each region node, whether it lies on a patch and how far that extends."""

    def __init__(self, features: int, rounds: int = ROUNDS) -> None:
        super().__init__()
        self.read = _Read(features, WIDTH)
        self.rounds = nn.Sequential(*(_Round() for _ in range(rounds)))
        self.answer = nn.Linear(WIDTH, 5)

    def forward(self, nodes: Tensor) -> Tensor:
        """From ``(B, rows, columns, features)`` to five numbers for each node.

        They are its log-odds, then the logarithms of its four distances to its picture's edges.
        """
        return self.answer(self.rounds(self.read(nodes))).float()


class CloseNetwork(nn.Module):
    """The close look: each of a close-up's nodes gives the log-odds that it shows a patch."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.read, self.answer = _Read(features, WIDTH), nn.Linear(WIDTH, 1)

    def forward(self, nodes: Tensor) -> Tensor:
        """From ``(K, 9, features)`` to ``(K, 9)``."""
        return self.answer(self.read(nodes))[..., 0].float()


def glancing(backbone: Backbone) -> Backbone:
    """The backbone as the glance reads it: without its last layer, which saves time."""
    return backbone.reading(backbone.layers[:-1])


class Committee(nn.Module):
    """Several pairs of networks, whose answers are averaged.

    Args:
        backbone: What they read. It is not kept.
        unseen: For each member, the lineages that it is never trained on.
    """

    #: The numbers that it gives the head for each candidate: the glance's and the look's log-odds.
    evidence = 2

    def __init__(self, backbone: Backbone, unseen: Sequence[Sequence[str]]) -> None:
        super().__init__()
        self.unseen = [tuple(names) for names in unseen]
        self.glance_scaling = Scaling(glancing(backbone).width)
        self.look_scaling = Scaling(backbone.width)
        self.glances = nn.ModuleList(RegionNetwork(glancing(backbone).width) for _ in unseen)
        self.looks = nn.ModuleList(CloseNetwork(backbone.width) for _ in unseen)

    def glance(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Each region node's logit ``(B, rows, columns)`` and reach ``(B, rows, columns, 4)``."""
        scaled = self.glance_scaling(nodes)
        answers = torch.stack([member(scaled) for member in self.glances]).mean(0)
        return answers[..., 0], answers[..., 1:].clamp(max=5).exp()

    def look(self, backbone: Backbone, pixels: Tensor, boxes: Tensor) -> Tensor:
        """The ``(K,)`` log-odds that each box shows a patch; the arguments are `close_ups`'s."""
        near, far = (close_ups(pixels, grown(boxes, factor)) for factor in VIEWS)
        scaled = self.look_scaling(close_nodes(backbone(torch.cat([near, far.flip(3)]))))
        logits = torch.stack([member(scaled) for member in self.looks])
        return logits.unflatten(1, (len(VIEWS), -1)).mean((0, 1, 3))

    def examine(self, backbone: Backbone, pixels: Tensor) -> Candidates:
        """Glance at a ``(1, 3, H, W)`` photograph, and look closely at what stands out."""
        logits, reach = self.glance(glancing(backbone)(reduced(pixels, backbone.stride)))
        boxes, peaks = propose(logits[0], reach[0])
        evidence = torch.stack([peaks, self.look(backbone, pixels, boxes)], 1)
        return Candidates(evidence, boxes, logits[0].sigmoid())

    def only(self, backbone: Backbone, member: int) -> Committee:
        """A committee of that one member, which shares its weights."""
        single = Committee(backbone, [])
        single.unseen = [self.unseen[member]]
        single.glance_scaling, single.look_scaling = self.glance_scaling, self.look_scaling
        single.glances.append(self.glances[member])
        single.looks.append(self.looks[member])
        return single
