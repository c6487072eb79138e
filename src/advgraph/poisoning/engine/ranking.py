"""The best flips, without scoring most pairs."""

import torch
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.poisoning.engine.gradient import Gradient
from advgraph.poisoning.engine.sparse import block_width

#: The multiplications that one ranking may spend on scores, some ten seconds on two cores.
MAX_WORK = 3 * 10**11
#: A ranking that needs no more multiplications, or no more scored nodes, than these is exact.
EXACT_WORK, EXACT_NODES = 10**10, 1024
# Bounds are widened by this much, so that rounding cannot hide a winner.
_SLACK = 1.001


def top_pairs(gradient: Gradient, k: int) -> tuple[Tensor, Tensor]:
    """The `k` unordered pairs with the highest `Gradient.scores`.

    Nodes are scored against all others a block at a time, the most promising first. A node is
    dropped unscored once its bound against the nodes still open is below the k-th best score.
    Past both `EXACT_WORK` and `EXACT_NODES`, the search ends once the later half of the scored
    nodes has brought under a hundredth of the winners; it always ends at `MAX_WORK`. The result is
    then the best of the pairs that touch a scored node.

    Returns:
        Pairs of shape (2, k) with the smaller node first, and their scores, best first. There
        are fewer than `k` only if the graph has fewer pairs.
    """
    (a, b), r = gradient.bounds, gradient.degree_term.abs()
    # A pair's score is at most the product of one node's `ours` and the other's `theirs`.
    ours = torch.cat([a, b, r[None], torch.ones_like(r)[None]])
    terms = torch.arange(2 * len(a), device=r.device)
    theirs = torch.cat([terms.roll(len(a)), len(terms) + terms[:2].flip(0)])
    promise = ours.mean(1)[theirs] @ ours
    if not promise.sum().isfinite():
        raise InputError("The surrogate's training diverged. Lower its learning rate.")
    remaining = promise.argsort(descending=True, stable=True)
    scored, pairs, best = remaining[:0], remaining.new_empty(2, 0), r.new_empty(0)
    width = 64

    def enough() -> bool:
        work = len(scored) * len(r) * gradient.work
        if work < MAX_WORK and (work < EXACT_WORK or len(scored) < EXACT_NODES):
            return False
        return (
            work >= MAX_WORK
            or 100 * int(torch.isin(pairs[1], scored[len(scored) // 2 :]).sum()) < k
        )

    while len(remaining) > 1 and (len(best) < k or not enough()):
        width = min(width, block_width(len(r)), len(remaining))
        block, remaining = remaining[:width], remaining[width:]
        columns = gradient.scores(block).index_fill_(0, scored, -torch.inf)
        twice = block[:, None] >= block
        columns[block] = columns[block].masked_fill_(twice, -torch.inf)
        (partner, at), scores = largest_entries(columns, k)
        pairs = torch.cat([pairs, torch.stack([partner, block[at]])], 1)
        best, order = torch.cat([best, scores]).topk(min(k, pairs.shape[1]))
        pairs, scored = pairs[:, order], torch.cat([scored, block])
        while len(best) == k and len(remaining):
            open_ = ours.gather(1, remaining.expand(len(ours), -1))
            before = len(remaining)
            remaining = remaining[(open_.amax(1)[theirs] * _SLACK) @ open_ > best[-1]]
            if len(remaining) > 0.9 * before:
                break
        width += width // 2
    real = int((best > -torch.inf).sum())
    return pairs[:, :real].sort(0).values, best[:real]


def largest_entries(matrix: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The positions (2, k) and values of the `k` largest entries, largest first."""
    rows = matrix.amax(1).topk(min(k, len(matrix))).indices
    candidates = matrix[rows].flatten()
    values, at = candidates.topk(min(k, len(candidates)))
    return torch.stack([rows[at // matrix.shape[1]], at % matrix.shape[1]]), values
