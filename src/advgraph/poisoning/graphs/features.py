"""Node features on one scale, for attacker and victim alike."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from advgraph.core.errors import InputError

type Matrix = np.ndarray | sp.csr_array
# A bag of words has at least this many columns that are mostly zero, with small positive entries.
_VOCABULARY, _LARGEST_MEAN_COUNT = 32, 20


@dataclass(frozen=True, eq=False, repr=False)
class Columns:
    """Where the columns of `x` came from: x = (the user's value − shift) / scale.

    Attributes:
        names: One for each column; its number if the source has no names.
        shift: What was subtracted from each column.
        scale: What each column was then divided by.
        identity: Whether the source had no features, so that each node got one of its own.
        categories: For each text column of the source, how many 0/1 columns it became.
        left_out: For each column of the source that is not used, the reason.
        label: The source's name for the classes.
    """

    names: np.ndarray
    shift: np.ndarray
    scale: np.ndarray
    identity: bool = False
    categories: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    label: str = ""

    def __repr__(self) -> str:
        return f"Columns({len(self.names)})"

    @property
    def standardised(self) -> np.ndarray:
        """Whether each column was changed."""
        return (self.shift != 0) | (self.scale != 1)

    def original(self, values: Any, columns: Any = slice(None)) -> np.ndarray:
        """Entries of `x`, from these `columns`, in the user's units."""
        at = columns if isinstance(columns, slice) else np.asarray(columns)
        return np.asarray(values) * self.scale[at] + self.shift[at]

    def standard(self, values: Any, columns: Any = slice(None)) -> np.ndarray:
        """The inverse of `original`."""
        at = columns if isinstance(columns, slice) else np.asarray(columns)
        return ((np.asarray(values) - self.shift[at]) / self.scale[at]).astype(np.float32)

    def after(self, earlier: Columns) -> Columns:
        """The record of standardising once more what `earlier` had standardised."""
        return replace(
            earlier, shift=earlier.original(self.shift), scale=earlier.scale * self.scale
        )


def sparse_features(indices: Tensor, values: Tensor, nodes: int, features: int) -> Tensor:
    """A sparse feature matrix from its entries."""
    shape = (nodes, features)
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True).coalesce()


def as_matrix(x: Any) -> Matrix:
    """Features of any library as floating-point numbers in NumPy or, if sparse, in SciPy."""
    if isinstance(x, Tensor):
        x = x.detach().cpu()
        x = x if x.dtype in (torch.float32, torch.float64) else x.double()
        if x.layout != torch.strided:
            x = x.to_sparse_coo().coalesce()
            x = sp.coo_array((x.values().numpy(), tuple(x.indices().numpy())), x.shape)
    try:
        matrix = sp.csr_array(x) if sp.issparse(x) else np.asarray(x)
        matrix = matrix if matrix.dtype == np.float32 else matrix.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold numbers only: {error}.") from error
    return matrix[:, None] if matrix.ndim == 1 else matrix


def check_finite(x: Tensor) -> Tensor:
    """Refuse sparse features with a missing or infinite entry."""
    if not np.isfinite(x.values().numpy()).all():
        row, column = x.indices()[:, ~x.values().isfinite()][:, 0]
        raise InputError(f"Feature {column} in row {row} is not a finite number.")
    return x


def standardise(matrix: Matrix | None, nodes: int) -> tuple[Tensor, Columns]:
    """Give each numeric column mean 0 and standard deviation 1, and return them as sparse `x`.

    Columns of 0 and 1 and bags of words stay as they are. Other columns of a wide sparse matrix
    are only scaled, which keeps it sparse. Without features, each node gets one of its own.
    """
    if matrix is not None and matrix.size:
        if not np.isfinite(matrix.data if sp.issparse(matrix) else matrix).all():
            check_finite(as_sparse(matrix))
        matrix, shift, scale = _rescaled(matrix)
        if len((x := as_sparse(matrix)).values()):
            return x, Columns(np.arange(len(shift)), shift, scale)
    own = torch.arange(nodes)
    x = sparse_features(own.expand(2, -1), torch.ones(nodes), nodes, nodes)
    return x, Columns(own.numpy(), np.zeros(nodes), np.ones(nodes), identity=True)


def _rescaled(matrix: Matrix) -> tuple[Matrix, np.ndarray, np.ndarray]:
    nodes, width = matrix.shape
    filled = (matrix != 0).sum(0)
    numeric = (matrix == 1).sum(0) < filled
    if not numeric.any():
        return matrix, np.zeros(width), np.ones(width)
    total, rare = matrix.sum(0, dtype=np.float64), 2 * filled < nodes
    counts = ((matrix < 0).sum(0) == 0) & (total <= _LARGEST_MEAN_COUNT * filled)
    wide = (rare & numeric).sum() >= _VOCABULARY
    if (rare & counts).sum() >= _VOCABULARY:
        numeric &= ~(counts & (rare | wide))
    centred = numeric & ~(rare & wide)
    shift = np.where(centred, total / nodes, 0)
    if sp.issparse(matrix):
        matrix = matrix - sp.csr_array(np.ones((nodes, 1))) @ sp.csr_array(shift[None])
        squares = (matrix * matrix).sum(0)
    else:
        matrix = matrix - shift
        squares = np.einsum("nf,nf->f", matrix, matrix)
    spread = np.sqrt(squares / np.where(centred, nodes, np.maximum(filled, 1)))
    constant = spread <= 1e-12 * np.abs(shift)  # what is left of it is rounding
    scale = np.where(numeric & ~constant, spread, 1)
    matrix *= np.where(constant, 0, 1 / scale)
    return matrix, shift, scale


def as_sparse(matrix: Matrix) -> Tensor:
    """A matrix in the form of a graph's `x`."""
    if not sp.issparse(matrix):
        values = matrix.astype(np.float32, order="C", copy=False)
        filled = values != 0
        indices, values = torch.from_numpy(filled).nonzero().T.contiguous(), values[filled]
    else:
        entries = sp.csr_array(matrix, dtype=np.float32, copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        indices = torch.from_numpy(np.stack(entries.tocoo().coords, dtype=np.int64))
        values = entries.data
    return torch.sparse_coo_tensor(
        indices, torch.from_numpy(values), matrix.shape, is_coalesced=True, check_invariants=False
    )
