import numpy as np
import pytest
import torch
from scipy.stats import linregress, rankdata
from sklearn.linear_model import LogisticRegression, Ridge
from torch_geometric.data import Data

from advgraph import InputError
from advgraph.poisoning import Split, apply_flips, attack, audit, demo_graph, split_nodes
from advgraph.poisoning.defences.audit import CANNOT_TELL, NO_SIGN
from advgraph.poisoning.defences.audit.contrasts import contrast
from advgraph.poisoning.defences.audit.evidence import Evidence, percentiles
from advgraph.poisoning.defences.audit.suspects import _logistic
from advgraph.poisoning.graphs.canonical import as_graph, degrees, edge_pairs, updated
from advgraph.poisoning.graphs.flips import with_edges


def growing(homophily, seed, nodes=1500, classes=3):
    """Nodes arrive in order and attach to popular ones. Features and homophily drift with time."""
    random = np.random.default_rng(seed)
    y = np.arange(nodes) % classes
    ends, pairs = [[c] for c in range(classes)], []
    for node in range(classes, nodes):
        for _ in range(3):
            same = random.random() < homophily + 0.1 * node / nodes
            pool = ends[y[node] if same else (y[node] + random.integers(1, classes)) % classes]
            pool.append(pool[random.integers(len(pool))])
            pairs.append((pool[-1], node))
        ends[y[node]] += [node] * 2
    x = random.normal(size=(classes, 12))[y] / 2 + random.normal(size=(nodes, 12))
    x[:, 0] += np.linspace(0, 2, nodes)
    return as_graph(Data(x=x, edge_index=torch.tensor(pairs).T, y=y), quiet=True)


def in_order(order, train):
    return Split(*order.tensor_split([train, train + 300]))


@pytest.fixture(scope="module")
def clean():
    graph = demo_graph()
    return graph, split_nodes(graph)


@pytest.fixture(scope="module", params=["sam", "ridge"])
def poisoned(request, clean):
    return apply_flips(clean[0], attack(*clean, request.param, queries=20, device="cpu").flips)


def precision(suspects, graph, before):
    planted = {*map(tuple, edge_pairs(graph).T.tolist())}
    planted -= {*map(tuple, edge_pairs(before).T.tolist())}
    top = suspects[: len(planted)]
    return np.mean([pair in planted for pair in zip(top.source, top.target, strict=True)])


def test_an_attack_is_flagged_and_its_edges_ranked_first(clean, poisoned):
    result = audit(poisoned, clean[1])
    assert result.flagged and str(result).startswith("Flagged")
    assert result.suspects.score.is_monotonic_decreasing
    assert precision(result.suspects, poisoned, clean[0]) >= 0.7  # about half by chance


def test_no_test_label_is_read(clean, poisoned):
    graph, split = clean
    known = torch.cat([split.train, split.val])
    blind = updated(poisoned, y=torch.full_like(graph.y, -1).index_copy(0, known, graph.y[known]))
    for before in (None, graph):
        first, second = (audit(g, split, before=before) for g in (poisoned, blind))
        assert first.tests.equals(second.tests) and first.suspects.equals(second.suspects)


@pytest.mark.parametrize("homophily", [0.8, 0.1])
def test_random_splits_are_cleared_and_an_attack_on_one_is_not(homophily):
    graph = demo_graph(1200, 4000, homophily=homophily, features=100)
    splits = [split_nodes(graph, seed=seed) for seed in range(20)]
    assert sum(audit(graph, split).verdict == NO_SIGN for split in splits) >= 19
    flips = attack(graph, splits[0], "ridge", queries=10, device="cpu").flips
    assert audit(apply_flips(graph, flips), splits[0]).flagged


@pytest.mark.parametrize("homophily", [0.75, 0.05])
@pytest.mark.parametrize("train", [60, 900])
def test_splits_by_time_and_popularity_are_not_flagged(homophily, train):
    graph = growing(homophily, seed=train)
    for order in (torch.arange(1500), degrees(graph).argsort(descending=True, stable=True)):
        result = audit(graph, in_order(order, train))
        assert result.verdict == CANNOT_TELL and "by time or by popularity" in result.reason


def test_the_busiest_nodes_of_cora_are_not_flagged(needs):
    from advgraph.poisoning import load_graph

    needs("cora.npz")
    graph = load_graph("cora")
    assert not audit(graph, in_order(degrees(graph).argsort(descending=True), 140)).flagged


