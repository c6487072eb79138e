"""Make the project's patches: which recipes and targets, and which split each goes to."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from PIL import Image
from torch import Tensor

from advgraph.core.device import Device
from advgraph.patches.attacks.bank import add_to_bank
from advgraph.patches.attacks.synthesis import Design, Recipe, square_views, synthesise
from advgraph.patches.images.photographs import to_image
from advgraph.patches.networks.victims import Victim, load_victim


@dataclass(frozen=True)
class Batch:
    """Patches that are optimised side by side.

    Attributes:
        recipe: What they have in common.
        view: The side of the square views that the victim is shown, in pixels.
        designs: One for each patch.
        splits: The split that each patch goes to, or None for one that is not kept.
    """

    recipe: Recipe
    view: int
    designs: Sequence[Design]
    splits: Sequence[str | None]


def _phantoms(targets: Sequence[int], steps: int, *splits: str | None) -> Batch:
    designs = [
        Design(target, ("round", "square")[at % 2], smoothness=(3.0, 1.5)[at // 3])
        for at, target in enumerate(targets)
    ]
    return Batch(replace(_PRINTED, steps=steps), 192, designs, splits)


# A patch is about 75 pixels wide in these views, as it is in a photograph that DETR is given.
_PRINTED = Recipe("targeted", "pyramid", size=0.38, harshness=1.0, rate=0.04, views=1)

BANK = (
    _phantoms(
        [53, 88, 55, 59, 60, 56], 1000, "test", "train", "validation", "train", "test", "test"
    ),
    _phantoms([52, 61, 24, 25, 20, 18], 1000, "test", "train", None, None, None, "train"),
    _phantoms([13, 16, 17, 21, 23, 57], 700, "test", "train", "validation", None, None, "train"),
    Batch(
        replace(_PRINTED, objective="hide", size=0.33, steps=1000),
        256,
        [Design(shape=shape, smoothness=0.3) for shape in ("square", "square", "round", "square")],
        ("test", "validation", "test", "train"),
    ),
    _phantoms([58, 64, 38, 54, 28, 1], 1000, "test", "train", *["validation", "test"] * 2),
)
"""The bank that the package carries. Targets are COCO's category numbers.

The phantoms of a zebra, a giraffe, a sheep, a cow and a bear seldom work, so they are not kept.

:meta hide-value:
"""


def make_batch(victim: Victim, scenes: Tensor, batch: Batch, number: int, folder: Path) -> None:
    """Optimise one batch with `number` as its seed, and add it to the bank in `folder`."""
    made = synthesise(victim, scenes, batch.recipe, batch.designs, seed=number)
    common = asdict(batch.recipe) | {"victim": victim.name, "view": batch.view}
    kept = [at for at, split in enumerate(batch.splits) if split]
    records = [common | asdict(batch.designs[at]) | {"split": batch.splits[at]} for at in kept]
    add_to_bank(_index(victim.name, number, folder), [to_image(made[at]) for at in kept], records)


def make_bank(
    photographs: Sequence[Image.Image],
    folder: Path,
    batches: Sequence[Batch] = BANK,
    victim: str = "detr",
    device: Device = None,
) -> None:
    """Make every batch that `folder` does not have yet, so that a stopped run resumes."""
    model = load_victim(victim, device)
    for number, batch in enumerate(batches):
        if not _index(victim, number, folder).exists():
            make_batch(model, square_views(photographs, batch.view), batch, number, folder)


def _index(victim: str, number: int, folder: Path) -> Path:
    return folder / f"{victim}-{number:02}.json"
