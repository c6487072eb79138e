"""Momentum training of the linear surrogate, `logits = H W1 W2`, and its exact reverse pass.

H = (S S X)[L] holds the smoothed features of the training nodes L. With all weights in one matrix
Z, a step is Z' = Z + μ (Z − Z_before) − rate · gradient. The reverse pass obeys the same recurrence
backwards in time, with a Hessian-vector product in place of the gradient.

These matrices are small, so time goes with the number of operations. Each loop therefore writes
into buffers that are cut into steps beforehand. Errors have the shape (classes, |L|), which is the
fast layout for a softmax over few classes.
"""

import torch
from torch import Tensor

from advgraph.core.device import one_thread
from advgraph.poisoning.engine.unrolling import Surrogate

# Up to this many training nodes, an operation of a step takes a few microseconds.
_FEW_ROWS = 256


class ByNodes:
    """Training that follows H W1, for when there are fewer training nodes than features.

    Every gradient of W1 is Hᵀ times something, so the loops need only the kernel K = H Hᵀ.

    Args:
        surrogate: The training settings.
        rows: H.
        targets: One-hot training labels, of shape (classes, |L|).
        initial: W1 and W2 before the first step.
    """

    def __init__(
        self, surrogate: Surrogate, rows: Tensor, targets: Tensor, initial: tuple[Tensor, Tensor]
    ) -> None:
        steps, (classes, count) = surrogate.steps, targets.shape
        self.rows, self.start, self.kernel = rows, initial[0], rows @ rows.T
        self.step, self.carry = -surrogate.learning_rate / count, 1 + surrogate.momentum
        states = rows.new_empty(steps + 2, count + classes, surrogate.hidden)
        states[:2] = torch.cat([rows @ initial[0], initial[1].T])
        #: For each step, the errors E and then E K.
        self.errors = rows.new_empty(steps, 2, classes, count)
        self.states, self.chances = states[1:], []
        whole, hidden, hidden_t = states.unbind(), *_steps(self.states[:, :count])
        second, error = self.states[:, count:].unbind(), self.errors[:, 0].unbind()
        spread, spread_t = _steps(self.errors[:, 1])
        with one_thread(count <= _FEW_ROWS):
            for t in range(steps):
                self.chances.append(torch.mm(second[t], hidden_t[t]).softmax(0))
                torch.sub(self.chances[t], targets, out=error[t])
                torch.mm(error[t], self.kernel, out=spread[t])
                torch.lerp(whole[t], whole[t + 1], self.carry, out=whole[t + 2])
                hidden[t + 1].addmm_(spread_t[t], second[t], alpha=self.step)
                second[t + 1].addmm_(error[t], hidden[t], alpha=self.step)
        self._views = hidden, hidden_t, second, spread
        #: How far each step's gradient has moved the final weights.
        self.influence = surrogate.influence(count, rows)[-1, :, None, None]
        self.pulls = self.influence * self.states[:-1, count:]
        #: The final W1 is the first one plus Hᵀ times this.
        self.moved = self.errors[:, 0].flatten(0, 1).T @ self.pulls.flatten(0, 1)
        self.first, self.second = self.start.addmm(rows.T, self.moved), second[-1].T

    def row_gradient(self, first_grad: Tensor, second_grad: Tensor) -> Tensor:
        """dLoss/dH, from the gradients by the final W1 and W2."""
        hidden, hidden_t, second, spread = self._views
        errors, steps, count = self.errors[:, 0], len(self.errors), len(self.rows)
        # The final W1 reads every step's E and W2 directly. Its part in each is known in advance.
        seed = self.rows @ first_grad
        d_errors = (self.pulls @ seed.T).unbind()
        d_seconds = ((errors @ seed) * self.influence).unbind()
        # Entry t is the adjoint of the weights before step t.
        adjoints = self.states.new_empty(steps + 2, *self.states.shape[1:])
        adjoints[-2:], adjoints[-2, count:] = 0, second_grad.T
        whole, by_second = adjoints.unbind(), adjoints[:, count:].unbind()
        by_hidden, by_hidden_t = _steps(adjoints[:, :count])
        d_spreads = torch.empty_like(errors, memory_format=torch.contiguous_format)
        d_spread, error_t = d_spreads.unbind(), errors.mT.unbind()
        with one_thread(count <= _FEW_ROWS):
            for t in reversed(range(steps)):
                torch.mm(second[t], by_hidden_t[t + 1], out=d_spread[t])
                d_errors[t].addmm_(d_spread[t], self.kernel, alpha=self.step)
                d_errors[t].addmm_(by_second[t + 1], hidden_t[t], alpha=self.step)
                d_logits = _through_softmax(d_errors[t], self.chances[t])
                torch.lerp(whole[t + 2], whole[t + 1], self.carry, out=whole[t])
                by_hidden[t].addmm_(d_logits.T, second[t])
                by_hidden[t].addmm_(error_t[t], by_second[t + 1], alpha=self.step)
                by_second[t].add_(d_seconds[t]).addmm_(d_logits, hidden[t])
                by_second[t].addmm_(spread[t], by_hidden[t + 1], alpha=self.step)
        by_kernel = errors.flatten(0, 1).T @ d_spreads.flatten(0, 1)
        at_start = by_hidden[0].sub(by_hidden[1], alpha=self.carry - 1)
        # Built as its transpose, the layout in which the features multiply it.
        total = self.rows.T @ (by_kernel + by_kernel.T).mul_(self.step)
        return total.addmm_(self.start, at_start.T).addmm_(first_grad, self.moved.T).T


