"""A ridge classifier on S S X, whose training is a formula, and the gradient through it."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.effects import Effects
from advgraph.poisoning.engine.meta import Labelled
from advgraph.poisoning.engine.rows import MAX_ROW_ENTRIES, smoothed_rows
from advgraph.poisoning.engine.sparse import Sparse

#: The most nodes × classes. A gradient takes about 120 bytes for each.
MAX_LOGITS = 50_000_000
#: With more labels and more features than this, conjugate gradients replace the factorisation.
MAX_FACTORISED = 512
# Past this many labels the penalty grows with them, as a network's weight decay does.
_FEW_LABELS = 420
_TOLERANCE, _STEPS, _CHECK_EVERY = 1e-3, 400, 4


def compact(x: Sparse) -> Sparse | Tensor:
    """`x` in the form that multiplies faster: dense, if a quarter of its entries are set."""
    return x if 4 * len(x.col) < len(x) * x.width else x.dense()


class RidgeModel:
    """W = Hᵀ (K + ρ I)⁻¹ (Y − 1/classes), with H = (S S X)[L] and K = H Hᵀ.

    Args:
        adjacency: The graph.
        data: Features and training labels.
        penalty: ρ, as a multiple of `unit`.
        unit: By default the mean diagonal of K, and more with many labels.
        counts: How many times each training node counts; by default once.
        parts: Matrices whose sum is X, in place of `data.x`.

    Attributes:
        logits: S S X W, of shape (classes, nodes).
    """

    def __init__(
        self,
        adjacency: Adjacency,
        data: Labelled,
        penalty: float = 1.0,
        unit: Tensor | None = None,
        counts: Tensor | None = None,
        parts: Sequence[Sparse | Tensor] = (),
    ) -> None:
        (classes, labels), features = data.targets.shape, data.x.width
        if adjacency.nodes * classes > MAX_LOGITS:
            raise InputError(
                f"The ridge model takes at most {MAX_LOGITS:,} for nodes × classes, and this graph "
                f"has {adjacency.nodes:,} nodes and {classes:,} classes."
            )
        self.adjacency, self.nodes, self.parts = adjacency, data.nodes, parts or [compact(data.x)]
        centred = data.targets.T - 1 / classes
        self.root = torch.ones_like(centred[:, :1]) if counts is None else counts.sqrt()[:, None]
        small = min(labels, features) <= MAX_FACTORISED and labels * features <= MAX_ROW_ENTRIES
        self.rows = reduce(torch.add, map(self._rows, self.parts)) if small else None
        self.unit = self._unit() if unit is None else unit
        self.penalty = penalty * self.unit
        if self.rows is not None:
            H = self.rows if counts is None else self.rows * self.root
            gram = H @ H.T if labels <= features else H.T @ H
            gram.diagonal().add_(self.penalty)
            self.cholesky = torch.linalg.cholesky_ex(gram).L
        self.dual = self._solve(centred)
        self.weights = self._from_training(self.dual)
        self.hops = self._hops(self._embed(self.weights))
        self.logits = self.hops[2].T.contiguous()

    def _rows(self, part: Sparse | Tensor) -> Tensor:
        if isinstance(part, Sparse):
            return smoothed_rows(self.adjacency, part, self.nodes, 2)
        return self.adjacency.S.rows(self.nodes) @ (self.adjacency.S @ part)

    def _unit(self) -> Tensor:
        rows, labels = self.rows, len(self.nodes)
        if rows is None:  # Hᵀ times random unit columns has the same expected sum of squares
            signs = torch.randint(2, (labels, 16), generator=torch.Generator().manual_seed(0))
            rows = self._from_training((signs - 0.5).to(self.root) / 2)
        return (rows.square().sum() / labels).clamp_min(1e-12) * max(1, labels / _FEW_LABELS)

    def _embed(self, weights: Tensor) -> Tensor:
        """X `weights`."""
        return reduce(torch.add, (part @ weights for part in self.parts))

    def _collect(self, values: Tensor) -> Tensor:
        """Xᵀ `values`."""
        return reduce(torch.add, (part.T @ values for part in self.parts))

    def _hops(self, values: Tensor) -> list[Tensor]:
        once = self.adjacency.S @ values
        return [values, once, self.adjacency.S @ once]

    def _placed(self, values: Tensor) -> Tensor:
        """A row for each node: `values` on the training nodes, and zeros elsewhere."""
        zeros = values.new_zeros(self.adjacency.nodes, values.shape[1])
        return zeros.index_copy_(0, self.nodes, values)

    def _to_training(self, weights: Tensor) -> Tensor:
        """H `weights`."""
        if self.rows is None:
            return self._hops(self._embed(weights))[2].index_select(0, self.nodes)
        return self.rows @ weights

    def _from_training(self, values: Tensor) -> Tensor:
        """Hᵀ `values`."""
        if self.rows is None:
            return self._collect(self._hops(self._placed(values))[2])
        return self.rows.T @ values

    def _solve(self, values: Tensor) -> Tensor:
        """(K + ρ / counts)⁻¹ `values`; by Woodbury when labels outnumber features."""
        H, root, values = self.rows, self.root, values * self.root

        def times(v: Tensor) -> Tensor:
            return self._to_training(self._from_training(v * root)) * root + self.penalty * v

        if H is None:
            return conjugate_gradients(times, values) * root
        if len(H) <= H.shape[1]:
            return torch.cholesky_solve(values, self.cholesky) * root
        inner = torch.cholesky_solve(H.T @ (values * root), self.cholesky)
        return (values - (H @ inner) * root) / self.penalty * root

    def gradient(self, loss: Callable[[Tensor], Tensor]) -> tuple[Effects, Tensor]:
        """The exact gradient of `loss(logits)`, retraining included, and the loss.

        With Φ = S S X, α the dual weights, G = dLoss/dlogits and β = (K + ρ I)⁻¹ H Φᵀ G, the
        derivative by Φ is G' Wᵀ + E α (Φᵀ G')ᵀ, where G' = G − E β. Its rank is twice the classes.
        """
        with torch.enable_grad():
            logits = self.logits.detach().requires_grad_()
            value = loss(logits)
            direct = torch.autograd.grad(value, logits)[0].T.contiguous()
        by_weights = self._collect(self._hops(direct)[2])
        correction = self._solve(self._to_training(by_weights))
        pulled = by_weights - self._from_training(correction)
        residual = direct - self._placed(correction)
        sides = residual, self._placed(self.dual), self.hops[0], self._embed(pulled)
        weights = torch.cat([self.weights, pulled], 1)
        return Effects(self.adjacency, self._hops(torch.cat(sides, 1)), weights), value.detach()


def conjugate_gradients(times: Callable[[Tensor], Tensor], wanted: Tensor) -> Tensor:
    """Solve `times(v) = wanted` column by column, for a symmetric positive definite `times`."""
    tiny = torch.finfo(wanted.dtype).tiny
    scale = wanted.abs().amax(0).clamp_min(tiny)
    solution, residual, direction = torch.zeros_like(wanted), wanted / scale, wanted / scale
    size = residual.square().sum(0)
    enough = size * _TOLERANCE**2
    for step in range(1, _STEPS + 1):
        image = times(direction)
        length = size / (direction * image).sum(0).clamp_min(tiny)
        solution.addcmul_(direction, length)
        size, before = residual.addcmul_(image, -length).square().sum(0), size
        if step % _CHECK_EVERY == 0 and (size <= enough).all():
            break
        direction = residual.addcmul(direction, size / before.clamp_min(tiny))
    return solution * scale
