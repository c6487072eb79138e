"""The exact best flips, without scoring most pairs."""

import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.engine.gradient import Gradient
from advgraph.poisoning.engine.sparse import block_width

# Bounds are widened by this much, so that rounding cannot hide a winner.
_SLACK = 1.001


def top_pairs(gradient: Gradient, k: int) -> tuple[Tensor, Tensor]:
    """The `k` unordered pairs with the highest `Gradient.scores`.

    Nodes are scored against all others a block at a time, the most promising first. A node is
    dropped unscored once its bound against the nodes still open is below the k-th best score.

    Returns:
        Pairs of shape (2, k) with the smaller node first, and their scores, best first. There
        are fewer than `k` only if the graph has fewer pairs.
    """
    (a, b), r = gradient.bounds, gradient.degree_term.abs()
    promise = a @ b.mean(0) + b @ a.mean(0) + r
    if not promise.isfinite().all():
        raise InputError("The surrogate's training diverged. Lower its learning rate.")
    remaining = promise.argsort(descending=True, stable=True)
    scored = remaining[:0]
    pairs, best = remaining.new_empty(2, 0), r.new_empty(0)
    width = 96
    while len(remaining) > 1:
        width = min(width, block_width(len(r)))
        block, remaining = remaining[:width], remaining[width:]
        columns = gradient.scores(block).index_fill_(0, scored, -torch.inf)
        twice = block[:, None] >= block
        columns[block] = columns[block].masked_fill_(twice, -torch.inf)
        (partner, at), scores = largest_entries(columns, k)
        pairs = torch.cat([pairs, torch.stack([partner, block[at]])], 1)
        best, order = torch.cat([best, scores]).topk(min(k, pairs.shape[1]))
        pairs, scored = pairs[:, order], torch.cat([scored, block])
        while len(best) == k and len(remaining):
            ra, rb, rr = a[remaining], b[remaining], r[remaining]
            still_open = (ra @ rb.amax(0) + rb @ ra.amax(0) + rr + rr.max()) * _SLACK > best[-1]
            before, remaining = len(remaining), remaining[still_open]
            if len(remaining) > 0.9 * before:
                break
        width += width // 2
    real = best > -torch.inf
    return pairs[:, real].sort(0).values, best[real]


def largest_entries(matrix: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The positions (2, k) and values of the `k` largest entries, largest first."""
    rows = matrix.amax(1).topk(min(k, len(matrix))).indices
    candidates = matrix[rows].flatten()
    values, at = candidates.topk(min(k, len(candidates)))
    return torch.stack([rows[at // matrix.shape[1]], at % matrix.shape[1]]), values
