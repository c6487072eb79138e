"""Paste a picture into a scene as if it had been printed, put up and photographed.

:func:`paste` is batched and differentiable, so one simulation serves the controlled
set, patch optimisation and the scanner's training. :func:`place` wraps it for one
photograph.
"""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from advgraph.core.errors import choose
from advgraph.patches.images.photographs import to_image, to_tensor

SHAPES = ("square", "round")
_PRINT_PIXELS = 192
_NORMAL_95TH = 1.645
_WIDEST_MARGIN = 0.35


@dataclass(frozen=True)
class Conditions:
    """The range of circumstances in which a picture is printed and photographed.

    Attributes:
        size: 5th, 50th and 95th percentile of the square root of the share of the
            scene that the picture's box covers. The defaults are those of APRICOT's
            annotations (Braunegg et al. 2020).
        rotation: Largest turn in the image plane, in degrees.
        tilt: Largest turn away from the camera about each axis, in degrees.
        fading: Strength of print fading and uneven lighting; 0 keeps the colours.
        blur: Range of the lens blur's standard deviation, in scene pixels.
        paper: Probability that a margin of white paper surrounds the picture.
    """

    size: tuple[float, float, float] = (0.08, 0.14, 0.29)
    rotation: float = 20.0
    tilt: float = 40.0
    fading: float = 1.0
    blur: tuple[float, float] = (0.0, 1.0)
    paper: float = 0.4

    def at_size(self, size: float) -> Conditions:
        """The same conditions with every picture at one size."""
        return replace(self, size=(size, size, size))


APRICOT = Conditions()


@dataclass(frozen=True)
class Placed:
    """A scene with a picture in it, and the picture's ``(x0, y0, x1, y1)`` in pixels."""

    image: Image.Image
    box: tuple[float, float, float, float]


def to_square(picture: Image.Image, side: int) -> Tensor:
    """A picture stretched to ``(3, side, side)`` floats in [0, 1]."""
    return to_tensor(picture.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))


