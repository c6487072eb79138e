"""The losses of the glance and of the close look, and the loop that lowers them."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advgraph.core.device import fast_dtype
from advgraph.patches.scanner.training.photographs import Labelled

PHOTOGRAPHS, CLOSE_UPS = 2, 128  # in a batch
_WORST = 8

Extra = Callable[[nn.Module], Tensor] | None
"""A further loss of the network, which is added at every step."""


def glance_loss(answers: Tensor, patch: Tensor, reach: Tensor) -> Tensor:
    """The loss of a `RegionNetwork`'s answers, against the stacked labels of `Labelled`.

    Every patch counts the same, whatever its size. A photograph is judged by its most suspicious
    nodes, so the worst harmless ones are counted again.
    """
    logits, on, clear = answers[..., 0].flatten(1), patch.flatten(1) > 0, patch.flatten(1) == 0
    numbers = patch.flatten(1).clamp(min=0)
    sizes = torch.zeros_like(logits).scatter_add(1, numbers, on.float())
    share = on / sizes.gather(1, numbers).clamp(min=1)
    missed = (F.softplus(-logits) * share).sum() / share.sum().clamp(min=4)
    alarms = F.softplus(logits) * clear
    extent = reach[..., :2] + reach[..., 2:]
    counted = (extent[..., 0] > 0) / extent.sum(-1).clamp(min=1)
    error = (answers[..., 1:].clamp(max=5).exp() - reach).abs() / extent.clamp(min=1).tile(2)
    misplaced = (error.sum(-1) * counted).sum() / counted.sum().clamp(min=1)
    return missed + 4 * alarms.mean() + 0.5 * alarms.topk(_WORST).values.mean() + 2 * misplaced


def fit_glance(
    network: nn.Module,
    scaling: nn.Module,
    photographs: Sequence[Labelled],
    epochs: int,
    rate: float = 3e-3,
    extra: Extra = None,
) -> None:
    """Train a `RegionNetwork` in place."""

    def loss(rows: Tensor) -> Tensor:
        batch = [photographs[row] for row in rows.tolist()]
        nodes, patch, reach = (
            torch.stack([getattr(each, name) for each in batch])
            for name in ("nodes", "patch", "reach")
        )
        return glance_loss(network(scaling(nodes)), patch, reach)

    _descend(network, loss, _batches(len(photographs), PHOTOGRAPHS, epochs), rate, extra)


def fit_look(
    network: nn.Module,
    scaled: Tensor,
    targets: Tensor,
    weights: Tensor,
    epochs: int,
    rate: float = 2e-3,
    extra: Extra = None,
) -> None:
    """Train a `CloseNetwork` in place.

    Args:
        network: What is trained.
        scaled: ``(N, 9, features)`` standardised close-ups.
        targets: ``(N,)`` probabilities of a patch.
        weights: ``(N,)``. A close-up of weight 0 is never read.
        epochs: Passes over the close-ups.
        rate: AdamW's peak learning rate.
        extra: A further loss.
    """
    used = weights.nonzero()[:, 0].cpu()

    def loss(rows: Tensor) -> Tensor:
        rows = used[rows]
        logits = network(scaled[rows])
        wanted = targets[rows, None].expand_as(logits)
        return F.binary_cross_entropy_with_logits(logits, wanted, weights[rows, None])

    _descend(network, loss, _batches(len(used), CLOSE_UPS, epochs), rate, extra)


def _batches(count: int, size: int, epochs: int) -> list[Tensor]:
    return [rows for _ in range(epochs) for rows in torch.randperm(count).split(size)]


@torch.enable_grad()
def _descend(
    network: nn.Module,
    loss: Callable[[Tensor], Tensor],
    batches: Sequence[Tensor],
    rate: float,
    extra: Extra,
) -> None:
    """AdamW, warming up and then cooling. The weights end rounded as they will be saved."""
    device = next(network.parameters()).device
    network.train().requires_grad_(True)
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.1, fused=True)
    for step, rows in enumerate(batches):
        done = step / len(batches)
        optimiser.param_groups[0]["lr"] = rate * min(0.1 + 10 * done, 1 - done)
        with torch.autocast(device.type, torch.bfloat16, fast_dtype(device) == torch.bfloat16):
            value = loss(rows) + (extra(network) if extra else 0)
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
    optimiser.zero_grad()
    network.half().float().eval().requires_grad_(False)
