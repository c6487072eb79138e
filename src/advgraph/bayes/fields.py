"""Discrete Markov random fields, by exact enumeration (Berenbeim et al. 2024, section 3.2.1)."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from advgraph.core.errors import InputError

MAX_STATES = 1 << 22
"""A field with more joint states than this is refused."""

Factor = tuple[Sequence[int], Tensor]
"""Some variables, and their log potential with one axis for each."""


def log_potential(factors: Sequence[Factor]) -> Tensor:
    """Add up the factors: the negative energy of Eq. 13, with one axis per variable."""
    sizes = {
        v: n for variables, table in factors for v, n in zip(variables, table.shape, strict=True)
    }
    shape = [sizes.get(variable, 1) for variable in range(max(sizes) + 1)]
    if math.prod(shape) > MAX_STATES:
        raise InputError(f"The field has {math.prod(shape):,} states; the limit is {MAX_STATES:,}.")
    total = factors[0][1].new_zeros(shape)
    for variables, table in factors:
        padded = table.reshape(*table.shape, *[1] * (len(shape) - table.ndim))
        total = total + padded.movedim(tuple(range(table.ndim)), tuple(variables))
    return total


def joint(factors: Sequence[Factor]) -> Tensor:
    """Return the Gibbs distribution of the factors (Eq. 13), with one axis per variable."""
    total = log_potential(factors)
    return total.flatten().softmax(0).view_as(total)


def marginal(distribution: Tensor, variables: Sequence[int]) -> Tensor:
    """Sum out every axis but ``variables``, which keep their order in the distribution."""
    others = [axis for axis in range(distribution.ndim) if axis not in variables]
    return distribution.sum(others) if others else distribution


def dependence(
    distribution: Tensor, first: Sequence[int], second: Sequence[int], given: Sequence[int] = ()
) -> float:
    """Return the conditional mutual information in nats, which is 0 exactly when Eq. 11 holds."""

    def entropy(*variables: int) -> float:
        return float(torch.special.entr(marginal(distribution, [*variables, *given])).sum())

    return max(0.0, entropy(*first) + entropy(*second) - entropy(*first, *second) - entropy())


def pairwise_factors(nodes: Tensor, edges: Sequence[Sequence[int]], pair: Tensor) -> list[Factor]:
    r"""Return the auto-model of Eq. 14.

    Args:
        nodes: :math:`\log \chi`, shape ``(nodes, states)``.
        edges: Each undirected edge once.
        pair: :math:`\log \psi`, shape ``(states, states)``.
    """
    return [([v], table) for v, table in enumerate(nodes)] + [(edge, pair) for edge in edges]


def graph_network_factors(
    nodes: int, edges: Sequence[Sequence[int]], generator: torch.Generator
) -> list[Factor]:
    """Return a field of the form of Theorem 3.3 (Eq. 15), with standard normal log potentials.

    Its binary variables are the nodes, then the edges in their order, then one for the graph. It
    lives on the generator's device.
    """
    if 2 ** (nodes + len(edges) + 1) > MAX_STATES:
        raise InputError(f"{nodes} nodes and {len(edges)} edges give over {MAX_STATES:,} states.")
    variable = {tuple(sorted(edge)): nodes + index for index, edge in enumerate(edges)}
    scopes: list[Sequence[int]] = [[v] for v in range(nodes + len(edges) + 1)]  # χ, ψ_E and ζ
    scopes += edges  # ψ_V
    for size in range(3, nodes + 1):
        for clique in itertools.combinations(range(nodes), size):
            inside = list(itertools.combinations(clique, 2))
            if all(edge in variable for edge in inside):
                scopes += [clique, [variable[edge] for edge in inside]]  # λ_V and λ_E
    return [random_factor(scope, generator) for scope in scopes]


def random_factor(variables: Sequence[int], generator: torch.Generator) -> Factor:
    """Return a standard normal log potential on binary ``variables``, in float64."""
    table = torch.empty([2] * len(variables), dtype=torch.float64, device=generator.device)
    return variables, table.normal_(generator=generator)