def test_ridge_is_flagged_when_most_nodes_are_labelled(clean):
    graph, split = clean[0], split_nodes(clean[0], "60/20/20")
    flips = attack(graph, split, "ridge", queries=5, device="cpu").flips
    assert audit(graph, split).verdict == NO_SIGN
    assert audit(apply_flips(graph, flips), split).flagged


def test_too_little_evidence_is_said_and_never_cleared(clean):
    graph, split = clean
    bare = with_edges(graph, edge_pairs(graph)[:, :0])
    cases = [
        (graph, Split(split.train, split.val[:0], split.test), None),
        (graph, Split(split.train[:5], split.val, split.test), None),
        (bare, split, None),
        (graph, split, bare),
        (graph, split, with_edges(graph, edge_pairs(graph)[:, 3:])),
    ]
    for audited, parts, before in cases:
        result = audit(audited, parts, before=before)
        assert result.verdict == CANNOT_TELL
        assert list(result.suspects) == ["source", "target", "score"]


def test_growth_is_cleared_and_an_attack_hidden_in_it_is_not(clean):
    graph, split = clean
    pairs, random = edge_pairs(graph), torch.Generator().manual_seed(0)
    for _ in range(5):
        before = with_edges(graph, pairs[:, torch.rand(3600, generator=random) > 0.1])
        assert audit(graph, split, before=before).verdict == NO_SIGN
    flips = attack(graph, split, "ridge", queries=10, device="cpu", anchors="neighbours").flips
    attacked = apply_flips(graph, flips)
    result = audit(attacked, split, before=before)
    assert result.flagged and precision(result.suspects, attacked, graph) > 0.7


def test_the_earlier_graph_is_matched_by_id_and_may_lack_nodes():
    graph, split = growing(0.75, 0), in_order(torch.arange(1500), 600)
    order = torch.randperm(1300, generator=torch.Generator().manual_seed(0))
    pairs = edge_pairs(graph)
    old = order.argsort()[pairs[:, pairs[1] < 1300]]
    before = Data(x=graph.x.to_dense()[order], edge_index=old, y=graph.y[order], node_ids=order)
    result = audit(graph, split, before=before)
    assert not result.flagged and len(result.suspects) == pairs.shape[1] - old.shape[1]
    before.node_ids = order + 5000
    with pytest.raises(InputError, match="name their nodes in the same way"):
        audit(graph, split, before=before)


def test_changes_other_than_edges_are_not_cleared(clean):
    graph, split = clean
    assert audit(graph, split, before=graph).verdict == NO_SIGN
    for changed in ({"y": graph.y.roll(1)}, {"x": graph.x.to_dense().roll(1, 0).to_sparse()}):
        result = audit(updated(graph, **changed), split, before=graph)
        assert result.verdict == CANNOT_TELL and "judges only edges" in result.reason


def test_the_statistics_match_scipy_and_scikit_learn():
    random = np.random.default_rng(0)
    group, x = random.random(400) < 0.3, random.normal(size=(400, 3))
    values = random.integers(9, size=400) + group
    np.testing.assert_allclose(percentiles(values), (rankdata(values) - 0.5) / 400)
    ours, theirs = (
        contrast(values, group, np.ones((400, 1)), np.ones(400)),
        linregress(group, values),
    )
    assert ours.shift == pytest.approx(theirs.slope)
    assert ours.error == pytest.approx(theirs.stderr, rel=0.05)
    fitted = LogisticRegression(alpha=2, fit_intercept=False, tol=1e-8).fit(x, group)
    np.testing.assert_allclose(_logistic(x, group, np.full(3, 2.0)), fitted.coef_[0], atol=1e-5)


def test_evidence_matches_dense_counts_and_refitting(graph, split):
    seen = Evidence.of(graph, split)
    dense, quiet = seen.adjacency.toarray(), seen.degree[seen.pairs].min(0)
    shared = (dense @ dense)[*seen.pairs] / quiet
    np.testing.assert_allclose(seen.overlap[quiet <= 12], shared[quiet <= 12], rtol=1e-6)
    x, y = seen.features[seen.known], seen.labels[seen.known]
    refitted = Ridge(3, fit_intercept=False).fit(x[1:], (y - y.mean(0))[1:]).predict(x[:1])[0]
    guess = seen.log_guesses[seen.known][0] - np.log(y.mean(0))
    assert np.corrcoef(guess, refitted)[0, 1] == pytest.approx(1, abs=1e-4)
