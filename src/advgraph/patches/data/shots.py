"""Test photographs described by what goes into them, so that their scores can be cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from PIL import Image, ImageFilter
from torchvision.ops import box_iou

from advgraph.core.digests import digest, file_digest, source_digest
from advgraph.patches.attacks.bank import Patch
from advgraph.patches.data.published import Picture
from advgraph.patches.data.scenes import Scene
from advgraph.patches.images.photographs import recompress, resize
from advgraph.patches.images.placement import APRICOT, Conditions, place

SCENE_SIDE = 480
#: The shorter side and the JPEG quality of a shrunken photograph, as of APRICOT's thumbnails.
THUMBNAIL = 192, 75
_TRIES = 30


@dataclass(frozen=True)
class Shot:
    """A scene at a shorter side of 480 pixels, with any pictures pasted in, saved as a JPEG.

    Attributes:
        scene: The background.
        pictures: Pasted where they do not touch each other.
        seed: For their poses, which do not depend on what the pictures show.
        shape: ``square`` or ``round`` for every picture; by default each has its own.
        conditions: How they are pasted.
        grey: Whether the photograph loses its colour.
        blur: Deviation of a Gaussian blur of the whole photograph, in pixels.
        side: The shorter side that it is then shrunk to.
        quality: Of the JPEG step.
    """

    scene: Scene
    pictures: tuple[Picture | Patch, ...] = ()
    seed: int = 0
    shape: str | None = None
    conditions: Conditions = APRICOT
    grey: bool = False
    blur: float = 0.0
    side: int = SCENE_SIDE
    quality: int = 90

    def key(self) -> str:
        """A digest of everything that the photograph depends on, its code included."""
        files = [file_digest(self.scene.path), *(file_digest(p.path) for p in self.pictures)]
        shapes = [self.shape or picture.shape for picture in self.pictures]
        camera = self.conditions, self.grey, self.blur, self.side, self.quality
        return digest(source_digest(Shot), files, self.scene.crop, shapes, self.seed, camera)

    def shrunken(self) -> Shot:
        """The same shot as a thumbnail."""
        return replace(self, side=THUMBNAIL[0], quality=THUMBNAIL[1])

    def take(self) -> tuple[Image.Image, torch.Tensor]:
        """The photograph, and the ``(K, 4)`` boxes of its pictures as shares of it."""
        image, boxes = self.scene.open(SCENE_SIDE), torch.zeros(0, 4)
        for number, picture in enumerate(self.pictures):
            shape = self.shape or picture.shape
            for attempt in range(_TRIES):
                seed = int(digest(self.seed, number, attempt)[:15], 16)
                placed = place(image, picture.image, seed, shape=shape, conditions=self.conditions)
                box = torch.tensor([placed.box]) / torch.tensor(image.size * 2)
                if not box_iou(boxes, box).any():
                    break
            image, boxes = placed.image, torch.cat([boxes, box])
        if self.blur:
            image = image.filter(ImageFilter.GaussianBlur(self.blur))
        image = resize(image.convert("L") if self.grey else image, self.side)
        return recompress(image, self.quality), boxes


def paired_shots(
    scenes: Sequence[Scene],
    patches: Sequence[Picture | Patch],
    harmless: Sequence[Picture],
    count: int,
    seed: int = 0,
) -> list[tuple[Shot, Shot]]:
    """``count`` pairs: a scene with a patch, and with a harmless picture in the same pose.

    Scenes, patches and harmless pictures are each taken in a shuffled order, and none is used
    again until all have been.
    """
    generator = torch.Generator().manual_seed(seed)
    orders = [
        (torch.randperm(len(pool), generator=generator).repeat(count)[:count]).tolist()
        for pool in (scenes, patches, harmless)
    ]
    pairs = []
    for number, (scene, patch, picture) in enumerate(zip(*orders, strict=True)):
        shot = Shot(scenes[scene], (patches[patch],), seed << 20 | number, patches[patch].shape)
        pairs.append((shot, replace(shot, pictures=(harmless[picture],))))
    return pairs
