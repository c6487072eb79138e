"""The controlled set: every scene clean, with a pasted patch, and with a harmless decoy.

All versions of a scene pass through the same resize and the same JPEG step, and the decoy lands
exactly where the patch does. Scenes, patches and decoys of different parts never meet. The
pictures are written to the cache as ordinary JPEG files, and described by a photograph table
(see `advgraph.patches.data.datasets`).
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from advgraph.core.cache import cache_dir, cached
from advgraph.core.digests import digest, file_digest, source_digest
from advgraph.core.errors import InputError
from advgraph.core.files import atomic_path
from advgraph.core.progress import progress
from advgraph.patches.attacks.bank import Patch, load_bank
from advgraph.patches.data.published import Picture
from advgraph.patches.data.scenes import PARTS, Scene
from advgraph.patches.images.decoys import make_decoy
from advgraph.patches.images.photographs import recompress, resize
from advgraph.patches.images.placement import APRICOT, Conditions, place

KINDS = ("clean", "patched", "decoy")
BOX = ["x0", "y0", "x1", "y1"]
#: The JPEG quality of every picture in the set.
QUALITY = 90

Row = dict[str, Any]


def controlled_set(
    scenes: Sequence[Scene],
    side: int = 480,
    seed: int = 0,
    bank: Sequence[Patch] | None = None,
    decoys: Mapping[str, Sequence[Picture]] | None = None,
    conditions: Conditions = APRICOT,
) -> pd.DataFrame:
    """Build the three versions of each scene, and return their photograph table.

    A scene draws one of its part's ``victim`` groups, and then a patch from that group, so that a
    large group does not crowd out the others.

    Args:
        scenes: From `load_scenes`.
        side: The pictures' shorter side.
        seed: Chooses each scene's patch, decoy and pose.
        bank: The patches; by default those that come with the package.
        decoys: The harmless pictures of each part; by default they are generated.
        conditions: The sizes, tilts, fading and blur to draw from.
    """
    bank = load_bank() if bank is None else bank
    rows = []
    for part in PARTS:
        members = [scene for scene in scenes if scene.part == part]
        patches = [patch for patch in bank if patch.split == part]
        if members and not patches:
            raise InputError(f"The bank has no patch for the {part} scenes.")
        victims = sorted({patch.victim for patch in patches})
        harmless = _decoy_sources(members, decoys, part)
        for scene in progress(members, f"Pasting into {part} scenes"):
            victim = victims[draw(seed, scene.name, "victim") % len(victims)]
            group = [patch for patch in patches if patch.victim == victim]
            patch = group[draw(seed, scene.name, "patch") % len(group)]
            rows += _versions(scene, patch, harmless, side, seed, conditions)
    return pd.DataFrame(rows)


def crossed_set(
    scenes: Sequence[Scene],
    patches: Sequence[Patch],
    side: int = 480,
    seed: int = 0,
    decoys: Mapping[str, Sequence[Picture]] | None = None,
    conditions: Conditions = APRICOT,
) -> pd.DataFrame:
    """Like `controlled_set`, but with every patch in every scene, to compare the patches.

    Within a scene they share one pose and one decoy.
    """
    harmless = {
        part: _decoy_sources([scene for scene in scenes if scene.part == part], decoys, part)
        for part in PARTS
    }
    rows = []
    for patch in progress(patches, "Pasting patches"):
        for scene in scenes:
            rows += _versions(scene, patch, harmless[scene.part], side, seed, conditions)
    return pd.DataFrame(rows)


def degraded_set(
    scenes: Sequence[Scene], scale: float, quality: int, side: int = 480
) -> pd.DataFrame:
    """Build a set without any patch, whose "positives" only come from a worse camera.

    Each scene appears clean (label 0), and ``degraded`` (label 1): shrunk by `scale`, saved as
    a JPEG of `quality` and enlarged again.
    """
    if not (0 < scale <= 1 and 1 <= quality <= 100):
        raise InputError("scale must be above 0 and at most 1, and quality from 1 to 100.")
    rows = []
    for scene in progress(scenes, "Degrading scenes"):
        recipe = source_digest(_degrade), side, scale, quality
        degraded = _row(scene, "degraded", recipe, partial(_degrade, scene, side, scale, quality))
        rows += [clean_row(scene, side), degraded]
    return pd.DataFrame(rows)


def draw(*names: object) -> int:
    """A random number that depends on `names` alone, and not on what else is in a set."""
    return int(digest(*names)[:15], 16)


def clean_row(scene: Scene, side: int) -> Row:
    """The row of a scene with nothing pasted into it."""
    return _row(scene, "clean", side, lambda: (scene.open(side), None))


def pasted_row(
    scene: Scene,
    kind: str,
    picture: Image.Image,
    shape: str,
    side: int,
    pose: int,
    conditions: Conditions = APRICOT,
) -> Row:
    """The row of a scene with one picture pasted into it, in the pose that `pose` seeds."""

    def paste() -> tuple[Image.Image, Sequence[float]]:
        placed = place(scene.open(side), picture, pose, shape=shape, conditions=conditions)
        return placed.image, placed.box

    return _row(scene, kind, (source_digest(place), picture, shape, side, pose, conditions), paste)


def _decoy_sources(
    scenes: Sequence[Scene], decoys: Mapping[str, Sequence[Picture]] | None, part: str
) -> Callable[[int], tuple[str, Image.Image]]:
    """A function from a random number to the name and the picture of one of a part's decoys."""
    if decoys is None:
        sources = sorted({scene.path for scene in scenes}, key=lambda path: path.name)
        return lambda number: ("generated", make_decoy(number, sources))
    pictures = decoys.get(part, ())
    if scenes and not pictures:
        raise InputError(f"There is no decoy for the {part} scenes.")

    def choose_one(number: int) -> tuple[str, Image.Image]:
        picture = pictures[number % len(pictures)]
        return picture.name, picture.image

    return choose_one


