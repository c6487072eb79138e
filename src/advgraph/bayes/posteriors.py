"""Log posteriors of binary classifiers, with hand-written gradients for all chains at once.

A model's inputs end with a column that carries its bias, and every weight has a standard normal
prior; `advgraph.bayes.heads` scales the inputs to express any other prior.
"""

import torch
from torch import Tensor
from torch.nn import functional

from advgraph.bayes.leapfrog import Target

OUTPUT_BIAS_SCALE = 5.0
"""Prior standard deviation of the bias of the logit: wide enough for a rare class."""


def logits(parameters: Tensor, inputs: Tensor, hidden: int, negative_slope: float) -> Tensor:
    """Evaluate many classifiers on the same rows.

    Args:
        parameters: Shape ``(models, size)``. With ``hidden=0`` these are the ``width`` weights of a
            logistic regression. Otherwise they are ``hidden * width`` first-layer weights, then
            ``hidden`` output weights, then the output bias.
        inputs: Shape ``(rows, width)``.
        hidden: Hidden units, or 0.
        negative_slope: Of the leaky ReLU; 0 is the ReLU.

    Returns:
        Shape ``(models, rows)``.
    """
    if not hidden:
        return parameters @ inputs.T
    return _network(parameters, inputs, hidden, negative_slope)[0]


def posterior(
    inputs: Tensor, labels: Tensor, weights: Tensor, hidden: int = 0, negative_slope: float = 0.0
) -> Target:
    r"""Return the posterior :math:`N(\omega; 0, I) \prod_i p(y_i | x_i, \omega)^{w_i}`.

    Args:
        inputs: Shape ``(rows, width)``.
        labels: 0 or 1, shape ``(rows,)``.
        weights: The power of each row's likelihood, shape ``(rows,)``.
        hidden: As in `logits`.
        negative_slope: As in `logits`.
    """
    weighted_labels = weights * labels
    signs = 2 * labels - 1
    by_column = inputs.T.contiguous().T  # each of the two products reads memory in order

    def log_density(parameters: Tensor) -> Tensor:
        scores = logits(parameters, by_column, hidden, negative_slope)
        return functional.logsigmoid(signs * scores) @ weights - 0.5 * parameters.square().sum(-1)

    def residual(scores: Tensor) -> Tensor:
        return torch.addcmul(weighted_labels, weights, scores.sigmoid_(), value=-1)

    def logistic_gradient(parameters: Tensor) -> Tensor:
        return torch.addmm(parameters, residual(parameters @ by_column.T), inputs, beta=-1)

    def network_gradient(parameters: Tensor) -> Tensor:
        scores, units, first, second = _network(parameters, by_column, hidden, negative_slope)
        error = residual(scores)
        gated = torch.ops.aten.leaky_relu_backward(error[:, None], units, negative_slope, True)
        pulled = gated @ inputs
        # A leaky ReLU is its input times its slope, so `pulled` also gives the output layer's part.
        parts = (
            (pulled * second[:, :, None]).flatten(1),
            (pulled * first).sum(-1) * _output_scale(hidden),
            error.sum(-1, keepdim=True) * OUTPUT_BIAS_SCALE,
        )
        return torch.cat(parts, 1).sub_(parameters)

    return Target(log_density, network_gradient if hidden else logistic_gradient)


def _output_scale(hidden: int) -> float:
    return 2 / hidden**0.5


def _network(
    parameters: Tensor, inputs: Tensor, hidden: int, negative_slope: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the logits, the hidden units ``(models, hidden, rows)`` and both layers' weights."""
    first = parameters[:, : -hidden - 1].reshape(-1, inputs.shape[1])
    second = parameters[:, -hidden - 1 : -1] * _output_scale(hidden)
    units = functional.leaky_relu_(first @ inputs.T, negative_slope).unflatten(0, (-1, hidden))
    bias = parameters[:, -1, None, None]
    scores = torch.baddbmm(bias, second[:, None], units, beta=OUTPUT_BIAS_SCALE)[:, 0]
    return scores, units, first.unflatten(0, (-1, hidden)), second
