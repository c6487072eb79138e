import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from advgraph import InputError
from advgraph.bayes import fields, ising, mean_field

KITE = [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)]


def random_field(seed):
    generator = torch.Generator().manual_seed(seed)
    nodes, pair = (torch.randn(n, 3, generator=generator).double() for n in (5, 3))
    return nodes, KITE, 0.2 * pair


def test_a_chain_of_spins_has_its_closed_form():
    statistics = ising.pair_statistics(ising.all_states(3))
    couplings = torch.tensor([0.7, 0.0, -0.3]).double()
    expected = math.log(8 * math.cosh(0.7) * math.cosh(0.3))
    assert ising.log_partition(couplings, statistics) == pytest.approx(expected)
    a, b = math.tanh(0.7), math.tanh(-0.3)
    means = ising.probabilities(couplings, statistics) @ statistics
    assert means.tolist() == pytest.approx([a, a * b, b])


def test_the_joint_is_the_product_of_its_factors_in_any_variable_order():
    generator = torch.Generator().manual_seed(0)
    factors = [fields.random_factor(scope, generator) for scope in ([2, 0], [1], [1, 2, 0])]
    states = list(itertools.product(range(2), repeat=3))
    totals = [sum(table[tuple(s[v] for v in scope)] for scope, table in factors) for s in states]
    torch.testing.assert_close(fields.joint(factors).flatten(), torch.stack(totals).softmax(0))


def test_a_copied_bit_carries_one_bit():
    assert fields.dependence(torch.eye(2) / 2, [0], [1]) == pytest.approx(math.log(2))


@given(st.integers(0, 999))
def test_the_nodes_of_the_theorems_field_are_markov(seed):
    factors = fields.graph_network_factors(5, KITE, torch.Generator().manual_seed(seed))
    assert len(factors) == 11 + 5 + 2
    nodes = fields.marginal(fields.joint(factors), range(5))
    assert fields.dependence(nodes, [0, 1], [3, 4], given=[2]) < 1e-12
    assert fields.dependence(nodes, [0, 1], [2]) > 1e-9


def test_a_field_too_large_to_list_is_refused():
    with pytest.raises(InputError, match="limit"):
        fields.joint([([v], torch.zeros(2)) for v in range(40)])
    with pytest.raises(InputError, match="spins"):
        ising.all_states(40)


@given(st.integers(0, 999))
def test_mean_field_ends_at_a_stationary_point_of_the_exact_divergence(seed):
    field = random_field(seed)
    logits = mean_field.mean_field(*field, rounds=200)[-1].log().requires_grad_()
    beliefs = logits.softmax(1)
    product, factors = torch.einsum("a,b,c,d,e->abcde", *beliefs), fields.pairwise_factors(*field)
    divergence = (product * (product / fields.joint(factors)).log()).sum()
    assert torch.autograd.grad(divergence, logits)[0].abs().max() < 1e-8
    log_partition = fields.log_potential(factors).flatten().logsumexp(0)
    torch.testing.assert_close(mean_field.lower_bound(beliefs, *field), log_partition - divergence)


def test_mean_field_is_exact_without_edges():
    nodes, _, pair = random_field(0)
    torch.testing.assert_close(mean_field.mean_field(nodes, [], pair, 1)[-1], nodes.softmax(1))


def test_only_an_injective_embedding_carries_the_whole_message():
    field, features = random_field(0), torch.linspace(1, 2, 3).double()[:, None] ** torch.arange(4)
    beliefs = mean_field.mean_field(*field)
    torch.testing.assert_close(mean_field.embedded_mean_field(*field, features), beliefs @ features)
    narrow = features[:, 1:2]
    assert (mean_field.embedded_mean_field(*field, narrow) - beliefs @ narrow).abs().max() > 1e-3


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu():
    def infer(nodes, edges, pair):
        exact = fields.joint(fields.pairwise_factors(nodes, edges, pair))
        return exact.cpu(), mean_field.mean_field(nodes, edges, pair).cpu()

    nodes, edges, pair = random_field(0)
    torch.testing.assert_close(infer(nodes.cuda(), edges, pair.cuda()), infer(nodes, edges, pair))