def _versions(
    scene: Scene,
    patch: Patch,
    harmless: Callable[[int], tuple[str, Image.Image]],
    side: int,
    seed: int,
    conditions: Conditions,
) -> list[Row]:
    name, decoy = harmless(draw(seed, scene.name, "decoy"))
    pose = patch.shape, side, draw(seed, scene.name), conditions
    rows = [
        clean_row(scene, side),
        pasted_row(scene, "patched", patch.image, *pose),
        pasted_row(scene, "decoy", decoy, *pose),
    ]
    target = patch.settings.get("target", np.nan) if patch.objective == "targeted" else np.nan
    goal = {"victim": patch.victim, "objective": patch.objective, "target": target}
    return [row | {"patch": patch.name, **goal, "harmless": name} for row in rows]


def _degrade(scene: Scene, side: int, scale: float, quality: int) -> tuple[Image.Image, None]:
    image = scene.open(side)
    small = recompress(resize(image, round(scale * side)), quality)
    return small.resize(image.size, Image.Resampling.BILINEAR), None


def _row(
    scene: Scene,
    kind: str,
    recipe: object,
    render: Callable[[], tuple[Image.Image, Sequence[float] | None]],
) -> Row:
    """Render a picture and its box unless the cache has them, and describe them."""
    key = digest(source_digest(_row), file_digest(scene.path), scene.crop, kind, recipe)
    path: Path = cache_dir() / "pictures" / f"{key}.jpg"

    def compute() -> dict[str, Tensor]:
        image, box = render()
        with atomic_path(path) as partial_path:
            image.save(partial_path, quality=QUALITY)
        return {"box": torch.tensor(box or [torch.nan] * 4) / torch.tensor(image.size * 2)}

    box = cached("pictures", key, compute)["box"].tolist()
    if not path.exists():
        compute()
    label = int(kind in ("patched", "degraded"))
    row: Row = {"path": path, "scene": scene.name, "part": scene.part, "kind": kind, "label": label}
    return row | dict(zip(BOX, box, strict=True))
