"""Generated harmless pictures, to paste in place of a patch where there is no data set.

The real studies use the harmless pictures of `advgraph.patches.data.published`.
"""

import colorsys
import string
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from advgraph.core.errors import choose

SIDE = 192
Photographs = Sequence[Image.Image | Path | str]
Colour = tuple[int, ...]


def _colour(rng: Generator) -> Colour:
    """Mostly vivid, sometimes nearly black or white."""
    if rng.random() < 0.2:
        return (int(rng.choice([15, 240])),) * 3
    rgb = colorsys.hsv_to_rgb(rng.random(), rng.beta(3, 1.2), rng.beta(4, 1.2))
    return tuple(int(255 * channel) for channel in rgb)


def _palette(rng: Generator, most: int = 8) -> np.ndarray:
    return np.array([_colour(rng) for _ in range(rng.integers(2, most + 1))])


def _pick(rng: Generator, palette: np.ndarray) -> Colour:
    return tuple(rng.choice(palette).tolist())


def _image(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def _scatter(
    rng: Generator, image: Image.Image, palette: np.ndarray, count: int, radius: float
) -> Image.Image:
    """Draw discs, polygons, rings and strokes at random."""
    draw = ImageDraw.Draw(image)
    forms = rng.choice(5, rng.integers(1, 5))
    outline = _colour(rng) if rng.random() < 0.4 else None
    for form in rng.choice(forms, count):
        x, y = rng.uniform(0, image.width, 2)
        r = 1 + radius * rng.lognormal(0, 0.5)
        colour, thickness = _pick(rng, palette), int(1 + r * rng.uniform(0.1, 0.4))
        box = (x - r, y - r, x + r, y + r)
        if form == 0:
            draw.ellipse(box, colour, outline)
        elif form == 1:
            sides, turn = int(rng.integers(3, 7)), rng.uniform(0, 360)
            draw.regular_polygon((x, y, r), sides, turn, colour, outline)
        elif form == 2:
            draw.arc(box, rng.uniform(0, 360), rng.uniform(0, 360), colour, thickness)
        elif form == 3:
            path = np.array([x, y]) + rng.normal(0, r, (5, 2)).cumsum(0)
            draw.line(path.ravel().tolist(), colour, thickness, "curve")
        else:
            for petal in np.linspace(0, 2 * np.pi, 6)[:-1] + rng.random():
                draw.circle((x + r * np.cos(petal), y + r * np.sin(petal)), r / 2, colour, outline)
            draw.circle((x, y), r / 2, _pick(rng, palette))
    return image


def _write(rng: Generator, image: Image.Image, top: float, height: float, most: int) -> None:
    letters = list(rng.choice([string.ascii_uppercase, string.ascii_letters + "0123   "]))
    ImageDraw.Draw(image).text(
        (SIDE / 2, top),
        "".join(rng.choice(letters, rng.integers(most // 2 + 1, most + 2))),
        _colour(rng),
        ImageFont.load_default(height),
        anchor="mt",
        stroke_width=int(rng.integers(0, 2 + int(height // 15))),
        stroke_fill=_colour(rng) if rng.random() < 0.5 else None,
    )


def _lettered(rng: Generator, image: Image.Image) -> Image.Image:
    top = rng.uniform(0, 40)
    while top < SIDE - 10:
        height = float(np.exp(rng.uniform(np.log(9), np.log(60))))
        _write(rng, image, top, height, int(1.6 * SIDE / height))
        top += height * rng.uniform(1, 2)
    return image


def _blank(rng: Generator) -> Image.Image:
    return Image.new("RGB", (SIDE, SIDE), _colour(rng))


def _poster(rng: Generator) -> Image.Image:
    return _lettered(rng, _scatter(rng, _blank(rng), _palette(rng), int(rng.integers(12)), 30))


def _logo(rng: Generator) -> Image.Image:
    image = _blank(rng)
    sides = int(rng.choice([3, 4, 6, 8, 40]))
    for radius in np.sort(rng.uniform(0.2, 0.55, rng.integers(1, 4)))[::-1] * SIDE:
        ImageDraw.Draw(image).regular_polygon((SIDE / 2, SIDE / 2, radius), sides, 0, _colour(rng))
    height = rng.uniform(35, 80)
    _write(rng, image, SIDE / 2 - 0.35 * height, height, int(1.2 * SIDE / height))
    return image


def _fabric(rng: Generator) -> Image.Image:
    palette = _palette(rng, 6)
    if rng.random() < 0.5:
        bands = rng.integers(len(palette), size=rng.integers(2, 9))
        thread = palette[np.resize(bands.repeat(rng.integers(2, 16, len(bands))), SIDE)]
        weft = rng.choice([0, 0.5, 0.5])
        cloth = weft * thread[:, None] + (1 - weft) * thread[None]
    else:
        motif = _scatter(rng, _blank(rng), palette, int(rng.integers(4, 40)), 22)
        tile = np.asarray(motif.resize((int(rng.integers(20, 97)),) * 2))
        extra = (0, SIDE - len(tile))
        cloth = np.pad(tile, (extra, extra, (0, 0)), "wrap" if rng.random() < 0.5 else "symmetric")
    return _image(cloth + rng.normal(0, rng.uniform(0, 15), (SIDE, SIDE, 1)))


def _clutter(rng: Generator) -> Image.Image:
    radius = rng.uniform(3, 16)
    count = int(rng.uniform(0.15, 0.6) * (SIDE / radius) ** 2)
    return _scatter(rng, _blank(rng), _palette(rng, 24), count, radius)


def _crop(rng: Generator, photographs: Photographs) -> Image.Image:
    photograph = photographs[int(rng.integers(len(photographs)))]
    if not isinstance(photograph, Image.Image):
        photograph = Image.open(photograph)
    side = min(photograph.size) * rng.uniform(0.25, 1)
    x, y = rng.random(2) * (np.array(photograph.size) - side)
    return photograph.convert("RGB").resize((SIDE, SIDE), box=(x, y, x + side, y + side))


def _cover(rng: Generator, photographs: Photographs) -> Image.Image:
    return _lettered(rng, _crop(rng, photographs))


DRAWN: dict[str, Callable[[Generator], Image.Image]] = {
    "poster": _poster,
    "logo": _logo,
    "fabric": _fabric,
    "clutter": _clutter,
}
PHOTOGRAPHIC: dict[str, Callable[[Generator, Photographs], Image.Image]] = {
    "photograph": _crop,
    "cover": _cover,
}


def make_decoy(seed: int, photographs: Photographs = (), *, kind: str | None = None) -> Image.Image:
    """Make a harmless square picture.

    Args:
        seed: The same seed and photographs give the same picture.
        photographs: Images or paths to cut the ``PHOTOGRAPHIC`` kinds from. Take them
            from the same split as the scene. Without any, decoys are of the ``DRAWN`` kinds.
        kind: One kind by name, or None to draw one.
    """
    rng = np.random.default_rng(seed)
    kinds = [*DRAWN, *PHOTOGRAPHIC] if len(photographs) else [*DRAWN]
    kind = kind or kinds[rng.integers(len(kinds))]
    choose("kind of decoy", kind, kinds)
    return DRAWN[kind](rng) if kind in DRAWN else PHOTOGRAPHIC[kind](rng, photographs)
