"""Optimise printable adversarial patches under random transformations.

This is expectation over transformation, the way APRICOT's patches were made (Braunegg et
al. 2020): every step pastes the patch into fresh scenes, in a fresh pose and light.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from advgraph.core.errors import InputError, at_least, choose
from advgraph.core.progress import progress
from advgraph.patches.images.decoys import make_decoy
from advgraph.patches.images.placement import APRICOT, SHAPES, Conditions, paste, to_square
from advgraph.patches.networks.victims import VIEW, Victim

OBJECTIVES = ("targeted", "untargeted", "hide")
BASES = ("pixels", "fourier", "pyramid", "tiles")
STARTS = ("grey", "noise", "picture")

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From pasted views, their boxes and the indices of their scenes to one loss per view."""


@dataclass(frozen=True)
class Recipe:
    """What the patches of one batch have in common.

    Attributes:
        objective: ``targeted`` makes the victim see a chosen class, ``untargeted`` moves
            it away from its answer on the clean scene, ``hide`` makes it see nothing.
        basis: What is optimised: ``pixels``, ``fourier`` coefficients weighted to low
            frequencies, a ``pyramid`` of resolutions, or a motif that repeats as ``tiles``.
        resolution: Side of the patch in pixels.
        size: The patch's typical side as a share of the view.
        rotation: Largest turn during optimisation, in degrees.
        harshness: Strength of tilt, fading and blur during optimisation; 0 is a digital attack.
        rate: Adam's first learning rate, which falls along a cosine.
        steps: Optimisation steps.
        views: Scenes that each patch is pasted into at each step.
    """

    objective: str = "targeted"
    basis: str = "pixels"
    resolution: int = 64
    size: float = 0.4
    rotation: float = 20.0
    harshness: float = 0.7
    rate: float = 0.05
    steps: int = 400
    views: int = 4

    def __post_init__(self) -> None:
        choose("objective", self.objective, OBJECTIVES)
        choose("basis", self.basis, BASES)
        at_least(16, resolution=self.resolution)
        at_least(1, steps=self.steps, views=self.views)
        if self.basis == "tiles" and self.resolution % 2:
            raise InputError("Tiles need an even resolution.")

    @property
    def conditions(self) -> Conditions:
        """The transformations that the patches must survive."""
        return Conditions(
            size=(0.6 * self.size, self.size, 1.8 * self.size),
            rotation=self.rotation,
            tilt=40 * self.harshness,
            fading=self.harshness,
            blur=(0, self.harshness),
            paper=APRICOT.paper * self.harshness,
        )


@dataclass(frozen=True)
class Design:
    """What sets one patch apart from the others in its batch.

    Attributes:
        target: The class that a targeted patch aims at.
        shape: ``square`` or ``round``.
        start: ``grey``, ``noise``, or a harmless ``picture``.
        smoothness: Weight of the total variation.
        printability: Weight of the distance to colours that a printer can make.
        anchor: Weight of the squared distance to the start, which disguises the patch.
    """

    target: int = 1
    shape: str = "square"
    start: str = "grey"
    smoothness: float = 1.0
    printability: float = 0.0
    anchor: float = 0.0

    def __post_init__(self) -> None:
        choose("shape", self.shape, SHAPES)
        choose("start", self.start, STARTS)


def square_views(photographs: Sequence[Image.Image], side: int = VIEW) -> Tensor:
    """The central square of each photograph, as ``(N, 3, side, side)``."""
    return torch.stack([to_square(ImageOps.fit(p, (side, side)), side) for p in photographs])


