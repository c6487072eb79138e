"""Node features in the layout that multiplies fastest."""

from functools import lru_cache

import torch
from torch import Tensor

from advgraph.poisoning.engine.similarity import unit_rows
from advgraph.poisoning.engine.sparse import Sparse, block_width

type Features = Sparse | Tensor

# Past this share of non-zero values, a dense product is faster than a sparse one.
_DENSE = 0.25
_SMALL = 2**24


def is_dense(x: Tensor) -> bool:
    """Whether models multiply `x` as a dense matrix. One that is stored dense stays so."""
    return not x.is_sparse or len(x.values()) > _DENSE * x.numel()


def as_features(x: Tensor, device: torch.device) -> Features:
    """A dense or COO feature matrix on `device`."""
    return x.to_dense().to(device) if is_dense(x) else Sparse.from_tensor(x.to(device))


_unit_rows = lru_cache(maxsize=1)(unit_rows)


@lru_cache(maxsize=1)
def _all_dots(x: Sparse) -> Tensor:
    return x @ x.dense_columns()


def pair_dots(x: Sparse, pairs: Tensor) -> Tensor:
    """`x.row_dots(pairs)`. An attack asks again and again, so a small graph's are all kept."""
    return _all_dots(x)[*pairs] if len(x) * max(len(x), x.width) <= _SMALL else x.row_dots(pairs)


@torch.no_grad()
def cosines(x: Features, pairs: Tensor) -> Tensor:
    """The cosine between the features of each pair of nodes; 0 if either has none."""
    if isinstance(x, Sparse):
        return pair_dots(_unit_rows(x), pairs)
    unit = torch.nn.functional.normalize(x)
    blocks = pairs.split(block_width(x.shape[1]), 1)
    return torch.cat([(unit[i] * unit[j]).sum(1) for i, j in blocks])
