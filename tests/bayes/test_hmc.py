import random
import sys

import pytest
import torch

from advgraph import InputError
from advgraph.bayes.diagnostics import NotMixedError, diagnose, require_mixed
from advgraph.bayes.hmc import has_hamiltorch, sample
from advgraph.bayes.leapfrog import State, Target, hamiltonian, leapfrog, transition

needs_hamiltorch = pytest.mark.skipif(not has_hamiltorch(), reason="needs hamiltorch")


def gaussian(deviation):
    return Target(lambda x: -0.5 * (x / deviation).square().sum(-1), lambda x: -x / deviation**2)


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_leapfrog_is_reversible_and_its_energy_error_is_of_second_order():
    target = Target.by_autograd(lambda x: -x.pow(4).sum(-1))
    start, momentum = State.at(target, noise(1, 3).double() / 2), torch.ones(1, 3).double()
    errors = []
    for steps in (50, 100):
        step = torch.tensor(1 / steps).double()
        end, end_momentum = leapfrog(target, start, momentum, step, steps)
        errors.append(hamiltonian(end, end_momentum) - hamiltonian(start, momentum))
        back, _ = leapfrog(target, end, -end_momentum, step, steps)
        torch.testing.assert_close(back.position, start.position)
    assert float(errors[0] / errors[1]) == pytest.approx(4, rel=0.05)


def test_at_half_acceptance_rejections_repeat_the_state_and_the_variance_is_right():
    target, generator = gaussian(1.0), torch.Generator().manual_seed(0)
    state, path = State.at(target, torch.zeros(64, 1)), []
    for _ in range(600):
        state, _ = transition(target, state, torch.tensor(2.0), 1, generator)
        path.append(state.position)
    draws = torch.cat(path, 1)[:, 50:]
    assert float(draws.diff().eq(0).float().mean()) == pytest.approx(0.5, abs=0.03)
    assert float(draws.var()) == pytest.approx(1, abs=0.05)


def test_step_and_mass_adapt_to_a_target_far_narrower_than_the_first_step():
    deviation = torch.tensor([1e-3, 1.0, 30.0])
    chains = sample(gaussian(deviation), noise(8, 3), draws=400, warmup=150, steps=3)
    assert chains.draws.shape == (8, 400, 3)
    torch.testing.assert_close(chains.draws.std((0, 1)), deviation, rtol=0.08, atol=0)
    torch.testing.assert_close(chains.scale, deviation, rtol=0.01, atol=0)
    assert chains.acceptance.min() > 0.6


def test_a_nan_density_rejects_so_a_gamma_distribution_is_recovered():
    target = Target.by_autograd(lambda x: (3 * x.log() - x).sum(-1))
    draws = sample(target, torch.ones(32, 1), draws=300, warmup=100, steps=3).draws
    assert draws.min() > 0
    assert float(draws.mean()) == pytest.approx(4, abs=0.15)
    assert float(draws.var()) == pytest.approx(4, abs=0.4)


@pytest.mark.parametrize("sampler", ["batched", pytest.param("hamiltorch", marks=needs_hamiltorch)])
def test_the_conjugate_posterior_of_a_linear_regression_is_recovered(sampler, capsys):
    x = noise(30, 2) @ torch.tensor([[1.0, 0.8], [0.0, 0.6]])
    y = x @ torch.tensor([1.0, -2.0])
    covariance = (x.T @ x + torch.eye(2)).inverse()
    target = Target.by_autograd(lambda w: -((w @ x.T - y).square().sum(1) + (w * w).sum(1)) / 2)
    states = torch.get_rng_state(), random.getstate()
    draws = sample(target, noise(4, 2), draws=300, warmup=90, steps=4, sampler=sampler).draws
    error = (draws.mean((0, 1)) - covariance @ x.T @ y).abs().numpy()
    assert (error < 4 * diagnose(draws).mcse).all()
    torch.testing.assert_close(draws.flatten(0, 1).T.cov(), covariance, rtol=0.2, atol=0)
    assert require_mixed(draws) < 1.05
    assert torch.equal(states[0], torch.get_rng_state()) and states[1] == random.getstate()
    assert capsys.readouterr().out == ""


def test_the_seed_decides_the_draws():
    runs = [sample(gaussian(1.0), noise(2, 2), draws=5, warmup=20, seed=s).draws for s in (1, 1, 2)]
    assert torch.equal(runs[0], runs[1]) and not torch.equal(runs[0], runs[2])


def test_chains_in_separate_modes_or_never_moving_fail_loudly():
    target = Target.by_autograd(lambda x: -0.5 * (x.abs() - 50).square().sum(-1))
    draws = sample(target, torch.tensor([[-50.0], [50.0]]), draws=50, warmup=30, steps=2).draws
    for stuck in (draws, torch.zeros(2, 50)):
        with pytest.raises(NotMixedError, match="R-hat"):
            require_mixed(stuck)


def test_a_missing_hamiltorch_says_where_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "hamiltorch", None)
    with pytest.raises(InputError, match=r"github\.com/AdamCobb/hamiltorch"):
        sample(gaussian(1.0), noise(2, 1), sampler="hamiltorch")


def test_a_start_without_density_and_an_unknown_sampler_are_refused():
    with pytest.raises(InputError, match="finite"):
        sample(gaussian(1.0), torch.full((2, 1), torch.nan))
    with pytest.raises(InputError, match="batched, hamiltorch"):
        sample(gaussian(1.0), noise(2, 1), sampler="nuts")
