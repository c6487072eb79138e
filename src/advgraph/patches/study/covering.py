"""Measuring what follows a flag: finding every patch, finding small ones, and covering them."""

import itertools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.ops import box_area, box_iou

from advgraph.core.cache import cached
from advgraph.core.errors import InputError
from advgraph.core.progress import progress
from advgraph.patches.attacks.bank import Patch
from advgraph.patches.attacks.fooling import lost_objects, phantoms
from advgraph.patches.boxes.extraction import Extractor
from advgraph.patches.data.controlled import BOX, QUALITY, draw
from advgraph.patches.data.published import Picture
from advgraph.patches.data.scenes import Scene
from advgraph.patches.images.photographs import Photograph, open_photograph, recompress
from advgraph.patches.images.placement import APRICOT, place
from advgraph.patches.networks.detectors import Detections
from advgraph.patches.scanner.cleaning import clean, cover
from advgraph.patches.scanner.model import Finding, Region, Scanner
from advgraph.patches.scanner.tiles import inspect_in_tiles

#: A flagged box finds a patch when their intersection over union reaches this.
FOUND = 0.25
_SIDE = 480
_COLLAGE = 3  # scenes along each side of a large photograph

Pictures = Sequence[Patch | Picture]


class Remembering(Scanner):
    """A scanner whose findings are cached under the pixels: ``Remembering(**vars(scanner))``."""

    @cached_property
    def _key(self) -> str:
        return self.fingerprint

    def inspect(self, photograph: Photograph | Image.Image) -> Finding:
        """`Scanner.inspect`, computed once for each picture."""

        def compute() -> dict[str, Tensor]:
            found = Scanner.inspect(self, photograph)
            rows = [
                [found.probability, *found.box],
                *([r.probability, *r.box] for r in found.regions),
            ]
            tensors = {"rows": rows, "interval": [found.low, found.high], "heat": found.heat}
            return {name: torch.tensor(t, dtype=torch.double) for name, t in tensors.items()}

        pixels = vars(photograph) if isinstance(photograph, Photograph) else photograph
        stored = cached("findings", (self._key, pixels), compute)
        best, *regions = (
            Region(p, p > self.threshold, (int(x0), int(y0), int(x1), int(y1)))
            for p, x0, y0, x1, y1 in stored["rows"].tolist()
        )
        (low, high), heat = stored["interval"].tolist(), stored["heat"].numpy()
        return Finding(best.probability, low, high, best.flagged, best.box, heat, tuple(regions))


def with_patches(
    scene: Scene, patches: Pictures, count: int, seed: int
) -> tuple[Image.Image, Tensor]:
    """A scene with `count` patches at APRICOT's sizes that do not touch, and their boxes."""
    image, boxes = scene.open(_SIDE), torch.zeros(0, 4)
    for attempt in range(50 * count):
        patch = patches[draw(seed, scene.name, "patch", len(boxes)) % len(patches)]
        placed = place(image, patch.image, draw(seed, scene.name, attempt), shape=patch.shape)
        if not box_iou(box := torch.tensor([placed.box]), boxes).any():
            image, boxes = placed.image, torch.cat([boxes, box])
            if len(boxes) == count:
                return recompress(image, QUALITY), boxes
    raise InputError(f"{count} patches do not fit side by side in a scene. Ask for fewer.")


def matches(finding: Finding, boxes: Tensor) -> Tensor:
    """``(flagged regions, patches)``: whether each region finds each of the true `boxes`."""
    flagged = torch.tensor([r.box for r in finding.regions if r.flagged]).view(-1, 4)
    return box_iou(flagged.float(), boxes) >= FOUND


def find_several(
    scanner: Scanner, scenes: Sequence[Scene], patches: Pictures, count: int = 3, seed: int = 0
) -> pd.DataFrame:
    """Scan scenes that hold `count` patches each.

    Returns:
        A row per scene: how many patches were ``found``, how many flagged boxes are ``stray``, and
        the ``smallest`` patch's side as a share of the photograph's.
    """
    rows = []
    for scene in progress(scenes, "Finding patches"):
        image, boxes = with_patches(scene, patches, count, seed)
        hits = matches(scanner.inspect(image), boxes)
        smallest = float((box_area(boxes).min() / (image.width * image.height)).sqrt())
        rows.append((scene.name, int(hits.any(0).sum()), int((~hits.any(1)).sum()), smallest))
    return pd.DataFrame(rows, columns=["scene", "found", "stray", "smallest"])