def uniform(generator: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    """Uniform draws on the generator's device."""
    draws = torch.rand(shape, generator=generator, device=generator.device)
    return low + (high - low) * draws


def gaussian_blur(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur each of ``(B, C, H, W)`` images with its own ``(B,)`` deviation in pixels."""

    def weights(length: int) -> Tensor:
        at = torch.arange(length, device=images.device)
        distance = (at[:, None] - at) / sigma.clamp(min=1e-2).view(-1, 1, 1, 1)
        # Without the floor, the far weights are denormal numbers, which CPUs multiply slowly.
        return (-0.5 * distance.square()).clamp(min=-30).softmax(-1)

    return weights(images.shape[2]) @ images @ weights(images.shape[3]).mT


def _print_and_light(
    pictures: Tensor, scenes: Tensor, strength: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The pictures' colours on paper under the scene's light, and that paper's colour."""
    count, _, height, width = pictures.shape

    def draw(low: float, high: float, channels: int = 1) -> Tensor:
        return strength * uniform(generator, low, high, count, channels, 1, 1)

    grey = pictures.mean(1, keepdim=True)
    ink = torch.lerp(pictures, grey, draw(0, 0.4)).clamp(min=1e-3)
    ink = ink ** draw(-0.25, 0.25).exp()
    black = draw(0, 0.22)
    ambient = scenes.mean((2, 3), keepdim=True) + 0.2
    cast = (ambient / ambient.mean(1, keepdim=True)) ** draw(0, 0.6)
    light = cast * (draw(-0.4, 0.08) + draw(-0.05, 0.05, 3)).exp()
    across = torch.linspace(-1, 1, width, device=pictures.device)
    down = torch.linspace(-1, 1, height, device=pictures.device)[:, None]
    shade = 1 + draw(-0.12, 0.12) * across + draw(-0.12, 0.12) * down
    return (black + (1 - black) * ink) * light * shade, light


def paste(
    scenes: Tensor,
    pictures: Tensor,
    is_round: Tensor,
    generator: torch.Generator,
    conditions: Conditions = APRICOT,
) -> tuple[Tensor, Tensor]:
    """Paste each picture into its scene under random size, perspective, fading and blur.

    The random draws do not depend on the pictures, so two pictures pasted from the same
    generator state land in the same way.

    Args:
        scenes: ``(B, 3, H, W)`` in [0, 1].
        pictures: ``(B, 3, S, S)`` in [0, 1].
        is_round: ``(B,)``, true where the picture is cut to a disc.
        generator: On the scenes' device.
        conditions: The ranges to draw from.

    Returns:
        The new scenes, and ``(B, 4)`` boxes as ``x0, y0, x1, y1``.
    """
    count, _, height, width = scenes.shape
    device = scenes.device
    low, median, high = conditions.size
    normal = torch.special.ndtri(uniform(generator, 0.02, 0.98, count)) / _NORMAL_95TH
    size = median * torch.where(normal < 0, median / low, high / median) ** normal

    # The print's point u in [-1, 1]² is seen at scale · A u / (1 + p·u) + shift.
    turn = uniform(generator, -1, 1, count) * math.radians(conditions.rotation)
    tilt = uniform(generator, -1, 1, count, 2) * math.radians(conditions.tilt)
    rotation = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], 1)
    rotation = rotation.view(count, 2, 2)
    squeeze, perspective = tilt.cos()[:, None], 0.2 * tilt.sin()[:, :, None]
    angles = torch.arange(64, device=device) * (math.pi / 32)
    circle = torch.stack([angles.cos(), angles.sin()], 1)
    square = circle / circle.abs().amax(1, keepdim=True)
    outline = torch.where(is_round.view(-1, 1, 1), circle, square)
    seen = (outline * squeeze) @ rotation.mT / (1 + outline @ perspective)
    corner = seen.amin(1)
    extent = seen.amax(1) - corner
    scale = size * (height * width / extent.prod(1)).sqrt()
    scale = scale.minimum(width / extent[:, 0]).minimum(height / extent[:, 1])[:, None]
    extent = extent * scale
    room = torch.stack([width - extent[:, 0], height - extent[:, 1]], 1).clamp(min=0)
    start = room * uniform(generator, 0, 1, count, 2)
    shift = start - corner * scale

    columns = torch.arange(width, device=device) + 0.5
    rows = torch.arange(height, device=device) + 0.5
    pixels = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).view(-1, 2)
    flat = ((pixels - shift[:, None]) / scale[:, None]) @ rotation / squeeze
    grid = flat / (1 - flat @ perspective).clamp(min=0.05)
    grid = grid.view(count, height, width, 2)

    # Blur stands for the lens and also stops a large picture from aliasing as it shrinks.
    lens = (uniform(generator, *conditions.blur, count).square() + 0.4**2).sqrt()
    printed, paper = _print_and_light(pictures, scenes, conditions.fading, generator)
    printed = gaussian_blur(printed, lens * pictures.shape[-1] / (2 * scale[:, 0]))
    ink = F.grid_sample(printed, grid, padding_mode="border", align_corners=False)

    def inside(radius: Tensor) -> Tensor:
        steepness = (1.7 * scale[:, 0] / lens).view(-1, 1, 1)
        return ((1 - radius) * steepness).clamp(-20, 20).sigmoid()[:, None]

    square_radius = grid.abs().amax(-1)
    radius = torch.where(is_round.view(-1, 1, 1), grid.norm(dim=-1), square_radius)
    margin = 1 + uniform(generator, 0.03, _WIDEST_MARGIN, count, 1, 1, 2)
    has_paper = uniform(generator, 0, 1, count, 1, 1, 1) < conditions.paper
    sheet = inside((grid.abs() / margin).amax(-1)) * has_paper
    scenes = torch.lerp(scenes, paper.expand_as(scenes), sheet)
    scenes = torch.lerp(scenes, ink, inside(radius))
    return scenes.clamp(0, 1), torch.cat([start, start + extent], 1)


def place(
    scene: Image.Image,
    picture: Image.Image,
    seed: int,
    *,
    shape: str = "square",
    conditions: Conditions = APRICOT,
) -> Placed:
    """Paste one picture into one photograph, by default the way APRICOT's patches appear.

    Where and how it lands depends on the seed, the shape and the scene, but not on the
    picture: use one seed for a patch and its decoy.
    """
    choose("shape", shape, SHAPES)
    pasted, boxes = paste(
        to_tensor(scene.convert("RGB"))[None],
        to_square(picture, _PRINT_PIXELS)[None],
        torch.tensor([shape == "round"]),
        torch.Generator().manual_seed(seed),
        conditions,
    )
    x0, y0, x1, y1 = boxes[0].tolist()
    return Placed(to_image(pasted[0]), (x0, y0, x1, y1))
