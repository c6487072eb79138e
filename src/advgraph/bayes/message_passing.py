"""Message passing, equation by equation (Berenbeim et al. 2024, section 3.2).

Embeddings are rows, so weights multiply from the right. A column ``(u, v)`` of ``edge_index`` sends
a message from ``u`` to ``v``; an undirected edge is listed both ways.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


def aggregate(messages: Tensor, receivers: Tensor, nodes: int) -> Tensor:
    """Sum ``messages``, ``(edges, width)``, at their receivers (Eq. 7): ``(nodes, width)``."""
    return messages.new_zeros(nodes, messages.shape[1]).index_add(0, receivers, messages)


def node_layer(
    features: Tensor,
    embeddings: Tensor,
    edge_index: Tensor,
    own: Tensor,
    neighbour: Tensor,
    bias: Tensor | float = 0.0,
) -> Tensor:
    """Update each node from its own features and its neighbours' embeddings, with a ReLU (Eq. 4).

    Args:
        features: Shape ``(nodes, inputs)``.
        embeddings: The previous layer's, shape ``(nodes, width)``.
        edge_index: Shape ``(2, edges)``.
        own: Weights on the features, shape ``(inputs, outputs)``.
        neighbour: Weights on the summed messages, shape ``(width, outputs)``.
        bias: Broadcasts to ``(outputs,)``.
    """
    message = aggregate(embeddings[edge_index[0]], edge_index[1], len(features))
    return (features @ own + message @ neighbour + bias).relu()


def matrix_layer(
    embeddings: Tensor,
    adjacency: Tensor,
    own: Tensor,
    neighbour: Tensor,
    bias: Tensor | float = 0.0,
) -> Tensor:
    """Update all nodes by matrix products, with a ReLU (Eq. 5).

    This is `node_layer` with the embeddings as the features. ``adjacency[v, u]`` is 1 when ``u``
    sends to ``v``.
    """
    return (adjacency @ embeddings @ neighbour + embeddings @ own + bias).relu()


@dataclass(frozen=True)
class Embeddings:
    """One row per edge, one row per node, and one vector for the whole graph."""

    edges: Tensor
    nodes: Tensor
    graph: Tensor


def graph_network_layer(
    state: Embeddings,
    edge_index: Tensor,
    update_edge: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor],
    update_node: Callable[[Tensor, Tensor, Tensor], Tensor],
    update_graph: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Embeddings:
    """Update the edges, then the nodes, then the graph (Eq. 6 to 9).

    Args:
        state: The previous layer's embeddings.
        edge_index: Shape ``(2, edges)``.
        update_edge: Takes the edges, their senders, their receivers and the graph (Eq. 6).
        update_node: Takes the nodes, the sums of their new incoming edges, and the graph (Eq. 8).
        update_graph: Takes the graph, all new nodes and all new edges (Eq. 9).
    """
    senders, receivers = edge_index
    edges = update_edge(state.edges, state.nodes[senders], state.nodes[receivers], state.graph)
    nodes = update_node(state.nodes, aggregate(edges, receivers, len(state.nodes)), state.graph)
    return Embeddings(edges, nodes, update_graph(state.graph, nodes, edges))


def basis_messages(
    embeddings: Tensor, edge_index: Tensor, relations: Tensor, mixture: Tensor, basis: Tensor
) -> Tensor:
    r"""Aggregate typed edges whose weights share a basis (Eq. 10).

    Each message is the sender's embedding times :math:`W_i = \sum_j \alpha_{ij} B_j`, divided by
    the receiver's degree in relation :math:`i`.

    Args:
        embeddings: Shape ``(nodes, width)``.
        edge_index: Shape ``(2, edges)``.
        relations: Each edge's type, shape ``(edges,)``.
        mixture: :math:`\alpha`, shape ``(types, bases)``.
        basis: Shape ``(bases, width, outputs)``.

    Returns:
        Shape ``(nodes, outputs)``.
    """
    senders, receivers = edge_index
    group = receivers * len(mixture) + relations
    share = mixture[relations] / group.bincount()[group, None]
    projected = torch.einsum("nw,bwo->nbo", embeddings, basis)
    messages = torch.einsum("eb,ebo->eo", share, projected[senders])
    return aggregate(messages, receivers, len(embeddings))
