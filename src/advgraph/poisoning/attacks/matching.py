"""Choosing many flips at once without piling them on a few nodes."""

import math

import torch
from torch import Tensor

# Partners considered for each flip wanted.
_SHORTLIST = 6
# Scores copied at once: few enough to stay in a CPU's cache.
_CACHED_ENTRIES = 2**19
# Matching takes many small steps, so a shortlist up to this size is brought to the CPU first.
_HOST_ENTRIES = 2**21


def rank_within(groups: Tensor) -> Tensor:
    """For each entry, how many earlier entries are in the same group."""
    ordered, order = groups.sort(stable=True)
    ranks = torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).index_copy_(0, order, ranks)


def spread_out(scores: Tensor, count: int, crowding: float) -> Tensor:
    """Pick `count` entries of high score, each row once and each column within its share.

    Rows propose to their best column that has room, and the best proposals are accepted, until
    enough are. If rows run out first, another round starts with all of them.

    Args:
        scores: Shape (blocks, rows, columns). No two blocks share a row or a column. −∞ is never
            picked.
        count: How many to pick; fewer come back only if no more are finite.
        crowding: A column's limit, as a multiple of an even share.

    Returns:
        Positions in the flattened scores.
    """
    blocks, height, width = scores.shape
    rows = scores.amax(2).flatten().topk(min(_SHORTLIST * count, blocks * height), sorted=False)[1]
    rows = rows.sort().values
    short = scores.view(-1, width).index_select(0, rows)
    if short.numel() <= _HOST_ENTRIES:
        short, rows = short.cpu(), rows.cpu()
    picked, block = rows[:0], rows // height
    while (missing := count - len(picked)) > 0:
        room = math.ceil(crowding * missing / (blocks * width))
        row, column = _one_round(short, block, rows.new_full((blocks, width), room), missing)
        if not len(row):
            break
        short[row, column] = -torch.inf
        picked = torch.cat([picked, rows[row] * width + column])
    return picked.to(scores.device)


def _proposals(scores: Tensor, block: Tensor, rows: Tensor, left: Tensor) -> tuple[Tensor, Tensor]:
    """The best score of each of `rows` among its columns with room `left`, and that column."""
    full, found = torch.where(left > 0, 0, -torch.inf), []
    entries = _CACHED_ENTRIES if scores.is_cpu else scores.numel()
    for part in rows.split(max(1, entries // left.shape[1])):
        closed = full if len(full) == 1 else full.index_select(0, block[part])
        found.append(scores.index_select(0, part).add_(closed).max(1))
    best, choice = map(torch.cat, zip(*found, strict=True))
    return best, choice + block[rows] * left.shape[1]


def _one_round(scores: Tensor, block: Tensor, left: Tensor, count: int) -> tuple[Tensor, Tensor]:
    best, choice = _proposals(scores, block, torch.arange(len(block), device=block.device), left)
    accepted, room = [block[:0]], left.view(-1)
    while count:
        offers, rows = best.topk(min(count, len(best)))
        rows = rows[(rank_within(choice[rows]) < room[choice[rows]]) & (offers > -torch.inf)]
        if not len(rows):
            break
        accepted.append(rows)
        count -= len(rows)
        room -= choice[rows].bincount(minlength=len(room))
        best[rows] = -torch.inf
        if count:
            refused = ((room[choice] == 0) & (best > -torch.inf)).nonzero()[:, 0]
            best[refused], choice[refused] = _proposals(scores, block, refused, left)
    rows = torch.cat(accepted)
    return rows, choice[rows] % left.shape[1]
