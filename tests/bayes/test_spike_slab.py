import itertools

import numpy as np
import pytest
import torch
from scipy import special, stats

from advgraph import InputError
from advgraph.bayes import ising
from advgraph.bayes.spike_slab import SpikeAndSlab, sample_structure


def observe(spins, couplings, rows):
    states = ising.all_states(spins)
    chance = ising.probabilities(torch.tensor(couplings).double(), ising.pair_statistics(states))
    return states[torch.multinomial(chance, rows, True, generator=torch.Generator().manual_seed(0))]


def by_quadrature(observations, prior):
    """Each edge's posterior probability and mean, from integrating over all 8 graphs on 3 spins."""
    totals, axis = ising.pair_statistics(observations).sum(0).numpy(), np.linspace(-2.5, 2.5, 51)
    evidence, present, mean = 0, np.zeros(3), np.zeros(3)
    for graph in map(np.array, itertools.product([False, True], repeat=3)):
        grid, k = (
            np.array(list(itertools.product(*[axis if on else [0] for on in graph]))),
            graph.sum(),
        )
        partition = 8 * (np.cosh(grid).prod(1) + np.sinh(grid).prod(1))
        mass = np.exp(grid @ totals) / (partition / 8) ** len(observations)
        mass *= special.beta(prior.a + k, prior.b + 3 - k) * 0.1**k
        if k:  # a Gaussian whose precision is Gamma-distributed is Student's t
            slab = stats.multivariate_t(shape=np.eye(k) * prior.d / prior.c, df=2 * prior.c)
            mass *= slab.pdf(grid[:, graph])
        evidence, present, mean = (
            evidence + mass.sum(),
            present + graph * mass.sum(),
            mean + mass @ grid,
        )
    return present / evidence, mean / evidence


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_posterior_over_graphs_matches_quadrature(device):
    observations, prior = observe(3, [0.5, 0.0, -0.3], 25), SpikeAndSlab(a=1, b=2, c=3, d=1)
    draws = sample_structure(observations.to(device), prior, chains=256, draws=150).cpu()
    present, mean = by_quadrature(observations, prior)
    np.testing.assert_allclose((draws != 0).double().mean((0, 1)), present, atol=0.015)
    np.testing.assert_allclose(draws.mean((0, 1)), mean, atol=0.01)


def test_a_sparse_graph_is_recovered():
    couplings = [0.6, 0, 0, 0.6, 0, -0.6]
    draws = sample_structure(observe(4, couplings, 1000), draws=60)
    assert ((draws != 0).double().mean((0, 1)) > 0.5).tolist() == [c != 0 for c in couplings]


def test_zeros_and_ones_are_refused():
    with pytest.raises(InputError, match=r"-1 or \+1"):
        sample_structure(torch.eye(3))
