"""Banks of finished patches on disk, and the small one that comes with the package.

A bank is a folder of JPEG files and of JSON indexes, each ``{"format": 1, "patches": [...]}``
with one record per patch. :mod:`advgraph.patches.workshop` makes them.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from advgraph.core.errors import InputError, choose
from advgraph.core.files import write_json

FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped" / "bank"
SPLITS = ("train", "validation", "test", "unseen")
"""``unseen`` holds every patch of one victim, which no other split has."""


@dataclass(frozen=True)
class Patch:
    """One optimised patch.

    Attributes:
        path: Its JPEG file.
        split: One of ``SPLITS``.
        victim: The model that it attacks, a key of :data:`advgraph.patches.victims.VICTIMS`.
        objective: What it was optimised for.
        shape: ``square`` or ``round``, to be passed to :func:`advgraph.patches.placement.place`.
        settings: The other fields of its recipe and design.
    """

    path: Path
    split: str
    victim: str
    objective: str
    shape: str
    settings: Mapping[str, Any]

    @property
    def name(self) -> str:
        """Victim, batch and place in the batch, such as ``detr-03-01``."""
        return self.path.stem

    @property
    def image(self) -> Image.Image:
        """The patch as an RGB square."""
        with Image.open(self.path) as file:
            return file.convert("RGB")


def load_bank(split: str | None = None, folder: str | Path = SHIPPED) -> list[Patch]:
    """The patches of one split, or all of them, in order of name."""
    if split is not None:
        choose("split", split, SPLITS)
    patches = []
    for index in Path(folder).glob("*.json"):
        content = json.loads(index.read_text(encoding="utf-8"))
        if content.get("format") != FORMAT:
            raise InputError(f"{index} is not a bank index of format {FORMAT}.")
        for record in content["patches"]:
            named = [record.pop(key) for key in ("split", "victim", "objective", "shape")]
            patches.append(Patch(index.with_name(record.pop("file")), *named, settings=record))  # type: ignore[misc]
    if not patches:
        raise InputError(f"{folder} holds no bank of patches.")
    return sorted((p for p in patches if split in (None, p.split)), key=lambda p: p.name)


def write_index(patches: Sequence[Patch], path: Path) -> None:
    """List patches whose files lie beside ``path``."""
    records = [
        {
            "file": p.path.name,
            "split": p.split,
            "victim": p.victim,
            "objective": p.objective,
            "shape": p.shape,
            **p.settings,
        }
        for p in patches
    ]
    write_json({"format": FORMAT, "patches": records}, path)