def find_small(
    scanner: Scanner,
    scenes: Sequence[Scene],
    patches: Pictures,
    photographs: int,
    size: tuple[int, int] = (4000, 3000),
    pixels: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """Scan large photographs, each without and then with one patch that is `pixels` wide.

    Each photograph is a collage of nine scenes, so that every tile is about as detailed as an
    ordinary photograph.

    Returns:
        A row for each photograph and ``way`` of scanning it: ``whole``, ``tiles``, or
        ``tiles at the usual threshold``. ``found`` is whether the patch was, and ``false alarm``
        whether the photograph was flagged without it.
    """

    ways: dict[str, Callable[[Image.Image], Finding]] = {
        "whole": scanner.inspect,
        "tiles at the usual threshold": partial(inspect_in_tiles, scanner, discount=False),
        "tiles": partial(inspect_in_tiles, scanner),
    }
    rows, supply = [], itertools.cycle(scenes)
    for number in progress(range(photographs), "Scanning large photographs"):
        image = _collage([next(supply) for _ in range(_COLLAGE**2)], size)
        untouched = recompress(image, QUALITY)
        patch = patches[draw(seed, number, "patch") % len(patches)]
        box = _paste_small(image, patch, pixels, draw(seed, number))
        patched = recompress(image, QUALITY)
        rows += [
            (number, way, bool(matches(look(patched), box).any()), look(untouched).flagged)
            for way, look in ways.items()
        ]
    return pd.DataFrame(rows, columns=["photograph", "way", "found", "false alarm"])


def cover_and_detect(scanner: Scanner, table: pd.DataFrame, extractor: Extractor) -> pd.DataFrame:
    """Cover the patch in each photograph where it fooled the detector, and detect again.

    Args:
        scanner: Finds what to cover.
        table: From `add_success`.
        extractor: The detector that the patches attack.

    Returns:
        A row for each such photograph and ``cover``: ``cleaned`` for the scanner's boxes, or
        ``true box``. It counts the ``phantoms`` of the patch's target and how many are ``gone``;
        the objects ``hidden`` and how many ``returned``; and the detections that the cover itself
        ``spoiled``: other phantoms, and objects lost only now.
    """
    untouched = table[table["kind"] == "clean"].groupby("scene")["path"].first()
    attacks = table[(table["kind"] == "patched") & table["fooled"]].to_dict("records")
    rows = []
    for row in progress(attacks, "Covering patches"):
        image = open_photograph(row["path"]).image
        before = extractor.detect(untouched[row["scene"]])[0]
        attacked, size = extractor.detect(row["path"])
        shares = torch.tensor([row[corner] for corner in BOX])
        box, found = shares * torch.tensor(size * 2), scanner.inspect(image)
        true_box = (shares * torch.tensor(image.size * 2)).tolist()
        facts = {name: row[name] for name in ("scene", "patch", "objective")}
        for name, covered in (
            ("cleaned", clean(image, found)),
            ("true box", cover(image, [true_box])),
        ):
            counts = _repair(row, before, attacked, _detect(covered, extractor), box)
            rows.append(facts | {"flagged": found.flagged, "cover": name} | counts)
    return pd.DataFrame(rows)


def _repair(
    row: Mapping[Any, Any], before: Detections, attacked: Detections, after: Detections, box: Tensor
) -> dict[str, int]:
    target = int(row["target"]) if row["objective"] == "targeted" else None
    made, left = (int(phantoms(before, each, box, target).sum()) for each in (attacked, after))
    made *= row["objective"] != "hide"
    hidden, lost = (lost_objects(before, each, box) for each in (attacked, after))
    others = int(phantoms(before, after, box).sum()) - min(made, left)
    return {
        "phantoms": made,
        "gone": max(0, made - left),
        "hidden": int(hidden.sum()),
        "returned": int((hidden & ~lost).sum()),
        "spoiled": others + int((lost & ~hidden).sum()),
    }


def _detect(image: Image.Image, extractor: Extractor) -> Detections:
    with tempfile.TemporaryDirectory() as folder:
        image.save(path := Path(folder, "covered.png"), compress_level=1)
        return extractor.detect(path)[0]


def _collage(scenes: Sequence[Scene], size: tuple[int, int]) -> Image.Image:
    width, height = (-(-length // _COLLAGE) for length in size)
    image = Image.new("RGB", size)
    for at, scene in enumerate(scenes):
        cell = ImageOps.fit(scene.open(_SIDE), (width, height))
        image.paste(cell, (at % _COLLAGE * width, at // _COLLAGE * height))
    return image


def _paste_small(image: Image.Image, patch: Patch | Picture, pixels: int, seed: int) -> Tensor:
    """Paste a patch into `image` at a random place, and return its ``(1, 4)`` box."""
    window = 2 * pixels
    x, y = np.random.default_rng(seed).integers(np.subtract(image.size, window) + 1).tolist()
    around = image.crop((x, y, x + window, y + window))
    placed = place(around, patch.image, seed, shape=patch.shape, conditions=APRICOT.at_size(0.5))
    image.paste(placed.image, (x, y))
    return torch.tensor([placed.box]) + torch.tensor([x, y, x, y])
