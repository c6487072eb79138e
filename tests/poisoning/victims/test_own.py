"""Users' own models, in every form that they may take."""

import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from advgraph import InputError
from advgraph.poisoning import FailedVictim, OwnModel, Split, attack, evaluate, score
from advgraph.poisoning.graphs.canonical import as_graph
from advgraph.poisoning.victims.trained import check_victim, train_victims
from advgraph.poisoning.victims.training import Run

pytestmark = pytest.mark.usefixtures("brief")


@pytest.fixture(scope="module")
def flips(split):
    return torch.stack([split.test[:80], split.test[80:160]])


def plain(features, classes, **options):
    return GCN(features, 16, 2, classes, **options)


class Wrapped(torch.nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.gcn = plain(features, classes)


class NeedsWeights(Wrapped):
    def forward(self, x, edges, strength):
        return self.gcn(x, edges, strength * 1)


class TakesData(Wrapped):
    def forward(self, data):
        return self.gcn(data.x, data.edge_index)


class Stale(Wrapped):
    edges = None

    def forward(self, x, edge_index):
        self.edges = edge_index if self.edges is None else self.edges
        return self.gcn(x, self.edges)


class DividesByDegree(Wrapped):
    def forward(self, x, edge_index):
        degree = edge_index[0].bincount(minlength=len(x))[:, None]
        return self.gcn(x, edge_index) * degree / degree


def test_twins_of_a_plain_model_score_the_same(graph, split, flips):
    expected = evaluate(graph, split, flips, plain, device="cpu")
    assert expected.evasion_asr[0] > 0
    for twin in (lambda f, c: plain(f, c, cached=True), NeedsWeights, TakesData):
        pd.testing.assert_frame_equal(evaluate(graph, split, flips, twin, device="cpu"), expected)


@pytest.mark.parametrize(
    ("victim", "kind", "message"),
    [
        (Stale, InputError, "keeps the first graph"),
        (DividesByDegree, FailedVictim, "NaN"),
        (lambda f, c: plain(f, c + 1), InputError, "4 outputs for 3 classes"),
        (lambda f, c: "model", InputError, "must return"),
        (lambda f, c: OwnModel(plain(f, c), epochs=0), InputError, "epochs"),
        (lambda f, c: OwnModel(plain(f, c), fit=silence), FailedVictim, "the same class"),
    ],
)
def test_a_broken_model_is_refused(graph, split, flips, victim, kind, message):
    with pytest.raises(kind, match=message):
        evaluate(graph, split, flips, victim, device="cpu")


def silence(module, data):
    for weight in module.parameters():
        weight.data.zero_()


def fit(module, data, epochs=20, rate=0.05):
    optimiser = torch.optim.Adam(module.parameters(), rate)
    for _ in range(epochs):
        optimiser.zero_grad()
        logits = module(data.x, data.edge_index)
        cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
        optimiser.step()


def test_own_settings_equal_the_same_loop_as_a_function_which_sees_no_test_label(graph, split):
    def checked(module, data):
        assert (data.y[split.test] == -1).all() and (data.y[split.train] >= 0).all()
        fit(module, data)

    run = Run(graph, Split(split.train, split.val[:0], split.test))
    by_settings, by_function = (
        train_victims(lambda f, c, o=options: OwnModel(plain(f, c), **o), [run], "cpu")[0]
        for options in ({"epochs": 20, "learning_rate": 0.05, "weight_decay": 0}, {"fit": checked})
    )
    torch.testing.assert_close(
        by_settings.scores(graph), by_function.scores(graph), atol=1e-2, rtol=0
    )


def test_a_trained_model_gets_its_own_units_and_is_left_alone(graph, split, flips):
    income = 3 + 2 * torch.rand(240, 1, generator=torch.Generator().manual_seed(0))
    x = torch.cat([graph.x.to_dense()[:, ::3], income], 1)
    data = Data(x=x, edge_index=graph.edge_index, y=graph.y, train_mask=torch.arange(240) >= 0)
    module = plain(21, 3, cached=True)
    fit(module, data)
    module.last_output = module(x, graph.edge_index)
    data = Data(x=x, edge_index=graph.edge_index, y=graph.y)
    assert as_graph(data).columns.standardised.any()
    wrong = module(x, graph.edge_index).argmax(1)[split.test] != graph.y[split.test]
    scores = score(data, split, flips, module, device="cpu")
    row = scores.metrics.iloc[0]
    assert row.clean_mcr == pytest.approx(100 * wrong.float().mean()) and row.evasion_asr > 0
    assert pd.isna(row.poisoning_mcr) and "not scored" in scores.verdict
    cached = module.convs[0]._cached_edge_index[0]
    assert module.training and torch.equal(cached, gcn_norm(graph.edge_index, None, 240)[0])
    with pytest.raises(InputError, match="trained already"):
        evaluate(data, split, flips, module, defence="adversarial")


def test_jobs_that_are_too_large_are_refused_at_once():
    nodes = torch.arange(62_000)
    edges, split = torch.stack([nodes[1:], nodes[:-1]]), Split(*nodes.chunk(3))
    featureless = as_graph(Data(edge_index=edges, y=nodes % 2))
    check_victim("gcn", featureless, split)
    with pytest.raises(InputError, match="one for each node"):
        check_victim(plain, featureless, split)
    with pytest.raises(InputError, match="3,000 classes"):
        check_victim("gcn", as_graph(Data(edge_index=edges, y=nodes % 3_000)), split)


def test_own_code_may_name_types_that_only_a_type_checker_imports(graph, split):
    class Typed(torch.nn.Linear):
        def forward(self, x: Absent, edge_index: Absent) -> Absent:  # noqa: F821
            return super().forward(x)

    def one_flip(graph: Absent, train, budget, seed):  # noqa: F821
        return torch.tensor([[0], [1]])

    flips = attack(graph, split, one_flip).flips
    scores = evaluate(graph, split, flips, Typed, seeds=[0])
    assert len(flips) == 1 and scores.poisoning_mcr[0] == scores.clean_mcr[0]
