import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from advgraph import InputError
from advgraph.bayes.diagnostics import NotMixedError, diagnose
from advgraph.bayes.heads import fit_head
from advgraph.bayes.hmc import has_hamiltorch
from advgraph.bayes.posteriors import posterior


def rows(count, width, score):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(count, width, generator=generator)
    return x, (torch.rand(count, generator=generator) < score(x).sigmoid()).float()


@given(st.integers(0, 999), st.sampled_from([0, 1, 4]), st.sampled_from([0.0, 0.05]))
def test_density_and_gradient_match_a_plain_model_under_autograd(seed, hidden, slope):
    generator = torch.Generator().manual_seed(seed)
    x, weights = torch.randn(9, 3, generator=generator).double(), torch.linspace(0, 2, 9).double()
    y = (x[:, 0] > 0).double()
    point = torch.randn(2, 4 * hidden + 1 if hidden else 3, generator=generator).double()

    def plain(w):
        if hidden:
            units = functional.leaky_relu(x @ w[: 3 * hidden].view(hidden, 3).T, slope)
            scores = units @ w[3 * hidden : -1] * 2 / hidden**0.5 + 5 * w[-1]
        else:
            scores = x @ w
        loss = functional.binary_cross_entropy_with_logits(scores, y, weights, reduction="sum")
        return -loss - w @ w / 2

    target = posterior(x, y, weights, hidden, slope)
    gradient, density = torch.vmap(torch.func.grad_and_value(plain))(point)
    torch.testing.assert_close(target.log_density(point), density)
    torch.testing.assert_close(target.gradient(point), gradient)


def test_a_small_logistic_posterior_matches_quadrature():
    x, y = rows(12, 1, lambda x: 2 * x[:, 0])
    standard = (x - x.mean()) / x.std()
    grid = torch.cartesian_prod(*[torch.linspace(-8, 8, 200)] * 2)
    chance = (grid[:, :1] * standard.T + grid[:, 1:]).sigmoid()
    density = torch.where(y == 1, chance, 1 - chance).log().sum(1)
    mass = (density - grid[:, 0] ** 2 / 2 - grid[:, 1] ** 2 / 50).softmax(0)
    head = fit_head(x, y, chains=16, device="cpu")
    torch.testing.assert_close(head.predict(x), mass @ chance, atol=0.012, rtol=0)


def test_correlated_unscaled_and_constant_features_mix_and_agree_with_scikit_learn():
    z, y = rows(2000, 24, lambda x: 2 * x[:, 0] - 2)
    x = (z[:, :1] + 0.05 * z) * torch.logspace(-3, 3, 24) + 7
    standard = (x - x.mean(0)) / x.std(0)
    expected = LogisticRegression(max_iter=500).fit(standard, y).predict_proba(standard)[:, 1]
    x = functional.pad(x, (0, 1), value=3.3)
    head = fit_head(x, y, device="cpu")
    assert head.r_hat < 1.05
    assert abs(head.predict(x).numpy() - expected).max() < 0.02
    weights, biases = head.thin(5).linear()
    expected_logits = head.thin(5).logits(x).flatten(0, 1)
    torch.testing.assert_close(weights @ x.T + biases[:, None], expected_logits, atol=0.05, rtol=0)


def test_a_quarter_of_the_weight_doubles_the_spread():
    x, y = rows(1000, 2, lambda x: x[:, 0])
    full, tempered = (fit_head(x, y, weights=torch.full((1000,), w)) for w in (1.0, 0.25))
    ratio = tempered.logits(x).std((0, 1)) / full.logits(x).std((0, 1))
    assert float(ratio.mean()) == pytest.approx(2, abs=0.2)


def test_hidden_units_learn_what_no_line_can():
    x, y = rows(400, 2, lambda x: 20 * x[:, 0] * x[:, 1])
    head = fit_head(x[:200], y[:200], hidden=8, negative_slope=0.05, draws=250, device="cpu")
    assert head.r_hat < 1.05
    assert ((head.predict(x[200:]) > 0.5) == y[200:]).float().mean() > 0.85


def test_a_head_that_cannot_mix_is_not_returned():
    x, y = rows(200, 2, lambda x: 20 * x[:, 0] * x[:, 1])
    with pytest.raises(NotMixedError):
        fit_head(x, y, hidden=8, draws=8, warmup=20, steps=1)


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ([[0.0], [torch.nan]], [0, 1], "Row 1"),
        ([[0.0], [1.0]], [0, 2], "0 or 1"),
        ([[0.0], [1.0]], [0], "one label"),
        ([0.0, 1.0], [0, 1], "shape"),
    ],
)
def test_bad_rows_are_refused(features, labels, message):
    with pytest.raises(InputError, match=message):
        fit_head(torch.tensor(features), torch.tensor(labels))


def assert_same_predictions(first, second, x):
    a, b = first.probabilities(x).cpu(), second.probabilities(x).cpu()
    error = (diagnose(a).mcse ** 2 + diagnose(b).mcse ** 2) ** 0.5
    assert ((a.mean((0, 1)) - b.mean((0, 1))).abs().numpy() < 4 * error).all()


@pytest.mark.skipif(not has_hamiltorch(), reason="needs hamiltorch")
@pytest.mark.parametrize("hidden", [0, 3])
def test_both_samplers_agree_within_monte_carlo_error(hidden):
    x, y = rows(60, 3, lambda x: x[:, 0])
    settings = {"hidden": hidden, "draws": 300, "steps": 8 if hidden else 3, "device": "cpu"}
    heads = [fit_head(x, y, sampler=name, **settings) for name in ("batched", "hamiltorch")]
    assert_same_predictions(*heads, x[:10])


@pytest.mark.cuda
@pytest.mark.parametrize("hidden", [0, 4])
def test_cuda_agrees_with_the_cpu(hidden):
    x, y = rows(100, 3, lambda x: x[:, 0])
    heads = [fit_head(x, y, hidden=hidden, steps=10, device=name) for name in ("cpu", "cuda")]
    assert heads[1].draws.is_cuda
    assert_same_predictions(*heads, x[:10])
