"""One transition of Hamiltonian Monte Carlo: leapfrog steps, then the Metropolis correction."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Target:
    """A distribution to sample. Both functions take one row per chain, shape ``(chains, size)``.

    Attributes:
        log_density: Returns the log density up to a constant, shape ``(chains,)``.
        gradient: Returns its gradient, shape ``(chains, size)``.
        automatic: Whether the gradient differentiates the log density, and so evaluates it too.
    """

    log_density: Callable[[Tensor], Tensor]
    gradient: Callable[[Tensor], Tensor]
    automatic: bool = False

    @classmethod
    def by_autograd(cls, log_density: Callable[[Tensor], Tensor]) -> Target:
        """Make a target whose gradient comes from automatic differentiation."""

        def gradient(position: Tensor) -> Tensor:
            with torch.enable_grad():
                position = position.detach().requires_grad_()
                return torch.autograd.grad(log_density(position).sum(), position)[0]

        return cls(log_density, gradient, automatic=True)


@dataclass(frozen=True)
class State:
    """Where the chains stand: ``position`` and ``gradient`` ``(chains, size)``, and the density."""

    position: Tensor
    log_density: Tensor
    gradient: Tensor

    @classmethod
    def at(cls, target: Target, position: Tensor) -> State:
        """Evaluate ``target`` at ``position``."""
        return cls(position, target.log_density(position), target.gradient(position))


def leapfrog(
    target: Target, state: State, momentum: Tensor, step_size: Tensor, steps: int
) -> tuple[State, Tensor]:
    r"""Follow :math:`H = -\log p(\omega) + \|m\|^2 / 2` (Berenbeim et al. 2024, section 3.3.2).

    A step size per coordinate is the same as a diagonal mass matrix (Neal 2011).

    Args:
        target: The distribution.
        state: The start.
        momentum: Shape ``(chains, size)``.
        step_size: Broadcasts to ``(chains, size)``.
        steps: At least 1.

    Returns:
        The state and the momentum at the end of the trajectory.
    """
    momentum = torch.addcmul(momentum, step_size, state.gradient, value=0.5)
    position = torch.addcmul(state.position, step_size, momentum)
    for _ in range(steps - 1):
        momentum.addcmul_(step_size, target.gradient(position))
        position.addcmul_(step_size, momentum)
    end = State.at(target, position)
    return end, momentum.addcmul_(step_size, end.gradient, value=0.5)


def hamiltonian(state: State, momentum: Tensor) -> Tensor:
    """Return each chain's potential plus kinetic energy, shape ``(chains,)``."""
    return 0.5 * momentum.square().sum(-1) - state.log_density


def transition(
    target: Target, state: State, step_size: Tensor, steps: int, generator: torch.Generator
) -> tuple[State, Tensor]:
    """Draw a momentum, run `leapfrog`, and accept or reject the end of each chain's trajectory.

    A rejected chain repeats its state. An energy that is not finite always rejects.

    Returns:
        The next state, and each chain's acceptance probability, shape ``(chains,)``.
    """
    momentum = torch.empty_like(state.position).normal_(generator=generator)
    end, end_momentum = leapfrog(target, state, momentum, step_size, steps)
    gain = hamiltonian(state, momentum) - hamiltonian(end, end_momentum)
    probability = gain.nan_to_num(-torch.inf, -torch.inf).clamp(max=0).exp()
    accept = torch.empty_like(probability).uniform_(generator=generator) < probability
    return State(
        torch.where(accept[:, None], end.position, state.position),
        torch.where(accept, end.log_density, state.log_density),
        torch.where(accept[:, None], end.gradient, state.gradient),
    ), probability
