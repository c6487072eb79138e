"""Bayesian classifiers on frozen features (Berenbeim et al. 2024, section 4.2).

Example:
    >>> head = fit_head(features, labels, hidden=16)
    >>> draws = head.probabilities(new_features).flatten(0, 1)
    >>> mean, low, high = draws.mean(0), draws.quantile(0.05, 0), draws.quantile(0.95, 0)
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from advgraph.bayes import posteriors
from advgraph.bayes.diagnostics import r_hat, require_mixed
from advgraph.bayes.hmc import sample
from advgraph.bayes.leapfrog import Target
from advgraph.core.device import Device, resolve_device
from advgraph.core.errors import InputError

_CHECKED_ROWS = 128  # training rows on whose logits mixing is judged
_R_HAT_GOAL = 1.025  # under the limit by a margin, which rows that were not checked may need
_ATTEMPTS = 4  # each is twice as long as the last
_BLOCK = 1 << 21  # hidden activations held at once when predicting


@dataclass(frozen=True)
class Head:
    """Posterior draws of a logistic regression or of a two-layer network.

    Attributes:
        projection: Maps features, followed by a 1, to the inputs of `posteriors.logits`. It holds
            the standardisation and the prior's scale. Shape ``(features + 1, features + 1)``.
        centre: The training features' mean, taken off first, shape ``(features,)``.
        draws: Shape ``(chains, draws, size)``.
        hidden: Hidden units; 0 for a logistic regression.
        negative_slope: Of the hidden units' leaky ReLU.
        r_hat: The worst R-hat over the logits of a sample of the training rows.
    """

    projection: Tensor
    centre: Tensor
    draws: Tensor
    hidden: int = 0
    negative_slope: float = 0.0
    r_hat: float = float("nan")

    def logits(self, features: Tensor) -> Tensor:
        """Return each draw's logits, ``(chains, draws, rows)``, for ``(rows, features)``."""
        inputs = self._inputs(features)
        block = max(1, _BLOCK // max(1, len(inputs) * self.hidden))
        parts = [
            posteriors.logits(part, inputs, self.hidden, self.negative_slope)
            for part in self.draws.flatten(0, 1).split(block)
        ]
        return torch.cat(parts).unflatten(0, self.draws.shape[:2])

    def probabilities(self, features: Tensor) -> Tensor:
        """Return each draw's probability of class 1, shape ``(chains, draws, rows)``."""
        return self.logits(features).sigmoid_()

    def predict(self, features: Tensor) -> Tensor:
        """Return the posterior predictive probability of class 1, shape ``(rows,)``."""
        return self.probabilities(features).mean((0, 1))

    def thin(self, draws: int) -> Head:
        """Keep at most ``draws`` evenly spaced draws of each chain."""
        stride = max(1, self.draws.shape[1] // draws)
        return replace(self, draws=self.draws[:, ::stride][:, :draws].contiguous())

    def linear(self) -> tuple[Tensor, Tensor]:
        """Return a logistic head's draws in the features' own units.

        Returns:
            The weights, shape ``(chains * draws, features)``, and the biases ``(chains * draws,)``.
        """
        if self.hidden:
            raise InputError("Only a head without hidden units is linear.")
        both = self.draws.flatten(0, 1) @ self.projection.T
        return both[:, :-1].contiguous(), both[:, -1] - both[:, :-1] @ self.centre

    def _inputs(self, features: Tensor) -> Tensor:
        if features.shape[1:] != self.centre.shape:
            expected = f"(rows, {len(self.centre)})"
            raise InputError(f"The head takes features of shape {expected}, not {features.shape}.")
        centred = features.detach().to(self.centre) - self.centre
        return functional.pad(centred, (0, 1), value=1.0) @ self.projection


@dataclass(frozen=True)
class Problem:
    """A head's posterior, ready for `advgraph.bayes.hmc.sample`.

    Attributes:
        target: The posterior.
        start: The head with one draw per chain, which is where that chain starts.
        scale: A guess at each parameter's posterior deviation, shape ``(size,)``.
    """

    target: Target
    start: Head
    scale: Tensor


def prepare_head(
    features: Tensor,
    labels: Tensor,
    *,
    hidden: int = 0,
    negative_slope: float = 0.0,
    weights: Tensor | None = None,
    prior_scale: float = 1.0,
    chains: int = 4,
    seed: int = 0,
    device: Device = "auto",
) -> Problem:
    """Build the posterior that `fit_head` samples; the arguments are the same.

    The standardised inputs are rotated to the axes of a logistic fit's curvature. The prior is
    round, so this changes no prediction, but it lets a diagonal mass cope with correlated features.
    """
    features = features.detach().to(resolve_device(device), torch.float64)
    labels = labels.to(features)
    weights = torch.ones_like(labels) if weights is None else weights.to(features)
    _check_rows(features, labels, weights)
    if hidden < 0 or negative_slope < 0 or not prior_scale > 0 or chains < 2:
        raise InputError(
            "A head needs hidden >= 0, negative_slope >= 0, prior_scale > 0 and at least 2 chains."
        )
    centre, spread = features.mean(0), features.std(0)
    varies = spread > 1e-6 * centre.abs()
    per_feature = prior_scale / len(centre) ** 0.5 if hidden else prior_scale
    bias_scale = 1.0 if hidden else posteriors.OUTPUT_BIAS_SCALE
    scales = functional.pad(torch.where(varies, per_feature / spread, 0), (0, 1), value=bias_scale)
    inputs = functional.pad(features - centre, (0, 1), value=1.0) * scales
    mode, curvature = _logistic_mode(inputs, labels, weights)
    precision, axes = torch.linalg.eigh(curvature)
    if hidden:
        first = (1 + (precision - 1) / hidden).rsqrt().repeat(hidden)
        output = precision[-1].rsqrt()
        scale = torch.cat(
            [first, output.expand(hidden), output[None] / posteriors.OUTPUT_BIAS_SCALE]
        )
        middle = torch.zeros_like(scale)
    else:
        scale, middle = precision.rsqrt(), mode @ axes
    noise = torch.randn(chains, 1, len(scale), generator=torch.Generator().manual_seed(seed))
    starts = middle + scale * noise.to(scale)
    projection = scales[:, None] * axes
    start = Head(projection.float(), centre.float(), starts.float(), hidden, negative_slope)
    data = (inputs @ axes).float(), labels.float(), weights.float()
    return Problem(posteriors.posterior(*data, hidden, negative_slope), start, scale.float())


def fit_head(
    features: Tensor,
    labels: Tensor,
    *,
    hidden: int = 0,
    negative_slope: float = 0.0,
    weights: Tensor | None = None,
    prior_scale: float = 1.0,
    chains: int = 4,
    draws: int = 400,
    warmup: int = 150,
    steps: int | None = None,
    sampler: str = "batched",
    seed: int = 0,
    device: Device = "auto",
) -> Head:
    """Sample a Bayesian binary classifier by HMC, and check that its predictions have mixed.

    Chains that disagree carry on with twice the leapfrog steps, up to three times.

    Args:
        features: Shape ``(rows, features)``. They are standardised here; constant ones are ignored.
        labels: 0 or 1, shape ``(rows,)``.
        hidden: 0 for logistic regression, or the hidden units of a two-layer network.
        negative_slope: Of the hidden leaky ReLU: 0 for ReLU, the mean of its bounds for RReLU.
        weights: The power of each row's likelihood, shape ``(rows,)``. Values under 1 temper rows
            that are not independent, and widen the posterior.
        prior_scale: The Gaussian prior's deviation: of each standardised coefficient in a logistic
            regression, and of each hidden unit's input in a network.
        chains: At least 2.
        draws: Draws kept per chain.
        warmup: Transitions spent on adaptation.
        steps: Mean leapfrog steps per transition: by default 5, or 32 with hidden units.
        sampler: ``"batched"`` or ``"hamiltorch"``.
        seed: Seeds the starts and the sampler.
        device: Where to sample, and where the head lives.

    Raises:
        NotMixedError: If R-hat on the training logits stays at 1.05 or more.
    """
    problem = prepare_head(
        features,
        labels,
        hidden=hidden,
        negative_slope=negative_slope,
        weights=weights,
        prior_scale=prior_scale,
        chains=chains,
        seed=seed,
        device=device,
    )
    head, scale = problem.start, problem.scale
    steps = (32 if hidden else 5) if steps is None else steps
    checked = features[:: -(-len(features) // _CHECKED_ROWS)]
    for attempt in range(_ATTEMPTS):
        result = sample(
            problem.target,
            head.draws[:, -1],
            draws=draws,
            warmup=warmup,
            steps=steps << attempt,
            scale=scale,
            sampler=sampler,
            seed=seed + attempt,
        )
        head, scale = replace(head, draws=result.draws), result.scale
        worst = float(r_hat(head.logits(checked)).max())
        if worst < _R_HAT_GOAL:
            return replace(head, r_hat=worst)
    return replace(head, r_hat=require_mixed(head.logits(checked)))


def _check_rows(features: Tensor, labels: Tensor, weights: Tensor) -> None:
    if features.ndim != 2 or len(features) < 2 or features.shape[1] < 1:
        raise InputError("Features must have shape (rows, features), with at least two rows.")
    if not labels.shape == weights.shape == features.shape[:1]:
        raise InputError(f"Give one label and one weight for each of the {len(features)} rows.")
    if not features.isfinite().all():
        row = int(features.isfinite().all(1).int().argmin())
        raise InputError(f"Row {row} has a feature that is not finite.")
    if not ((labels == 0) | (labels == 1)).all():
        raise InputError("Labels must be 0 or 1.")
    if not (weights.isfinite() & (weights >= 0)).all():
        raise InputError("Row weights must be finite and not negative.")


def _logistic_mode(inputs: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return a logistic posterior's mode and its negative Hessian there, by damped Newton steps."""
    target = posteriors.posterior(inputs, labels, weights)
    mode = torch.zeros_like(inputs[:1])
    shrink = 0.5 ** torch.arange(8).to(inputs)[:, None]
    for _ in range(15):
        chance = (inputs @ mode[0]).sigmoid()
        curvature = inputs.T @ (inputs * (weights * chance * (1 - chance))[:, None])
        curvature.diagonal().add_(1)
        trials = mode + shrink * torch.linalg.solve(curvature, target.gradient(mode)[0])
        mode = trials[target.log_density(trials).argmax(0, keepdim=True)]
    return mode[0], curvature
