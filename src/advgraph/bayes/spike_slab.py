"""Learning a field's edges under a spike-and-slab prior (Berenbeim et al. 2024, Eq. 19 and 20).

Langevin steps move the couplings that are present, and reversible jumps add and remove them, after
Chen and Welling 2012. The partition function is summed exactly, so the sampler is exact too.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from advgraph.bayes import ising
from advgraph.bayes.leapfrog import State, Target, transition
from advgraph.core.errors import InputError, at_least

_LANGEVIN_STEPS = 8  # in each sweep


@dataclass(frozen=True)
class SpikeAndSlab:
    r"""The prior :math:`p_0 \sim Beta(a, b)`, :math:`\sigma_0^{-2} \sim Gamma(c, rate=d)`."""

    a: float = 1.0
    b: float = 1.0
    c: float = 2.0
    d: float = 0.5

    def __post_init__(self) -> None:
        if not all(value > 0 for value in (self.a, self.b, self.c, self.d)):
            raise InputError("The prior's a, b, c and d must be positive.")


@dataclass(frozen=True)
class _Data:
    rows: int
    mean: Tensor  # of each pair's statistic over the observations
    statistics: Tensor  # of every possible state

    def log_likelihood(self, couplings: Tensor) -> Tensor:
        return self.rows * (couplings @ self.mean - ising.log_partition(couplings, self.statistics))

    def expected(self, couplings: Tensor) -> Tensor:
        return ising.probabilities(couplings, self.statistics) @ self.statistics


def sample_structure(
    observations: Tensor,
    prior: SpikeAndSlab = SpikeAndSlab(),
    *,
    chains: int = 8,
    draws: int = 200,
    warmup: int = 50,
    seed: int = 0,
) -> Tensor:
    """Sample the couplings of a field of spins, on the device of ``observations``.

    Args:
        observations: -1 or +1, shape ``(rows, spins)``.
        prior: The hyperparameters.
        chains: They all start from the graph with no edge.
        draws: Sweeps kept. A sweep proposes a jump for each pair, then takes Langevin steps.
        warmup: Sweeps discarded first.
        seed: The same seed gives the same draws on the same device.

    Returns:
        Shape ``(chains, draws, pairs)``, in the order of `ising.pairs`. An absent edge is 0.
    """
    at_least(1, chains=chains, draws=draws)
    at_least(0, warmup=warmup)
    if observations.ndim != 2 or not len(observations) or not (observations.abs() == 1).all():
        raise InputError("Observations must be -1 or +1, with shape (rows, spins).")
    statistics = ising.pair_statistics(ising.all_states(observations.shape[1], observations.device))
    data = _Data(
        len(observations), ising.pair_statistics(observations.double()).mean(0), statistics
    )
    generator = torch.Generator(observations.device).manual_seed(seed)
    gammas = np.random.default_rng(seed).gamma(prior.c, size=(warmup + draws, chains))
    couplings, kept = statistics.new_zeros(chains, statistics.shape[1]), []
    for gamma in torch.from_numpy(gammas).to(couplings):
        # Gamma(c + k/2) is Gamma(c) plus half a chi-square with one term for each of the k edges.
        normals = torch.empty_like(couplings).normal_(generator=generator) * (couplings != 0)
        precision = (gamma + normals.square().sum(1) / 2) / (
            prior.d + couplings.square().sum(1) / 2
        )
        for pair in range(couplings.shape[1]):
            couplings = _jump(couplings, pair, data, precision, prior, generator)
        couplings = _langevin(couplings, data, precision, generator)
        kept.append(couplings)
    return torch.stack(kept[warmup:], 1)


def _jump(
    couplings: Tensor,
    pair: int,
    data: _Data,
    precision: Tensor,
    prior: SpikeAndSlab,
    generator: torch.Generator,
) -> Tensor:
    """Propose to remove the edge where it is present, and to add it where it is absent."""
    present, without = couplings[:, pair] != 0, couplings.clone()
    without[:, pair] = 0
    # A new coupling is drawn around one Newton step from zero.
    expected = data.expected(without)[:, pair]
    curvature = data.rows * (1 - expected.square()) + precision
    centre = data.rows * (data.mean[pair] - expected) / curvature
    proposal = Normal(centre, curvature.rsqrt(), validate_args=False)
    noise = torch.empty_like(centre).normal_(generator=generator)
    value = torch.where(present, couplings[:, pair], centre + proposal.scale * noise)
    with_edge = without.clone()
    with_edge[:, pair] = value
    others = (without != 0).sum(1)
    odds = (prior.a + others) / (prior.b + without.shape[1] - 1 - others)  # p0 integrated out
    slab = Normal(torch.zeros_like(value), precision.rsqrt(), validate_args=False)
    gain = data.log_likelihood(with_edge) - data.log_likelihood(without) + odds.log()
    gain += slab.log_prob(value) - proposal.log_prob(value)
    uniform = torch.empty_like(gain).uniform_(generator=generator)
    accept = uniform.log() < torch.where(present, -gain, gain)
    return torch.where((present != accept)[:, None], with_edge, without)


def _langevin(
    couplings: Tensor, data: _Data, precision: Tensor, generator: torch.Generator
) -> Tensor:
    """Take Metropolis-adjusted Langevin steps, which are HMC with one leapfrog step."""
    target = Target(
        lambda x: data.log_likelihood(x) - precision * x.square().sum(1) / 2,
        lambda x: data.rows * (data.mean - data.expected(x)) - precision[:, None] * x,
    )
    longest = 1.5 * (couplings != 0) * (data.rows + precision[:, None]).rsqrt()
    state = State.at(target, couplings)
    for _ in range(_LANGEVIN_STEPS):  # of random length, since each graph has its own best one
        share = torch.empty_like(precision).uniform_(generator=generator)
        state, _acceptance = transition(target, state, share[:, None] * longest, 1, generator)
    return state.position
