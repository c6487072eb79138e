"""The marked and the cleaned pictures that a scan saves: their names, and how they are known."""

import io
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from advgraph.core.errors import InputError
from advgraph.core.files import atomic_path

MARKED, CLEANED = ".marked.jpg", ".cleaned.png"
_SIGNATURE = "Saved by advgraph scan"
_QUALITY = 88
_LONGEST_STEM = 220  # in bytes; a file's name holds 255


def picture_paths(files: Sequence[Path], folder: Path | None, ending: str) -> list[Path | None]:
    """``a.jpg`` gives ``a.marked.jpg``; a later ``a.png`` gives ``a-2.marked.jpg``."""
    if folder is None:
        return [None] * len(files)
    taken = {file.name.casefold() for file in files}
    tried: Counter[str] = Counter()
    paths: list[Path | None] = []
    for file in files:
        stem = file.stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
        name = stem + ending
        while name.casefold() in taken:
            tried[stem] += 1
            name = f"{stem}-{tried[stem] + 1}{ending}"
        taken.add(name.casefold())
        paths.append(folder / name)
    return paths


def save_marked(image: Image.Image, path: Path) -> None:
    """Write a marked picture as a signed JPEG."""
    with atomic_path(path) as partial:
        image.save(partial, quality=_QUALITY, comment=_SIGNATURE)


def save_cleaned(frames: Sequence[Image.Image], path: Path) -> None:
    """Write a cleaned picture as a signed PNG, which is animated if it has several frames."""
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", _SIGNATURE)
    animation: dict[str, Any] = {"save_all": True, "append_images": frames[1:], "duration": 100}
    with atomic_path(path) as partial:
        frames[0].save(partial, pnginfo=text, compress_level=1, **(animation if frames[1:] else {}))


def is_saved_picture(path: Path) -> bool:
    """Whether a scan saved this file."""
    if not path.name.endswith((MARKED, CLEANED)) or not path.is_file():
        return False
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            signed = image.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
            return signed or (path.name.endswith(MARKED) and _is_from_first_release(image))
    except OSError, ValueError, Image.DecompressionBombError:
        return False


def require_writable(folder: Path) -> None:
    """Make the folder, and refuse it if no file can be made in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error


def _is_from_first_release(image: Image.Image) -> bool:
    """Version 0.1 signed nothing. Its pictures are known by their size and their compression."""
    Image.new("RGB", (1, 1)).save(sample := io.BytesIO(), "JPEG", quality=_QUALITY)
    tables = [getattr(each, "quantization", None) for each in (image, Image.open(sample))]
    return tables[0] == tables[1] and min(image.size) <= 480 and "exif" not in image.info
