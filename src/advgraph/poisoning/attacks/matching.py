"""Choosing many flips at once without piling them on a few nodes."""

import math

import torch
from torch import Tensor

# Partners considered for each flip wanted.
_SHORTLIST = 6
# Scores copied at once: few enough to stay in a CPU's cache.
_CACHED_ENTRIES = 2**19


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
        scores: Shape (rows, columns); −∞ is never picked. Picked entries are set to −∞.
        count: How many to pick; fewer come back only if no more are finite.
        crowding: A column's limit, as a multiple of an even share.

    Returns:
        Row and column indices, of shape (2, picked).
    """
    picked = torch.empty(2, 0, dtype=torch.long, device=scores.device)
    while (missing := count - picked.shape[1]) > 0:
        rows = scores.amax(1).topk(min(_SHORTLIST * missing, len(scores))).indices
        room = math.ceil(crowding * missing / scores.shape[1])
        row, column = _one_round(scores, rows, missing, room)
        if not len(row):
            break
        scores[rows[row], column] = -torch.inf
        picked = torch.cat([picked, torch.stack([rows[row], column])], 1)
    return picked


def _proposals(scores: Tensor, rows: Tensor, left: Tensor) -> tuple[Tensor, Tensor]:
    """The best score of each of `rows` among the columns with room `left`, and that column."""
    full = torch.where(left > 0, 0, -torch.inf)
    blocks = rows.split(max(1, _CACHED_ENTRIES // len(left)))
    best, choice = zip(*(scores.index_select(0, b).add_(full).max(1) for b in blocks), strict=True)
    return torch.cat(best), torch.cat(choice)


def _one_round(scores: Tensor, shortlist: Tensor, count: int, room: int) -> Tensor:
    left = torch.full(scores.shape[1:], room, device=scores.device)
    best, choice = _proposals(scores, shortlist, left)
    accepted = []
    while count:
        offers, rows = best.topk(min(count, len(best)))
        rows = rows[(rank_within(choice[rows]) < left[choice[rows]]) & (offers > -torch.inf)]
        if not len(rows):
            break
        accepted.append(torch.stack([rows, choice[rows]]))
        count -= len(rows)
        left -= choice[rows].bincount(minlength=len(left))
        best[rows] = -torch.inf
        turned_away = ((left[choice] == 0) & (best > -torch.inf)).nonzero()[:, 0]
        if count:
            again = _proposals(scores, shortlist[turned_away], left)
            best[turned_away], choice[turned_away] = again
    return torch.cat([choice.new_empty(2, 0), *accepted], 1)
