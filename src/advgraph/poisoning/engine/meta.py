"""Eq. 4: the gradient of an attack loss by the graph, through the surrogate's training."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.gradient import Gradient
from advgraph.poisoning.engine.linear import ByFeatures, ByNodes
from advgraph.poisoning.engine.rows import MAX_ROW_ENTRIES, Rows, RowTerm
from advgraph.poisoning.engine.sparse import Sparse, block_width
from advgraph.poisoning.engine.unrolling import Reversal, Surrogate, Unrolled

#: A gradient holds about two dense factors with this many entries, 8 GB in all.
MAX_FACTOR_ENTRIES = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Labelled:
    """Features, the training nodes, and their one-hot labels of shape (classes, |L|)."""

    x: Sparse
    nodes: Tensor
    targets: Tensor


@dataclass(frozen=True, eq=False)
class Forward:
    """One pass of a two-layer GCN, S act(S X W1) W2, with the input and output of each S."""

    embedded: Tensor
    smoothed: Tensor
    messages: Tensor
    logits: Tensor

    @classmethod
    def run(cls, S: Sparse, embedded: Tensor, top: Callable[[Tensor], Tensor]) -> Forward:
        """Propagate `embedded` = X W1, with `top` as everything between the two layers' S."""
        smoothed = S @ embedded
        messages = top(smoothed)
        return cls(embedded, smoothed, messages, S @ messages)

    def factors(
        self, loss: Tensor, *others: Tensor
    ) -> tuple[list[tuple[Tensor, Tensor]], list[Tensor]]:
        """The factors (P, Q) of dLoss/dS with the weights held fixed, and dLoss/d`others`."""
        grads = torch.autograd.grad(loss, [self.logits, self.smoothed, *others])
        inputs = self.messages.detach(), self.embedded.detach()
        return list(zip(grads, inputs, strict=False)), list(grads[2:])


def train_surrogate(
    adjacency: Adjacency, data: Labelled, surrogate: Surrogate, initial: tuple[Tensor, Tensor]
) -> tuple[ByNodes | ByFeatures | Unrolled, Rows]:
    """Train from `initial` weights. Also returns the smoothed features that training read."""
    start = initial[0].to(data.targets), initial[1].to(data.targets)
    with torch.inference_mode():
        if surrogate.activation == "linear":
            rows = Rows(adjacency, data.x, data.nodes, 2)
            kind = ByNodes if len(data.nodes) <= 2 * data.x.width else ByFeatures
            return kind(surrogate, rows.values, data.targets, start), rows
        if len(data.nodes) * adjacency.nodes > MAX_ROW_ENTRIES:
            raise InputError(
                f"The ReLU surrogate takes at most {MAX_ROW_ENTRIES:,} for nodes × training "
                "nodes. Use the linear surrogate."
            )
        mixing, nodes = adjacency.S.rows(data.nodes).compact()
        rows = Rows(adjacency, data.x, nodes, 1)
        return Unrolled(surrogate, rows.values, mixing, data.targets, start), rows


def meta_gradient(
    adjacency: Adjacency,
    data: Labelled,
    surrogate: Surrogate,
    initial: tuple[Tensor, Tensor],
    loss: Callable[[Tensor, Callable[[Adjacency], Tensor]], Tensor],
    smoothness: float = 0.0,
    affinity: Tensor | None = None,
) -> Gradient:
    """Train the surrogate on `adjacency`, then differentiate `loss` through all of its steps.

    Args:
        adjacency: The current graph.
        data: Features and training labels.
        surrogate: The model and its training.
        initial: W1 and W2 before training.
        loss: Takes the trained model's logits on `adjacency`, of shape (classes, nodes), and a
            function that gives the same model's logits on another graph.
        smoothness: The weight of Eq. 8, which is added to `loss`.
        affinity: As `Gradient` takes it; needed with `smoothness`.
    """
    if adjacency.nodes * min(len(data.nodes), 3 * data.x.width) > MAX_FACTOR_ENTRIES:
        raise InputError(
            f"A meta-gradient takes at most {MAX_FACTOR_ENTRIES:,} for nodes × training nodes, or "
            "for 3 × nodes × features. Use fewer of either, or the ridge attack."
        )
    run, rows = train_surrogate(adjacency, data, surrogate, initial)
    with torch.enable_grad():
        first, second = run.first.clone().requires_grad_(), run.second.clone().requires_grad_()
        linear = not isinstance(run, Unrolled)
        # Without a ReLU, W1 W2 can go first, and the factors have the rank of the classes.
        embedded = data.x @ (first @ second if linear else first)

        def forward(graph: Adjacency) -> Forward:
            return Forward.run(graph.S, embedded, lambda h: h if linear else h.relu() @ second)

        here = forward(adjacency)
        value = loss(here.logits.T.contiguous(), lambda g: forward(g).logits.T.contiguous())
        factors, (first_grad, second_grad) = here.factors(value, first, second)
    with torch.inference_mode():
        if isinstance(run, Unrolled):
            reversal = run.reverse(first_grad, second_grad)
            factors.append(_second_layer(adjacency, data, run, reversal, first_grad))
            grad = reversal.rows
        else:
            grad = run.row_gradient(first_grad, second_grad)
        if not rows.tall:
            return Gradient(adjacency, data.x, factors, RowTerm(rows, grad), smoothness, affinity)
        (left, x), *others = rows.factors(grad)
        return Gradient(adjacency, data.x, [*factors, (left.sub_(x, alpha=smoothness), x), *others])


def _second_layer(
    adjacency: Adjacency, data: Labelled, run: Unrolled, reversal: Reversal, first_grad: Tensor
) -> tuple[Tensor, Tensor]:
    """The ReLU surrogate's term for the rows S[L] that its second layer reads during training.

    A new edge would bring in the hidden units of any node at every step, so they are replayed.
    """
    hidden = len(run.second)
    moved = torch.tensordot(run.influence[:-1].T, reversal.pushes, 1)
    total = first_grad.new_zeros(adjacency.nodes, len(data.nodes))
    chunk = max(1, block_width(16 * adjacency.nodes) // hidden)
    for start in range(0, len(run.steps), chunk):
        span = slice(start, min(start + chunk, len(run.steps)))
        weights = run.start.T + run.history[span] @ run.rows
        directions = run.influence[-1, span, None, None] * first_grad.T + moved[span] @ run.rows
        active, d_active = (
            adjacency.S @ (data.x @ w.flatten(0, 1).T) for w in (weights, directions)
        )
        d_active.mul_(active.relu_().sign())
        second, error = (torch.stack([step[i] for step in run.steps[span]]) for i in (1, 3))
        d_second, d_error = torch.stack(reversal.second[span]), torch.stack(reversal.errors[span])
        total.addmm_(active, (second @ d_error + d_second @ error).flatten(0, 1))
        total.addmm_(d_active, (second @ error).flatten(0, 1))
    return torch.zeros_like(total).scatter_(0, data.nodes[None], 1), total