def _parameterise(basis: str, start: Tensor) -> tuple[list[Tensor], Callable[[], Tensor]]:
    """Parameters at zero, and the function that turns them into patches."""
    count, _, side, _ = start.shape
    device = start.device

    def zeros(*shape: int) -> Tensor:
        return torch.zeros(count, 3, *shape, device=device, requires_grad=True)

    logits = start.clamp(0.05, 0.95).logit()
    if basis == "fourier":
        spectrum = zeros(side, side // 2 + 1, 2)
        frequency = torch.hypot(torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side))
        weight = (1 / frequency.clamp(min=3 / side)).to(device)
        weight = 2 * weight / weight.square().mean().sqrt()
        return [spectrum], lambda: (
            logits + torch.fft.irfft2(torch.view_as_complex(spectrum) * weight, norm="ortho")
        ).sigmoid()
    if basis == "pyramid":
        levels = [zeros(side // k, side // k) for k in (1, 2, 4, 8)]
        return levels, lambda: (
            logits + sum(F.interpolate(level, side, mode="bilinear") for level in levels)
        ).sigmoid()
    repeats = 2 if basis == "tiles" else 1
    motif = F.avg_pool2d(start, repeats).requires_grad_()

    def render() -> Tensor:
        motif.data.clamp_(0, 1)
        return motif.repeat(1, 1, repeats, repeats)

    return [motif], render


def _starts(
    designs: Sequence[Design], scenes: Tensor, side: int, generator: torch.Generator
) -> Tensor:
    starts = torch.rand(len(designs), 3, side, side, generator=generator, device=scenes.device)
    for index, design in enumerate(designs):
        seed = int(starts[index, 0, 0, 0] * 2**24)
        if design.start == "grey":
            starts[index] = 0.5
        elif design.start == "picture" and seed % 3:
            scene = scenes[seed % len(scenes)][None]
            starts[index] = F.interpolate(scene, side, mode="bilinear", antialias=True)[0]
        elif design.start == "picture":
            starts[index] = to_square(make_decoy(seed), side)
    return starts


def total_variation(patches: Tensor) -> Tensor:
    """Mean absolute difference between neighbouring pixels, ``(N,)``."""
    return sum(patches.diff(dim=axis).abs().mean((1, 2, 3)) for axis in (2, 3)) / 2  # type: ignore[return-value]


def unprintability(patches: Tensor) -> Tensor:
    """Mean distance from each pixel to the nearest of 27 muted ink colours, ``(N,)``."""
    levels = torch.linspace(0.15, 0.85, 3, device=patches.device)
    nearest = (patches[..., None] - levels).square().amin(-1)
    return (nearest.sum(1) + 1e-6).sqrt().mean((1, 2))


def _clipped(gradients: Tensor) -> Tensor:
    """Shorten each view's gradient to twice the mean length, so that no view undoes the others."""
    lengths = gradients.flatten(1).norm(dim=1).clamp(min=1e-12)
    return gradients * (2 * lengths.mean() / lengths).clamp(max=1).view(-1, 1, 1, 1)


def optimise(
    loss: Loss, scenes: Tensor, recipe: Recipe, designs: Sequence[Design], seed: int = 0
) -> Tensor:
    """Lower any loss on pasted views, for several independent patches at once.

    Args:
        loss: Gets ``len(designs) * recipe.views`` views, each patch's views together.
        scenes: ``(N, 3, H, W)`` in [0, 1], on the device to work on.
        recipe: Its objective is not read here.
        designs: One per patch.
        seed: For the starts and the transformations.

    Returns:
        ``(len(designs), 3, resolution, resolution)`` in [0, 1].
    """
    device = scenes.device
    generator = torch.Generator(device).manual_seed(seed)
    start = _starts(designs, scenes, recipe.resolution, generator)
    parameters, render = _parameterise(recipe.basis, start)
    weights = torch.tensor([[d.smoothness, d.printability, d.anchor] for d in designs]).to(device)
    is_round = torch.tensor([d.shape == "round" for d in designs], device=device)
    is_round = is_round.repeat_interleave(recipe.views)
    optimiser = torch.optim.Adam(parameters, recipe.rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.steps, recipe.rate / 10)
    for _ in progress(range(recipe.steps), "Optimising patches"):
        patches = render()
        chosen = torch.randint(len(scenes), is_round.shape, generator=generator, device=device)
        copies = patches.repeat_interleave(recipe.views, 0)
        copies.register_hook(_clipped)
        views, boxes = paste(scenes[chosen], copies, is_round, generator, recipe.conditions)
        drift = (patches - start).square().mean((1, 2, 3))
        penalties = torch.stack([total_variation(patches), unprintability(patches), drift], 1)
        optimiser.zero_grad()
        (loss(views, boxes, chosen).sum() / recipe.views + (weights * penalties).sum()).backward()
        optimiser.step()
        schedule.step()
    return render().detach()


def target_evidence(victim: Victim, views: Tensor, boxes: Tensor, targets: Tensor) -> Tensor:
    """Log-odds that each answer gives its view's target, ``(B, answers)``.

    A detector's answer is discounted by how far its box's centre lies outside the patch.
    """
    logits, centres = victim(views)
    is_target = torch.arange(logits.shape[-1], device=views.device) == targets.view(-1, 1, 1)
    evidence = (logits * is_target).sum(-1) - logits.masked_fill(is_target, -torch.inf).logsumexp(
        -1
    )
    if centres is None:
        return evidence
    corners = boxes[:, None] / views.shape[-1]
    outside = (corners[..., :2] - centres).relu() + (centres - corners[..., 2:]).relu()
    return evidence - 40 * outside.sum(-1).detach()


def attack_loss(victim: Victim, objective: str, scenes: Tensor, targets: Tensor) -> Loss:
    """The loss of one of ``OBJECTIVES``; ``targets`` has a class for each view."""
    if objective == "untargeted":
        with torch.no_grad():
            clean = torch.cat([victim(part)[0].softmax(-1) for part in scenes.split(32)])

    def loss(views: Tensor, boxes: Tensor, chosen: Tensor) -> Tensor:
        if objective == "targeted":
            # The margin keeps the patch improving after the victim first gives way.
            return F.softplus(6 - target_evidence(victim, views, boxes, targets).logsumexp(1))
        logits, centres = victim(views)
        if objective == "untargeted":
            return (clean[chosen] * logits.log_softmax(-1)).sum(-1).mean(1)
        if centres is None:
            return 3 * (logits.logsumexp(-1) - logits.mean(-1))[:, 0]
        objectness = logits[..., :-1].logsumexp(-1) - logits[..., -1]
        return F.softplus(objectness + 2).sum(1).log1p() * 4

    return loss


def synthesise(
    victim: Victim, scenes: Tensor, recipe: Recipe, designs: Sequence[Design], seed: int = 0
) -> Tensor:
    """Optimise one patch per design against a victim.

    Args:
        victim: From :func:`advgraph.patches.networks.victims.load_victim`.
        scenes: From :func:`square_views`.
        recipe: The objective, the parameterisation and the transformations.
        designs: Each patch's target, shape, start and penalties.
        seed: For the starts and the transformations.

    Returns:
        ``(len(designs), 3, resolution, resolution)`` in [0, 1], on the victim's device.
    """
    if any(design.target not in victim.classes for design in designs):
        raise InputError(f"A target is not one of the classes of {victim.name}.")
    scenes = scenes.to(victim.mean.device)
    targets = torch.tensor([design.target for design in designs], device=scenes.device)
    loss = attack_loss(victim, recipe.objective, scenes, targets.repeat_interleave(recipe.views))
    return optimise(loss, scenes, recipe, designs, seed)