class ByFeatures:
    """Training that follows W1, for many training nodes. It takes the arguments of `ByNodes`.

    Only the weights of each step are kept, so memory does not grow with steps × nodes.
    """

    def __init__(
        self, surrogate: Surrogate, rows: Tensor, targets: Tensor, initial: tuple[Tensor, Tensor]
    ) -> None:
        self.rows, self.targets, self.parts = rows, targets, [rows.shape[1], len(targets)]
        self.step, self.carry = -surrogate.learning_rate / len(rows), 1 + surrogate.momentum
        self.history: list[tuple[Tensor, Tensor, Tensor]] = []
        before = now = torch.cat([initial[0], initial[1].T])
        for _ in range(surrogate.steps):
            first, second = now.split(self.parts)
            slope = (second @ first.T @ rows.T).softmax(0).sub_(targets) @ rows
            self.history.append((first, second, slope))
            gradient = torch.cat([slope.T @ second, slope @ first])
            before, now = now, before.lerp(now, self.carry).add_(gradient, alpha=self.step)
        self.first, self.second = now[: self.parts[0]], now[self.parts[0] :].T

    def row_gradient(self, first_grad: Tensor, second_grad: Tensor) -> Tensor:
        """dLoss/dH, from the gradients by the final W1 and W2."""
        now = torch.cat([first_grad, second_grad.T])
        after, total = torch.zeros_like(now), self.rows.new_zeros(self.rows.shape)
        for first, second, slope in reversed(self.history):
            by_first, by_second = (now * self.step).split(self.parts)
            weights, d_slope = second @ first.T, (second @ by_first.T).addmm_(by_second, first.T)
            chances = (weights @ self.rows.T).softmax(0)
            d_logits = _through_softmax(d_slope @ self.rows.T, chances)
            total.addmm_(d_logits.T, weights).addmm_(chances.sub_(self.targets).T, d_slope)
            d_weights = d_logits @ self.rows
            to_first = (d_weights.T @ second).addmm_(slope.T, by_second)
            to_second = (d_weights @ first).addmm_(slope, by_first)
            after, now = now, after.lerp(now, self.carry).add_(torch.cat([to_first, to_second]))
        return total


def _steps(stacked: Tensor) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """Each step's matrix, and each one's transpose."""
    return stacked.unbind(), stacked.mT.unbind()


def _through_softmax(grad: Tensor, chances: Tensor) -> Tensor:
    return torch._softmax_backward_data(grad, chances, 0, grad.dtype)
