"""A compressed-row matrix with the few operations that graph models need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

#: Entries in one block of a matrix that is too large to hold whole.
BLOCK_ENTRIES = 2**23


@dataclass(frozen=True, eq=False)
class Sparse:
    """Row `i` holds `value[indptr[i]:indptr[i + 1]]` in the columns `col[...]`, ascending.

    Products run through `embedding_bag`. Unlike torch's sparse layouts it reuses the transpose
    between backward passes, and it is repeatable on CUDA.
    """

    indptr: Tensor
    col: Tensor
    value: Tensor
    width: int

    @classmethod
    def from_entries(cls, row: Tensor, col: Tensor, value: Tensor, shape: Sequence[int]) -> Sparse:
        """Build from entries sorted by row, then column."""
        indptr = torch.searchsorted(row, torch.arange(shape[0] + 1, device=row.device))
        return cls(indptr, col, value, shape[1])

    @classmethod
    def from_tensor(cls, matrix: Tensor) -> Sparse:
        """Convert a dense or COO tensor."""
        entries = matrix.to_sparse().coalesce()
        row, col = entries.indices()
        return cls.from_entries(row, col, entries.values(), matrix.shape)

    @classmethod
    def block_diagonal(cls, parts: Sequence[Sparse]) -> Sparse:
        """Put matrices corner to corner."""
        offsets = list(accumulate((part.width for part in parts), initial=0))
        return cls(
            _indptr(torch.cat([part.counts for part in parts])),
            torch.cat([part.col + offset for part, offset in zip(parts, offsets, strict=False)]),
            torch.cat([part.value for part in parts]),
            offsets[-1],
        )

    @classmethod
    def stacked(cls, parts: Sequence[Sparse]) -> Sparse:
        """Put matrices of one width below each other."""
        counts, col, value = map(
            torch.cat, zip(*[(p.counts, p.col, p.value) for p in parts], strict=True)
        )
        return cls(_indptr(counts), col, value, parts[0].width)

    def __len__(self) -> int:
        return self.indptr.shape[0] - 1

    @cached_property
    def counts(self) -> Tensor:
        """The number of entries in each row."""
        return self.indptr.diff()

    @cached_property
    def row(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.counts, output_size=len(self.col))

    @cached_property
    def keys(self) -> Tensor:
        """`row * width + col` of each entry, ascending."""
        return self.row * self.width + self.col

    @cached_property
    def norms(self) -> Tensor:
        """The Euclidean length of each row."""
        return self.row_sums(self.value**2).sqrt()

    @cached_property
    def by_column(self) -> Tensor:
        """The order of the entries in the transpose."""
        if self.col.is_cuda or self.width > 2**15:
            return self.col.int().argsort(stable=True)
        # NumPy sorts 16-bit keys by counting, several times as fast as torch does on a CPU.
        return torch.from_numpy(self.col.short().numpy().argsort(kind="stable"))

    @cached_property
    def T(self) -> Sparse:
        """The transpose."""
        order = self.by_column
        entries, shape = (self.col, self.row, self.value), (self.width, len(self))
        row, col, value = (each.index_select(0, order) for each in entries)
        return Sparse.from_entries(row, col, value, shape)

    def row_sums(self, entries: Tensor) -> Tensor:
        """Add up per-entry values within each row."""
        return torch.segment_reduce(entries, "sum", offsets=self.indptr, unsafe=True)

    def rows(self, index: Tensor) -> Sparse:
        """The matrix of the given rows."""
        counts = self.counts[index]
        indptr = _indptr(counts)
        shift = (self.indptr[index] - indptr[:-1]).repeat_interleave(counts)
        at = shift + torch.arange(len(shift), device=shift.device)
        return Sparse(
            indptr, self.col.index_select(0, at), self.value.index_select(0, at), self.width
        )

    def compact(self) -> tuple[Sparse, Tensor]:
        """This matrix without its empty columns, and the columns that were kept."""
        used = self.col.new_zeros(self.width, dtype=torch.bool).index_fill_(0, self.col, True)
        kept = used.nonzero()[:, 0]
        col = used.cumsum(0).index_select(0, self.col).sub_(1)
        return Sparse(self.indptr, col, self.value, len(kept)), kept

    def dense(self) -> Tensor:
        """This matrix with its zeros."""
        if len(self.col) == len(self) * self.width:
            return self.value.view(len(self), self.width)
        return self.value.new_zeros(len(self), self.width).index_put_(
            (self.row, self.col), self.value
        )

    def dense_columns(self) -> Tensor:
        """The transpose as a dense matrix."""
        dense = self.value.new_zeros(self.width, len(self))
        dense[self.col, self.row] = self.value
        return dense

    def row_dots(self, pairs: Tensor) -> Tensor:
        """The dot product of rows `i` and `j` for each column `(i, j)` of `pairs`."""
        pairs = torch.where(self.counts[pairs[0]] <= self.counts[pairs[1]], pairs, pairs.flip(0))
        dots = []
        for first, second in pairs.split(block_width(8 * len(self.col) // len(self)), dim=1):
            shorter = self.rows(first)
            at, found = locate(self.keys, second[shorter.row] * self.width + shorter.col)
            dots.append(shorter.row_sums(shorter.value * self.value[at] * found))
        return torch.cat(dots)

    def times(self, dense: Tensor, value: Tensor) -> Tensor:
        """The product with `dense` when the entries hold `value`. Differentiable in both."""
        if torch.is_grad_enabled() and (dense.requires_grad or value.requires_grad):
            return _Product.apply(dense, value, self)
        return embedding_bag(
            self.col,
            dense.detach().contiguous(),
            self.indptr,
            mode="sum",
            per_sample_weights=value,
            include_last_offset=True,
        )

    def times_rows(self, index: Tensor, rows: Tensor) -> Tensor:
        """The product with a matrix that has `rows` at `index`, and zeros elsewhere."""
        place = index.new_full((self.width,), len(index))
        place[index] = torch.arange(len(index), device=index.device)
        narrow = Sparse(self.indptr, place.index_select(0, self.col), self.value, len(index) + 1)
        return narrow @ pad(rows, (0, 0, 0, 1))

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.times(dense, self.value)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, value: Tensor, matrix: Sparse) -> Tensor:
        ctx.matrix, ctx.value = matrix, value
        ctx.save_for_backward(dense)
        return matrix.times(dense, value)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        matrix, value = ctx.matrix, ctx.value
        transposed = matrix.T.value if value is matrix.value else value[matrix.by_column]
        by_value = None
        if ctx.needs_input_grad[1]:
            sources = ctx.saved_tensors[0].index_select(0, matrix.col)
            by_value = grad.index_select(0, matrix.row).mul_(sources).sum(1)
        return matrix.T.times(grad, transposed), by_value, None


def _indptr(counts: Tensor) -> Tensor:
    return pad(counts.cumsum(0), (1, 0))


def block_width(height: int) -> int:
    """How many columns of this height to work on at once."""
    return max(32, BLOCK_ENTRIES // max(height, 1))


def locate(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Where each of `wanted` is in the ascending `keys`, and whether it is really there."""
    at = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
    return at, keys[at] == wanted
