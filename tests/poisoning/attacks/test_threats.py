"""Targets, controlled nodes, changed features and new nodes, alone and combined."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity

from advgraph import InputError
from advgraph.poisoning import Changes, apply_changes, attack, evaluate, split_nodes
from advgraph.poisoning.attacks.dispatch import THREATS
from advgraph.poisoning.graphs.canonical import degrees, make_graph
from advgraph.poisoning.graphs.datasets import read_graph
from advgraph.poisoning.graphs.generate import generate
from advgraph.poisoning.graphs.labels import as_classes

NODES = 60


def small_graphs():
    words = generate(NODES, 120, classes=3, features=30, words=4)
    random = np.random.default_rng(0)
    columns = [random.normal(5e4, 1e3, NODES), random.integers(2, size=NODES), np.ones(NODES)]
    mixed = make_graph(np.stack(columns, 1), words.edge_index, as_classes(words.y % 2))
    return {
        "words": words,
        "mixed": mixed,
        "none": make_graph(None, words.edge_index, as_classes(words.y)),
    }


GRAPHS = small_graphs()
some_nodes = st.none() | st.lists(st.integers(0, NODES - 1), min_size=1, max_size=5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(list(GRAPHS)),
    method=st.sampled_from(["ridge", "random"]),
    max_flips=st.integers(0, 30),
    queries=st.integers(1, 6),
    targets=some_nodes,
    controlled=some_nodes,
    inject=st.integers(0, 3),
    features=st.sampled_from([0, 0.02, 0.2]),
)
def test_every_constraint_holds_and_every_budget_is_spent(kind, method, features, **threat):
    graph, features = GRAPHS[kind], features * (kind != "none")
    result = attack(graph, split_nodes(graph, "10/10/80"), method, features=features, **threat)
    changes, inject, controlled = result.changes, threat["inject"], threat["controlled"]
    pairs, before = changes.flips.net().pairs, graph.x.to_dense()
    assert pairs.shape[1] == threat["max_flips"]
    if controlled or inject:
        owned = torch.tensor([*(controlled or []), *range(NODES, NODES + inject)])
        assert torch.isin(pairs, owned).any(0).all()

    attacked = apply_changes(graph, changes)
    after = attacked.x.to_dense()
    assert len(after) == NODES + inject and (attacked.y[NODES:] == -1).all()
    assert ((after >= before.amin(0)) & (after <= before.amax(0))).all()
    binary = ((before == 0) | (before == 1)).all(0)
    assert ((after == 0) | (after == 1))[:, binary].all()
    assert ((after[NODES:] != 0).sum(1) <= (before != 0).sum(1).float().mean().ceil()).all()

    changed = (after[:NODES] != before).nonzero()
    assert sorted(changed.tolist()) == sorted(changes.entries.T.tolist())
    assert not controlled or set(changed[:, 0].tolist()) <= set(controlled)
    allowed = int(features * (before != 0).sum() + 1e-4)
    possible = len(set(controlled or range(NODES))) * int((before.std(0) > 0).sum())
    assert len(changed) == min(allowed, possible)
    assert bool(result.shortfall) == (possible < allowed)


@pytest.mark.parametrize("method", ["sam", "metattack", "dice"])
def test_the_other_methods_keep_to_controlled_nodes(graph, split, method):
    controlled = torch.tensor([3, 50, 51, 239])
    pairs = attack(graph, split, method, queries=3, controlled=controlled).flips.net().pairs
    assert pairs.shape[1] == 60 and torch.isin(pairs, controlled).any(0).all()


@pytest.mark.parametrize("method", THREATS)
def test_targets_draw_the_flips_to_them(graph, split, method):
    targets = split.test[:4]
    aimed, unaimed = (
        torch.isin(attack(graph, split, method, 0.05, 5, targets=t).flips.net().pairs, targets)
        for t in (targets, None)
    )
    assert aimed.sum() > unaimed.sum()


def test_ridge_turns_single_targets_with_their_degree_as_the_budget(graph, split):
    degree = degrees(graph)
    errors = []
    for node in split.test[degree[split.test] >= 3][:4].tolist():
        result = attack(graph, split, "ridge", targets=[node], max_flips=int(degree[node]))
        errors.append(evaluate(graph, split, result.changes, targets=[node]).poisoning_mcr[0])
    assert sum(errors) >= 300


@pytest.mark.parametrize("threat", [{"budget": 0, "features": 0.05}, {"inject": 8}], ids=str)
def test_features_and_new_nodes_do_three_times_the_damage_of_random_ones(graph, split, threat):
    made = [attack(graph, split, m, queries=20, **threat).changes for m in ("ridge", "random")]
    ours, floor = (evaluate(graph, split, changes).iloc[0] for changes in made)
    assert ours.poisoning_mcr - ours.clean_mcr > 3 * max(floor.poisoning_mcr - floor.clean_mcr, 2)


@pytest.mark.parametrize("homophily", [0.7, 0.3])
def test_ridge_raises_the_balanced_error_of_unequal_classes(homophily):
    def error(method, seed):
        graph = generate(500, 2000, 2, 3, dense=True, skew=2.5, homophily=homophily, seed=seed)
        split = split_nodes(graph, "50/25/25")
        flips = attack(graph, split, method, queries=10).flips
        return evaluate(graph, split, flips).poisoning_balanced_error[0]

    ours, floor = (np.mean([error(m, seed) for seed in range(4)]) for m in ("ridge", "random"))
    assert ours > floor + 5


@pytest.mark.parametrize("method", ["ridge", "random"])
@pytest.mark.parametrize("share", [0.011, 0.05])
def test_new_and_changed_nodes_have_one_value_of_each_category(method, share, graph, tmp_path):
    random, y = np.random.default_rng(0), graph.y.numpy()
    table = pd.DataFrame(
        {"id": range(len(y)), "label": y, "member": random.integers(2, size=len(y))}
    )
    for name in ("town", "trade"):
        table[name] = np.array([*"abcdef"])[(y + random.integers(3, size=len(y))) % 6]
    table.to_csv(tmp_path / "nodes.csv", index=False)
    edges = pd.DataFrame(graph.edge_index.T.numpy(), columns=["source", "target"])
    edges.to_csv(tmp_path / "edges.csv", index=False)
    graph = read_graph(tmp_path)
    result = attack(graph, split_nodes(graph), method, 0.01, 6, inject=5, features=share)
    rows, before = apply_changes(graph, result.changes).x.to_dense(), graph.x.to_dense()
    changed = rows[: len(before)] != before
    assert changed.sum() == int(share * (before != 0).sum()) and not result.shortfall
    town, trade = (np.char.startswith(graph.columns.names.astype(str), n) for n in ("to", "tr"))
    assert (rows[:, town].sum(1) == 1).all() and (rows[:, trade].sum(1) == 1).all()
    assert changed[:, town | trade].any()


def test_ridge_through_neighbours_leaves_the_training_nodes_alone(graph, split):
    pairs = attack(graph, split, "ridge", queries=3, anchors="neighbours").flips.pairs
    near = graph.edge_index[1, torch.isin(graph.edge_index[0], split.train)]
    assert torch.isin(pairs, near).any(0).all() and not torch.isin(pairs, split.train).any()


def test_a_confined_ridge_adds_only_edges_that_pass_every_test(graph, split):
    def even(pairs):
        return pairs.sum(0) % 2 == 0

    result = attack(graph, split, "ridge", queries=4, min_cosine=0.2, allowed=even)
    net, x = result.flips.net(), graph.x.to_dense()
    added = net.pairs[:, net.added(graph)]
    assert len(net) == 60 and added.numel() and even(added).all()
    assert (cosine_similarity(*x[added]) > 0.2 - 1e-6).all() and result.settings[
        "allowed"
    ] == "even"


def test_when_nothing_may_be_added_ridge_removes_and_says_why_it_fell_short(graph, split):
    result = attack(graph, split, "ridge", 0.5, 3, allowed=lambda pairs: pairs[0] < 0)
    at_training = torch.isin(graph.edge_index, split.train).any(0).sum() // 2
    assert len(result.flips.net()) == at_training and not result.flips.added(graph).any()
    assert "setting of allowed" in result.shortfall


def test_a_users_attack_gets_the_nodes_and_is_held_to_them(graph, split):
    def first(seen, train, budget, seed, controlled, shift=0):
        return torch.stack([controlled + shift, controlled + 5])

    assert len(attack(graph, split, first, controlled=[7]).flips) == 1
    with pytest.raises(InputError, match="no controlled node"):
        attack(graph, split, first, controlled=[7], shift=1)
    with pytest.raises(InputError, match="targets"):
        attack(graph, split, first, controlled=[7], targets=[8])


@pytest.mark.parametrize(
    ("threat", "message"),
    [
        ({"targets": []}, "names no node"),
        ({"targets": [240]}, "from 0 to 239"),
        ({"controlled": ["n1"]}, "row numbers"),
        ({"features": 2}, "share of the non-zero"),
        ({"inject": -1}, "whole number"),
        ({"inject": 241}, "the limit is 240"),
        ({"method": "sam", "inject": 1}, "Use ridge or random"),
        ({"allowed": lambda pairs: True}, "for each pair"),
    ],
)
def test_a_threat_that_cannot_be_met_is_refused(graph, split, threat, message):
    with pytest.raises(InputError, match=message):
        attack(graph, split, **{"method": "ridge", **threat})


def test_changes_that_do_not_fit_the_graph_are_refused(graph):
    twice = torch.tensor([[1, 1], [2, 2]])
    for changes, message in (
        (Changes(entries=twice, values=torch.ones(2)), "twice"),
        (Changes(entries=twice + 59, values=torch.ones(2)), "of this graph"),
        (Changes(injected=torch.ones(1, 3)), "60 features"),
    ):
        with pytest.raises(InputError, match=message):
            apply_changes(graph, changes)


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["ridge", "random"])
def test_all_threats_together_are_repeatable_on_cuda(graph, split, method):
    threat = {"targets": split.test[:9], "controlled": range(30), "inject": 3, "features": 0.02}
    threat |= {"queries": 6, "device": "cuda"} | ({"min_cosine": 0.1} if method == "ridge" else {})
    first, again = (attack(graph, split, method, **threat).changes.tensors() for _ in range(2))
    assert all(torch.equal(first[name], again[name]) and len(first[name]) for name in first)
