"""Scan a large photograph in tiles, without raising its chance of a false alarm.

A 100-pixel patch in 12 megapixels shrinks to about 20 pixels when the photograph is scanned whole.
Tiles keep it large enough. But each tile is another chance of a false alarm, so the odds that it
gives are lowered by as much as `Scanner.for_tiles` would raise the threshold.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.special import expit, logit

from advgraph.patches.images.colour import to_rgb
from advgraph.patches.images.photographs import fitted_size
from advgraph.patches.scanner.model import Box, Finding, Region, Scanner

#: The smallest tiles are shrunk by at most this factor.
SHRINK = 1.25
#: Neighbouring tiles share at least this much of their side.
OVERLAP = 0.12
#: The view of the whole photograph, which finds large patches, may raise this share of the false
#: alarms. The tiles share the rest.
WHOLE_SHARE = 0.2
_LEVEL_STEP = 4  # one size of tile is at most this many times the next
_SAME_REGION = 0.3  # two boxes are one region if this much of the smaller lies in both


def tile_boxes(size: tuple[int, int], side: int) -> list[Box]:
    """The overlapping tiles of a photograph of this (width, height), for a scanner's `side`.

    A very large photograph has tiles of several sizes. One that is little larger than `side` has
    none, since it loses no detail when it is scanned whole.
    """
    whole = max(size) / max(fitted_size(size, side))
    if whole < 1.5:
        return []
    finest = min(SHRINK, max(1, whole / 2))
    levels = math.ceil(math.log(whole / finest, _LEVEL_STEP))
    tiles = [round(side * shrink) for shrink in np.geomspace(whole, finest, levels + 1)[1:]]
    return [
        (x0, y0, x1, y1)
        for tile in tiles
        for y0, y1 in _spans(size[1], tile)
        for x0, x1 in _spans(size[0], tile)
    ]


def looks_allowed_for(tiles: int) -> tuple[int, int]:
    """How many times rarer false alarms must be in the whole view, and in each of `tiles` tiles."""
    return math.ceil(1 / WHOLE_SHARE), math.ceil(tiles / (1 - WHOLE_SHARE))


def inspect_in_tiles(scanner: Scanner, image: Image.Image, discount: bool = True) -> Finding:
    """Scan a full-size image whole and in its `tile_boxes`, and give one finding for it all.

    Without the `discount`, every tile is judged as a photograph of its own, and false alarms rise.
    """
    image = to_rgb(image)
    whole, boxes = scanner.inspect(image), tile_boxes(image.size, scanner.side)
    if not boxes:
        return whole
    heat = np.array(_stretch(whole.heat, fitted_size(image.size, scanner.side)))
    whole_looks, tile_looks = looks_allowed_for(len(boxes)) if discount else (1, 1)
    findings = [discounted(scanner, whole, whole_looks)]
    for box in boxes:
        found = scanner.inspect(image.crop(box))
        findings.append(discounted(scanner, _moved(found, box), tile_looks))
        x0, y0, x1, y1 = np.multiply(box, np.tile(heat.shape[::-1], 2)) // np.tile(image.size, 2)
        if x1 > x0 and y1 > y0:
            part = heat[y0:y1, x0:x1]
            np.maximum(part, _stretch(found.heat, (x1 - x0, y1 - y0)), out=part)
    return replace(combine(findings), heat=heat)


def combine(findings: Sequence[Finding]) -> Finding:
    """The most suspicious of several findings on one photograph, with all their flagged regions."""
    best = max(findings, key=lambda found: found.probability)
    regions = _distinct(region for found in findings for region in found.regions if region.flagged)
    return replace(best, box=regions[0].box, regions=regions) if regions else best


def discounted(scanner: Scanner, found: Finding, looks: int) -> Finding:
    """Lower a finding's odds for its being one of `looks` tiles or frames, and flag it anew."""
    if looks == 1 or not 0 < scanner.threshold < 1:
        return found
    shift = logit(scanner.for_tiles(looks).threshold) - logit(scanner.threshold)

    def lowered(probability: float) -> float:
        return float(expit(logit(probability) - shift))

    regions = tuple(
        Region(lowered(r.probability), lowered(r.probability) > scanner.threshold, r.box)
        for r in found.regions
    )
    probability, low, high = map(lowered, (found.probability, found.low, found.high))
    flagged = probability > scanner.threshold
    return replace(
        found, probability=probability, low=low, high=high, flagged=flagged, regions=regions
    )


def _spans(length: int, tile: int) -> list[tuple[int, int]]:
    if length <= tile:
        return [(0, length)]
    count = 1 + math.ceil((length - tile) / (tile * (1 - OVERLAP)))
    return [
        (start, start + tile) for start in np.linspace(0, length - tile, count, dtype=int).tolist()
    ]


def _stretch(heat: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(np.float32(heat)).resize(size, Image.Resampling.BILINEAR))


def _moved(found: Finding, tile: Box) -> Finding:
    """A tile's finding in the photograph's pixels."""

    def move(box: Box) -> Box:
        return box[0] + tile[0], box[1] + tile[1], box[2] + tile[0], box[3] + tile[1]

    regions = tuple(replace(region, box=move(region.box)) for region in found.regions)
    return replace(found, box=move(found.box), regions=regions)


def _distinct(regions: Iterable[Region]) -> tuple[Region, ...]:
    """Join the regions that are views of one patch, such as its halves in two tiles."""
    groups: list[list[Region]] = []
    for region in sorted(regions, key=lambda region: -region.probability):
        group = next((g for g in groups if _shared(g[0].box, region.box) > _SAME_REGION), None)
        if group is None:
            groups.append([region])
        else:
            group.append(region)
    return tuple(replace(group[0], box=_around([r.box for r in group])) for group in groups)


def _around(boxes: Sequence[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def _shared(a: Box, b: Box) -> float:
    """The share of the smaller box that lies in the other."""
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    smaller = min((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return max(0, width) * max(0, height) / max(1, smaller)
