"""Ridge classifiers on S S X, whose training is a formula, and the gradient through it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.gradient import Gradient
from advgraph.poisoning.engine.meta import Labelled
from advgraph.poisoning.engine.rows import smoothed_rows


class RidgeModels:
    """W = Hᵀ (K + ρ I)⁻¹ (Y − 1/classes) with H = (S S X)[L], for each penalty ρ.

    Attributes:
        logits: S S X W, of shape (penalties, classes, nodes).
        unit: What the penalties are multiples of; unless given, the mean diagonal of K = H Hᵀ.
    """

    def __init__(
        self,
        adjacency: Adjacency,
        data: Labelled,
        penalties: Sequence[float],
        unit: Tensor | None = None,
    ) -> None:
        self.adjacency, self.data = adjacency, data
        self.rows = H = smoothed_rows(adjacency, data.x, data.nodes, 2)
        self.unit = H.square().sum(1).mean().clamp_min(1e-12) if unit is None else unit
        self.penalties = (H.new_tensor(penalties) * self.unit)[:, None, None]
        gram = H @ H.T if len(H) <= H.shape[1] else H.T @ H
        self.cholesky = torch.linalg.cholesky_ex(
            gram + self.penalties * torch.eye(len(gram), device=H.device)
        ).L
        centred = data.targets.T - 1 / len(data.targets)
        self.dual = self._solve(centred.repeat(1, len(penalties)))
        self.embedded = data.x @ (H.T @ self.dual)
        self.smoothed = adjacency.S @ self.embedded
        logits = (adjacency.S @ self.smoothed).T.contiguous()
        self.logits = logits.view(len(penalties), -1, adjacency.nodes)

    def _solve(self, values: Tensor) -> Tensor:
        """(K + ρ I)⁻¹ on each model's columns; by Woodbury when labels outnumber features."""
        H, values = self.rows, values.unflatten(1, (len(self.penalties), -1)).transpose(0, 1)
        if len(H) <= H.shape[1]:
            solved = torch.cholesky_solve(values, self.cholesky)
        else:
            inner = torch.cholesky_solve(H.T @ values, self.cholesky)
            solved = (values - H @ inner) / self.penalties
        return solved.transpose(0, 1).flatten(1)

    def gradient(self, loss: Callable[[Tensor], Tensor]) -> tuple[Gradient, Tensor]:
        """The exact gradient of `loss(logits)` by the graph, retraining included, and the loss.

        With Φ = S S X, α the dual weights, G = dLoss/dlogits and β = (K + ρ I)⁻¹ H Φᵀ G, the
        derivative by Φ is G' Wᵀ + E α (Φᵀ G')ᵀ, where G' = G − E β. Its rank is twice the classes.
        """
        S, x, train = self.adjacency.S, self.data.x, self.data.nodes
        with torch.enable_grad():
            logits = self.logits.detach().requires_grad_()
            value = loss(logits)
            direct = torch.autograd.grad(value, logits)[0].flatten(0, 1).T.contiguous()
        by_weights = x.T @ (S @ (S @ direct))
        correction = self._solve(self.rows @ by_weights)
        residual = direct.index_add_(0, train, correction, alpha=-1)
        pulled = x @ (by_weights - self.rows.T @ correction)
        dual = torch.zeros_like(residual).index_copy_(0, train, self.dual)
        factors = [
            (residual, self.smoothed),
            (S @ residual, self.embedded),
            (dual, S @ pulled),
            (S @ dual, pulled),
        ]
        return Gradient(self.adjacency, x, factors), value.detach()
