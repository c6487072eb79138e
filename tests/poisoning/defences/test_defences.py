import torch
from scipy.spatial.distance import jaccard

from advgraph.poisoning import Split, apply_flips, attack, demo_graph, split_nodes, study
from advgraph.poisoning.defences.adversarial import adversarial_training
from advgraph.poisoning.defences.cleaning import jaccard_pruning, low_rank_cleaning
from advgraph.poisoning.defences.dispatch import defend
from advgraph.poisoning.defences.edge_filter import EdgeFilter, default_filter
from advgraph.poisoning.defences.monitor import queries_answered
from advgraph.poisoning.graphs.canonical import edge_pairs
from advgraph.poisoning.graphs.flips import distinct_pairs
from advgraph.poisoning.victims.trained import train_victims
from advgraph.poisoning.victims.training import Run


def attacked(seed):
    graph = demo_graph(seed=seed)
    split = split_nodes(graph, seed=seed)
    return graph, split, attack(graph, split, "ridge", queries=5, device="cpu").flips


def test_jaccard_pruning_matches_scipy(graph):
    x, pairs = graph.x.to_dense().numpy() > 0, edge_pairs(graph)
    kept = [1 - jaccard(x[i], x[j]) >= 0.09 for i, j in pairs.T]
    assert torch.equal(edge_pairs(jaccard_pruning(graph, 0.09)), pairs[:, torch.tensor(kept)])


def test_low_rank_cleaning_matches_a_dense_svd(graph):
    dense = torch.zeros(240, 240).index_put((*graph.edge_index,), torch.ones(()))
    u, s, v = torch.linalg.svd(dense)
    pairs = edge_pairs(graph)
    kept = (u[:, :10] * s[:10] @ v[:10])[*pairs] >= 0.1
    assert torch.equal(edge_pairs(low_rank_cleaning(graph, 10, 0.1)), pairs[:, kept])


def test_adversarial_variants_hurt_the_model_that_they_were_made_for(graph, split):
    split = Split(split.train, split.val[:0], split.test)  # so that the last epoch is kept
    run = Run(graph, split)
    (variant,) = adversarial_training(run, rounds=1).variants
    plain, hardened = train_victims("gcn", [run, Run(graph, split, 0, (variant,))])

    def loss(model, on):
        return torch.nn.functional.cross_entropy(
            model.scores(on)[split.train], graph.y[split.train]
        )

    assert loss(plain, graph) < loss(plain, variant) > loss(hardened, variant)


def test_the_default_filter_removes_planted_edges_and_says_nothing(caplog):
    graph, split, flips = attacked(3)
    default_filter.cache_clear()
    net, run = flips.net(), defend(Run(apply_flips(graph, flips), split), "filter")
    keeps = run.screen(run.graph, split)
    assert keeps(net.pairs[:, net.added(graph)]).float().mean() < 0.3 and not caplog.records
    assert run.seen(graph).num_edges > 0.98 * graph.num_edges


def test_the_default_filter_notices_an_attack_that_keeps_every_training_nodes_degree():
    graph = demo_graph(1200, 3600, topical=0.3, seed=7)
    split, pairs = split_nodes(graph), edge_pairs(graph)
    trains = torch.isin(pairs, split.train)
    removed = pairs[:, trains.sum(0) == 1][:, ::2]
    anchors = torch.where(torch.isin(removed[0], split.train), *removed)
    wrong = graph.y[split.test] == (graph.y[anchors, None] + 1) % 5
    draws = wrong.float().multinomial(1, generator=torch.Generator().manual_seed(0))
    added = distinct_pairs(torch.stack([anchors, split.test[draws[:, 0]]]))
    poisoned = apply_flips(graph, torch.cat([removed, added], 1))
    assert default_filter().judge(poisoned, split)(added).float().mean() < 0.3


def test_the_edge_filter_carries_over_to_another_graph():
    learned = EdgeFilter.learn([attacked(1), attacked(2)])
    graph, split, flips = attacked(3)
    poisoned = apply_flips(graph, flips)
    graphs = graph, poisoned, learned(graph, split), learned(poisoned, split)
    clean, hit, clean_filtered, filtered = study.errors([Run(g, split) for g in graphs])
    assert clean_filtered - clean < 2 and hit - filtered > (hit - clean) / 2


def test_the_monitor():
    assert queries_answered(range(100), limit=10, window=60) == 10
    assert queries_answered(range(0, 600, 6), limit=10, window=60) == 100
    assert queries_answered([0, 100, 101, 102, 200], limit=2, window=5) == 3
