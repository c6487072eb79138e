"""How sure a classifier is: the certainty matrix and score, and the PCS-VRO test."""

import torch
from torch import Tensor

from advgraph.core.errors import InputError

QUADRANTS = ("benign", "adversarial", "confident but unstable", "doubtful but stable")
"""The verdicts of `pcs_vro_quadrant`, by index. The test leaves the last two unclassified."""


def certainty_matrix(probabilities: Tensor) -> Tensor:
    r"""Return the certainty :math:`C = 1 p^\top - p 1^\top + I` (Berenbeim et al. 2024, Eq. 21).

    Args:
        probabilities: Shape ``(..., classes)``.

    Returns:
        Shape ``(..., classes, classes)``, with :math:`p_j - p_i` at ``(i, j)`` off the diagonal.
    """
    identity = torch.eye(probabilities.shape[-1]).to(probabilities)
    return probabilities.unsqueeze(-2) - probabilities.unsqueeze(-1) + identity


def centred_probabilities(probabilities: Tensor) -> Tensor:
    """Return all that `certainty_matrix` holds, in ``classes`` numbers instead of their square.

    The matrix depends only on differences of probabilities, so a linear layer on it equals a linear
    layer on the probabilities less their mean. Shape ``(..., classes)``, in and out.
    """
    return probabilities - probabilities.mean(-1, keepdim=True)


def certainty_score(probabilities: Tensor) -> Tensor:
    """Return the largest probability less the second largest (Berenbeim et al. 2024, Eq. 22).

    This is also the predictive confidence score (PCS) of Zhang et al. 2020.

    Args:
        probabilities: Shape ``(..., classes)``. For a binary model, pass both classes.

    Returns:
        Shape ``(...)``, between 0 and 1.
    """
    if probabilities.ndim == 0 or probabilities.shape[-1] < 2:
        raise InputError("A certainty score needs the probabilities of at least two classes.")
    top = probabilities.topk(2, dim=-1).values
    return top[..., 0] - top[..., 1]


def variation_ratio(probabilities: Tensor, draws: Tensor) -> Tensor:
    """Return the share of stochastic predictions that differ from the original one (VRO).

    Args:
        probabilities: The original model's output, shape ``(rows, classes)``.
        draws: Outputs under dropout or posterior draws, shape ``(draws, rows, classes)``.

    Returns:
        Shape ``(rows,)``, between 0 and 1.
    """
    return (draws.argmax(-1) != probabilities.argmax(-1)).to(probabilities.dtype).mean(0)


def pcs_vro_quadrant(
    pcs: Tensor, vro: Tensor, pcs_cut: float = 0.5, vro_cut: float = 0.5
) -> Tensor:
    """Return each row's quadrant of the PCS-VRO test (Berenbeim et al. 2024, section 4.3).

    Args:
        pcs: From `certainty_score`, shape ``(rows,)``.
        vro: From `variation_ratio`, shape ``(rows,)``.
        pcs_cut: A score of at least this is confident.
        vro_cut: A ratio of at least this is unstable.

    Returns:
        Indices into `QUADRANTS`, shape ``(rows,)``.
    """
    doubtful, unstable = pcs < pcs_cut, vro >= vro_cut
    return doubtful.long() + 2 * (doubtful != unstable)
