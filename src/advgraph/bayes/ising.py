"""Coupled spins, an exponential family with exact sums (Berenbeim et al. 2024, Eq. 3, 20)."""

import torch
from torch import Tensor

from advgraph.core.device import Device, resolve_device
from advgraph.core.errors import InputError

MAX_SPINS = 16
"""More spins than this are refused, since every one doubles the sum."""


def all_states(spins: int, device: Device = "cpu") -> Tensor:
    """List every assignment of -1 and +1, shape ``(2 ** spins, spins)``, in float64."""
    if not 2 <= spins <= MAX_SPINS:
        raise InputError(f"Exact sums take 2 to {MAX_SPINS} spins, not {spins}.")
    signs = torch.tensor([-1.0, 1.0], dtype=torch.float64, device=resolve_device(device))
    return torch.cartesian_prod(*[signs] * spins)


def pairs(spins: int) -> list[tuple[int, int]]:
    """List the pairs ``u < v``, in the order of `pair_statistics`."""
    return [(u, v) for u in range(spins) for v in range(u + 1, spins)]


def pair_statistics(states: Tensor) -> Tensor:
    """Return the sufficient statistics :math:`x_u x_v`: ``(rows, spins)`` to ``(rows, pairs)``."""
    first, second = map(list, zip(*pairs(states.shape[1]), strict=True))
    return states[:, first] * states[:, second]


def log_partition(parameters: Tensor, statistics: Tensor) -> Tensor:
    r"""Return :math:`A(\vartheta) = \log \sum_x \exp(\vartheta^\top \phi(x))` (Eq. 3).

    Args:
        parameters: Shape ``(..., size)``.
        statistics: :math:`\phi` of every state, shape ``(states, size)``.
    """
    return (parameters @ statistics.T).logsumexp(-1)


def probabilities(parameters: Tensor, statistics: Tensor) -> Tensor:
    """Return every state's probability, ``(..., states)``; arguments as in `log_partition`."""
    return (parameters @ statistics.T).softmax(-1)
