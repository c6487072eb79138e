"""A graph and its training labels, as the tensors that attackers and defenders compute with."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.meta import Labelled, train_surrogate
from advgraph.poisoning.engine.rows import smoothed_rows
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.engine.unrolling import Surrogate
from advgraph.poisoning.graphs.canonical import MASKS, Graph, updated
from advgraph.poisoning.graphs.labels import UNLABELLED

# The surrogate's fixed step size is stable up to about this mean squared length of its inputs.
_LARGEST_INPUT = 64.0


@dataclass(frozen=True, eq=False)
class Prepared:
    """Features, edges and training labels on a device. It holds no validation or test label.

    Attributes:
        graph: On the CPU, with labels 0, 1, ... on the training nodes and −1 elsewhere.
        train: The training nodes, on the CPU.
        device: Where to compute.
    """

    graph: Graph
    train: Tensor
    device: torch.device

    @classmethod
    def of(cls, graph: Graph, train: Tensor, device: torch.device) -> Prepared:
        """Hide all labels of a graph from `as_graph` but those of `train`."""
        y = torch.full_like(graph.y, UNLABELLED)
        y[train] = graph.y[train].unique(return_inverse=True)[1]
        seen = updated(graph, y=y, class_names={}, **dict.fromkeys(MASKS))
        return cls(seen, train, device)

    @cached_property
    def adjacency(self) -> Adjacency:
        """The graph's edges."""
        return Adjacency.from_edges(self.graph.edge_index.to(self.device), self.graph.num_nodes)

    @cached_property
    def x(self) -> Sparse:
        """The features as they are."""
        return Sparse.from_tensor(self.graph.x.to(self.device))

    @cached_property
    def targets(self) -> Tensor:
        """The training labels, one-hot, of shape (classes, training nodes)."""
        return one_hot(self.graph.y[self.train]).T.contiguous().to(self.device, torch.float32)

    @cached_property
    def data(self) -> Labelled:
        """Features and training labels, the features scaled down if they would derail training."""
        x, train = self.x, self.train.to(self.device)
        longest = self.adjacency.S @ (self.adjacency.S @ x.norms[:, None])  # bounds S S X's rows
        if longest[train].square().mean() > _LARGEST_INPUT:
            rows = smoothed_rows(self.adjacency, x, train, 2)
            excess = max(1, float(rows.double().square().sum(1).mean()) / _LARGEST_INPUT)
            x = Sparse(x.indptr, x.col, x.value / excess**0.5, x.width)
        return Labelled(x, train, self.targets)

    def fresh(self, surrogate: Surrogate, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """New initial weights for `surrogate`."""
        return surrogate.initial_weights(self.x.width, len(self.targets), generator)

    def pseudo_labels(self, surrogate: Surrogate, generator: torch.Generator) -> Tensor:
        """Eq. 5: what `surrogate` predicts once it is trained on this graph."""
        initial = self.fresh(surrogate, generator)
        run, _ = train_surrogate(self.adjacency, self.data, surrogate, initial)
        hidden = self.adjacency.S @ (self.data.x @ run.first)
        hidden = hidden.relu() if surrogate.activation == "relu" else hidden
        return self.completed((self.adjacency.S @ (hidden @ run.second)).argmax(1))

    def completed(self, guesses: Tensor) -> Tensor:
        """The true labels on the training nodes, and `guesses` on all others."""
        known = self.graph.y.to(self.device)
        return torch.where(known >= 0, known, guesses.to(self.device))
