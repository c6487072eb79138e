"""Whether chains have mixed, judged by ArviZ."""

import warnings
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from advgraph.core.errors import InputError

R_HAT_LIMIT = 1.05
"""Chains count as mixed when every quantity's R-hat is under this."""


class NotMixedError(InputError):
    """The chains disagree, so their draws do not describe the posterior."""


@dataclass(frozen=True)
class Diagnostics:
    """Convergence of each sampled quantity (Vehtari et al. 2021), as flat arrays.

    Attributes:
        r_hat: Rank-normalised split R-hat; 1 when all chains agree, infinite when none moved.
        ess: Bulk effective sample size, over all chains.
        mcse: Monte Carlo standard error of the mean.
    """

    r_hat: np.ndarray
    ess: np.ndarray
    mcse: np.ndarray


def r_hat(draws: Tensor) -> np.ndarray:
    """Return R-hat alone, for ``draws`` of shape ``(chains, draws, ...)``, as a flat array."""
    return np.nan_to_num(_arviz("rhat", draws), nan=np.inf, posinf=np.inf)


def diagnose(draws: Tensor) -> Diagnostics:
    """Diagnose ``draws`` of shape ``(chains, draws, ...)``.

    For a network, pass its logits: hidden units can swap places, so weights need not agree.
    """
    return Diagnostics(r_hat(draws), _arviz("ess", draws), _arviz("mcse", draws))


def require_mixed(draws: Tensor, limit: float = R_HAT_LIMIT) -> float:
    """Return the worst R-hat of ``draws``, if it is under ``limit``.

    Raises:
        NotMixedError: If it is not.
    """
    worst = float(r_hat(draws).max())
    if worst >= limit:
        raise NotMixedError(
            f"The chains have not mixed: R-hat is {worst:.3f} after {draws.shape[1]} draws, and "
            f"must be under {limit}. Use more draws or leapfrog steps, or a narrower prior."
        )
    return worst


def _arviz(statistic: str, draws: Tensor) -> np.ndarray:
    if draws.ndim < 2 or draws.shape[0] < 2 or draws.shape[1] < 4:
        raise InputError("Diagnostics need at least 2 chains of at least 4 draws.")
    values = draws.detach().reshape(*draws.shape[:2], -1).cpu().double().numpy()
    with warnings.catch_warnings(action="ignore"):  # 0/0 for a stuck chain
        from arviz_stats.base import array_stats

        return getattr(array_stats, statistic)(values, chain_axis=0, draw_axis=1)
