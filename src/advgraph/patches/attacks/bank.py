"""Banks of finished patches on disk, and the one that comes with the package.

A bank is a folder of JPEG files and of JSON indexes, each ``{"format": 1, "patches": [...]}``
with one record per patch. :mod:`advgraph.patches.attacks.workshop` makes them.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from advgraph.core.errors import InputError, choose
from advgraph.core.files import atomic_path, write_json

FORMAT = 1
SHIPPED = Path(__file__).parents[1] / "shipped" / "bank"
SPLITS = ("train", "validation", "test", "unseen")
"""``unseen`` is for patches that are made to test a finished scanner."""
_NAMED = ("split", "victim", "objective", "shape")

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Patch:
    """One optimised patch.

    Attributes:
        path: Its JPEG file.
        split: One of ``SPLITS``.
        victim: The model that it attacks, a key of `VICTIMS`.
        objective: What it was optimised for.
        shape: ``square`` or ``round``, to be passed to `place`.
        settings: The other fields of its recipe and design.
    """

    path: Path
    split: str
    victim: str
    objective: str
    shape: str
    settings: Record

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
        patches += [_patch(index.with_name(r["file"]), r) for r in content["patches"]]
    if not patches:
        raise InputError(f"{folder} holds no bank of patches.")
    return sorted((p for p in patches if split in (None, p.split)), key=lambda p: p.name)


def add_to_bank(index: Path, images: Sequence[Image.Image], records: Sequence[Record]) -> None:
    """Save new patches beside ``index``, named after it, and then the index itself.

    Each record has a ``split``, a ``victim``, an ``objective``, a ``shape`` and any settings.
    """
    patches = []
    for place, (image, record) in enumerate(zip(images, records, strict=True)):
        patches.append(_patch(index.with_name(f"{index.stem}-{place:02}.jpg"), record))
        with atomic_path(patches[-1].path) as partial:
            image.save(partial, quality=95, subsampling=0, optimize=True)
    write_index(patches, index)


def write_index(patches: Sequence[Patch], path: Path) -> None:
    """List patches whose files lie beside ``path``."""
    records = [
        {"file": p.path.name, **{key: getattr(p, key) for key in _NAMED}, **p.settings}
        for p in patches
    ]
    write_json({"format": FORMAT, "patches": records}, path)


def _patch(path: Path, record: Record) -> Patch:
    settings = {key: value for key, value in record.items() if key not in ("file", *_NAMED)}
    return Patch(path, settings=settings, **{key: record[key] for key in _NAMED})
