"""A trained GCN with its weights held fixed, as a function of the graph alone."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from advgraph.poisoning.attacks.threat import SEED_OFFSET, Threat
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.gradient import Gradient
from advgraph.poisoning.engine.meta import Forward
from advgraph.poisoning.engine.prepared import Prepared
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.graphs.splits import Split
from advgraph.poisoning.victims.batches import Network, train_together
from advgraph.poisoning.victims.networks import GCN
from advgraph.poisoning.victims.training import Run


@dataclass(frozen=True, eq=False)
class FixedGCN:
    """The weights of a `gcn` victim, with X W1 multiplied out, and the labels to defend."""

    x: Sparse
    embedded: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor
    labels: Tensor
    weights: Tensor  #: each node's share of the loss

    @classmethod
    def of(cls, known: Prepared, model: nn.Module, labels: Tensor) -> FixedGCN:
        """Freeze `model`. Nodes whose label is −1 stay out of the loss."""
        state = model.state_dict()
        first, *rest = (state[name][0] for name in ("first", "first_bias", "second", "second_bias"))
        x, weights = known.x, (labels >= 0) / (labels >= 0).sum()
        return cls(x, x @ first, rest[0], rest[1], rest[2], labels, weights)

    @classmethod
    def natural(cls, threat: Threat) -> FixedGCN:
        """The attacker's own GCN, with its predictions on the clean graph as the labels."""
        known, nothing = threat.known, threat.known.train[:0]
        run = Run(known.graph, Split(known.train, nothing, nothing), threat.seed + SEED_OFFSET)
        model = train_together(GCN, [run], known.device).requires_grad_(False)
        x, edges = known.graph.x, known.graph.edge_index.to(known.device)
        guesses = Network(model, x, known.device)(x, edges, None).argmax(1)
        fixed = cls.of(known, model, known.completed(guesses))
        if threat.targets is None and not threat.balanced:
            return fixed
        return replace(fixed, weights=threat.aim(fixed.labels))

    def top(self, smoothed: Tensor) -> Tensor:
        """Everything between the two layers' message passing."""
        return (smoothed + self.first_bias).relu() @ self.second

    @torch.enable_grad()
    def gradient(self, adjacency: Adjacency) -> tuple[Gradient, Tensor]:
        """The gradient of the attack loss, minus the mean cross-entropy, and that loss."""
        forward = Forward.run(adjacency.S, self.embedded.detach().requires_grad_(), self.top)
        logits = (forward.logits + self.second_bias).T[None]
        losses = cross_entropy(logits, self.labels[None], ignore_index=-1, reduction="none")
        loss = -losses[0] @ self.weights
        return Gradient(adjacency, self.x, forward.factors(loss)[0]), loss.detach()
