"""The principal components of node features."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from advgraph.core.memo import remembered
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.victims.features import Features, as_features

_MOST_ENTRIES, _POWER_STEPS = 2**27, 3


@dataclass(frozen=True, eq=False)
class Components:
    """A map from features to coordinates that are centred and uncorrelated over the nodes.

    Attributes:
        rarity: For a bag of words, each word's inverse document frequency. Rows are weighted by
            it and scaled to length one. `None` for dense features, which stay as they are.
        directions: Shape (features, rank).
        centre: The mean coordinates, which are subtracted.
        variances: Each coordinate's sum of squares, largest first.
    """

    rarity: Tensor | None
    directions: Tensor
    centre: Tensor
    variances: Tensor

    @staticmethod
    def of(x: Tensor, rank: int, device: torch.device) -> Components:
        """Fit to a graph's features; with a lower rank where the coordinates would pass 512 MB."""
        return _fit(x, min(rank, *x.shape, _MOST_ENTRIES // max(x.shape)), device)

    def __call__(self, x: Tensor) -> Tensor:
        """The coordinates of each row, differentiable in a dense `x`."""
        features = _weighted(as_features(x, self.centre.device), self.rarity)
        return features @ self.directions - self.centre


def _weighted(x: Features, rarity: Tensor | None) -> Features:
    if rarity is None:
        return x
    if isinstance(x, Tensor):
        return normalize(x * rarity)
    x = replace(x, value=x.value * rarity[x.col])
    return replace(x, value=x.value / x.norms[x.row].clamp_min(1e-12))


@remembered
def _fit(x: Tensor, rank: int, device: torch.device) -> Components:
    """By subspace iteration from a fixed random start."""
    features, rarity = as_features(x, device), None
    if isinstance(features, Sparse):
        rarity = ((len(x) + 2) / (features.T.counts + 1)).log()
    features = _weighted(features, rarity)

    def centred(directions: Tensor) -> Tensor:
        rows = features @ directions
        return rows - rows.mean(0)

    basis = torch.randn(x.shape[1], rank, generator=torch.Generator().manual_seed(0)).to(device)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(features.T @ centred(basis)).Q
    rows = centred(basis)
    variances, turn = torch.linalg.eigh(rows.T @ rows)
    directions = (basis @ turn.flip(1)).contiguous()
    centre = (features @ directions).mean(0)
    return Components(rarity, directions, centre, variances.flip(0).clamp_min(1e-12))
