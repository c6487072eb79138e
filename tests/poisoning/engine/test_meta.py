"""The factored meta-gradient against dense float64 autograd."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import one_hot

from advgraph.poisoning.attacks.sam import SamLoss, term_weights
from advgraph.poisoning.engine import ranking, sparse
from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.gradient import Gradient
from advgraph.poisoning.engine.meta import Labelled
from advgraph.poisoning.engine.ranking import top_pairs
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.engine.unrolling import Surrogate
from advgraph.poisoning.study.oracle import dense_scores

TERMS = ["labelled", "unlabelled", "fooling", "smoothness"]
SEEDS = st.integers(0, 10_000)


def both_ways(seed, nodes, features, activation, weights, labelled=None, device="cpu"):
    """The engine's gradient and the oracle's scores, on a random graph with a few flips made."""
    generator = torch.Generator().manual_seed(seed)

    def rand(*shape):
        return torch.rand(shape, generator=generator, dtype=torch.float64).to(device)

    upper = (rand(nodes, nodes) < 3 / nodes).triu(1)
    flips = (rand(nodes, nodes) < 1 / nodes).triu(1)
    flips[0, -1] = True
    clean, attacked = ((m | m.T).double() for m in (upper, upper ^ flips))
    x = (rand(nodes, features) - 0.3) * (rand(nodes, features) < 0.6)
    x[0] = 1
    labels = (rand(nodes) * 3).long()
    train = rand(nodes).argsort()[: labelled or nodes // 2]
    surrogate = Surrogate(activation, hidden=4, steps=12, learning_rate=0.3)
    initial = surrogate.initial_weights(features, 3, generator)

    start = Adjacency.from_edges(clean.nonzero().T, nodes, torch.float64)
    data = Labelled(Sparse.from_tensor(x), train, one_hot(labels[train], 3).T.double())
    loss = SamLoss(start, data, labels)
    loss.affinity(start)
    gradient, _ = loss.gradient(start.flip(flips.nonzero().T), surrogate, initial, weights)
    return gradient, dense_scores(attacked, clean, x, labels, train, surrogate, initial, weights)


def assert_same_scores(gradient, expected):
    scores = gradient.scores(torch.arange(len(expected), device=expected.device))
    assert scores.diagonal().isneginf().all()
    scores, expected = scores.fill_diagonal_(0), expected.clone().fill_diagonal_(0)
    assert (scores - expected).abs().max() <= 1e-8 * expected.abs().max() + 1e-16


def assert_same_top(gradient, expected, k):
    i, j = torch.triu_indices(*expected.shape, 1)
    best = expected[i, j].topk(min(k, len(i))).values
    pairs, scores = top_pairs(gradient, k)
    assert (pairs[0] < pairs[1]).all() and pairs.unique(dim=1).shape == pairs.shape
    torch.testing.assert_close(scores, best, rtol=1e-8, atol=1e-13)
    torch.testing.assert_close(expected[*pairs], best, rtol=1e-8, atol=1e-13)


@pytest.mark.parametrize("activation", ["linear", "relu"])
@pytest.mark.parametrize("term", TERMS)
@settings(max_examples=10)
@given(seed=SEEDS, nodes=st.integers(5, 30), features=st.integers(1, 24), k=st.integers(1, 30))
def test_each_term_matches_dense_autograd(term, activation, seed, nodes, features, k):
    weights = {name: float(name == term) for name in TERMS}
    gradient, expected = both_ways(seed, nodes, features, activation, weights)
    assert_same_scores(gradient, expected)
    assert_same_top(gradient, expected, k)


@pytest.mark.parametrize("activation", ["linear", "relu"])
@settings(max_examples=6)
@given(seed=SEEDS, k=st.integers(1, 60), gamma=st.sampled_from([1e-4, 1e-2, -1.0]))
def test_small_blocks_and_pruning_keep_the_result_exact(activation, seed, k, gamma):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "BLOCK_ENTRIES", 1)
        weights = term_weights(0.7, 0.5, gamma)
        gradient, expected = both_ways(seed, 260, 50, activation, weights, labelled=40)
        assert_same_scores(gradient, expected)
        assert_same_top(gradient, expected, k)


def test_most_nodes_are_never_scored(monkeypatch):
    gradient, expected = both_ways(0, 900, 30, "linear", term_weights(0.7, 0.5, 1e-4), labelled=15)
    widths, scores = [], Gradient.scores
    monkeypatch.setattr(Gradient, "scores", lambda g, b: widths.append(len(b)) or scores(g, b))
    assert_same_top(gradient, expected, 10)
    assert sum(widths) < 300


@pytest.mark.cuda
@pytest.mark.parametrize("activation", ["linear", "relu"])
def test_cuda_matches_the_oracle_and_the_cpu(activation):
    arguments = 3, 300, 40, activation, term_weights(0.7, 0.5, 1e-3), 30
    gradient, expected = both_ways(*arguments, device="cuda")
    assert_same_scores(gradient, expected)
    on_cpu, _ = both_ways(*arguments)
    assert torch.equal(top_pairs(gradient, 20)[0].cpu(), top_pairs(on_cpu, 20)[0])


@pytest.mark.parametrize("activation", ["linear", "relu"])
@pytest.mark.parametrize("features", [3, 20, 40])
def test_every_ratio_of_labels_to_features_is_exact(activation, features):
    weights = term_weights(0.7, 0.5, 1e-2)
    gradient, expected = both_ways(1, 120, features, activation, weights, labelled=50)
    assert (gradient.rows is None) == (3 * features < 50) or activation == "relu"
    assert_same_scores(gradient, expected)
    assert_same_top(gradient, expected, 25)


@pytest.mark.parametrize(
    ("limits", "share"), [(["MAX_WORK"], 0.9), (["EXACT_WORK", "EXACT_NODES"], 0.999)]
)
def test_a_ranking_that_ends_early_still_gives_true_scores(monkeypatch, limits, share):
    gradient, expected = both_ways(2, 300, 5, "linear", term_weights(0.7, 0.5, 1e-4), labelled=200)
    for limit in limits:
        monkeypatch.setattr(ranking, limit, 1)
    pairs, scores = top_pairs(gradient, 50)
    assert pairs.unique(dim=1).shape == (2, 50)
    torch.testing.assert_close(expected[*pairs], scores, rtol=1e-8, atol=1e-13)
    assert scores.sum() > share * expected.triu(1).flatten().topk(50).values.sum()
