r"""Mean-field inference as message passing (Berenbeim et al. 2024, section 3.3).

A field is given as in `advgraph.bayes.fields.pairwise_factors`: ``nodes`` is :math:`\log \chi`,
shape ``(nodes, states)``; ``edges`` lists each undirected edge once; and ``pair`` is
:math:`\log \psi`, shape ``(states, states)``.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from advgraph.bayes.message_passing import aggregate
from advgraph.core.errors import InputError


def mean_field(
    nodes: Tensor, edges: Sequence[Sequence[int]], pair: Tensor, rounds: int = 50
) -> Tensor:
    """Iterate Eq. 18 from uniform beliefs, and return them all: ``(rounds + 1, nodes, states)``."""
    return embedded_mean_field(nodes, edges, pair, torch.eye(len(pair)).to(pair), rounds)


def embedded_mean_field(
    nodes: Tensor, edges: Sequence[Sequence[int]], pair: Tensor, features: Tensor, rounds: int = 50
) -> Tensor:
    r"""Iterate Eq. 18 on the embeddings :math:`\mu_v = E_{q_v}[\phi]` of Eq. 16 alone.

    Nodes send their embeddings, and a receiver applies weights and a softmax to their sum, as a
    graph neural network would. If the states' features are linearly independent, the embedding is
    injective and the result is exactly `mean_field` times ``features``.

    Args:
        nodes: See the module.
        edges: See the module.
        pair: See the module.
        features: :math:`\phi` of each state, shape ``(states, width)``.
        rounds: All nodes update together in each.

    Returns:
        Shape ``(rounds + 1, nodes, width)``.
    """
    first, second = _ends(edges, nodes)
    decode = torch.linalg.pinv(features)
    forward, backward = decode @ pair, decode @ pair.T
    history = [features.mean(0).expand(len(nodes), -1)]
    for _ in range(rounds):
        evidence = aggregate(history[-1][first], second, len(nodes)) @ forward
        evidence += aggregate(history[-1][second], first, len(nodes)) @ backward
        history.append((nodes + evidence).softmax(1) @ features)
    return torch.stack(history)


def lower_bound(
    beliefs: Tensor, nodes: Tensor, edges: Sequence[Sequence[int]], pair: Tensor
) -> Tensor:
    """Return the log partition function less the beliefs' KL divergence from the field.

    Args:
        beliefs: Shape ``(..., nodes, states)``.
        nodes: See the module.
        edges: See the module.
        pair: See the module.
    """
    first, second = _ends(edges, nodes)
    agreement = (beliefs[..., first, :] @ pair * beliefs[..., second, :]).sum((-1, -2))
    return (beliefs * nodes + torch.special.entr(beliefs)).sum((-1, -2)) + agreement


def _ends(edges: Sequence[Sequence[int]], nodes: Tensor) -> tuple[Tensor, ...]:
    if any(u == v or not 0 <= min(u, v) <= max(u, v) < len(nodes) for u, v in edges):
        raise InputError(f"Each edge must join two different nodes from 0 to {len(nodes) - 1}.")
    return torch.tensor(edges, dtype=torch.long, device=nodes.device).view(-1, 2).unbind(1)
