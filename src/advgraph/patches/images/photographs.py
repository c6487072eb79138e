"""Decode a photograph into the upright RGB picture that a viewer shows."""

import io
import struct
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
import torch
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError
from torch import Tensor

from advgraph.core.errors import InputError
from advgraph.core.folders import walk
from advgraph.patches.images.colour import hides_colours, read_deep, scale_to_range, to_rgb

pillow_heif.register_heif_opener()

#: The formats that are decoded. Pillow knows more, some of them through outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
SUFFIXES = frozenset(
    suffix
    for suffix, name in Image.registered_extensions().items()
    if name in (*FORMATS, "MPO", "DIB")
)
#: Cameras' raw files. Many are TIFF files whose first page is only a thumbnail.
RAW_SUFFIXES = frozenset(
    f".{name}"
    for maker in (
        "dng raw",
        "cr2 cr3 crw",
        "nef nrw",
        "arw sr2 srf",
        "orf raf rw2 rwl pef srw x3f 3fr iiq erf kdc mrw",
    )
    for name in maker.split()
)
MAX_PIXELS = 179_000_000
MAX_FRAMES = 1000
#: A resized photograph's longer side is at most this many times the requested shorter side.
MAX_ASPECT = 4
#: The shorter sides that can be requested.
MIN_SIDE, MAX_SIDE = 32, 2048

#: What makes a picture upright, for each EXIF orientation. From 5 on, width and height swap.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Photograph:
    """A decoded photograph.

    Attributes:
        image: The upright RGB picture, resized if a side was requested.
        original_size: Upright (width, height) before resizing.
    """

    image: Image.Image
    original_size: tuple[int, int]

    def to_original(self, boxes: Tensor) -> Tensor:
        """Map ``[..., 4]`` boxes (x0, y0, x1, y1) from `image` to upright original pixels."""
        width, height = self.original_size
        return boxes * boxes.new_tensor([width / self.image.width, height / self.image.height] * 2)


def open_photograph(path: str | Path, side: int | None = None) -> Photograph:
    """Open a photograph upright, in sRGB, with any transparency shown against white.

    Args:
        path: A file in one of `FORMATS`, whatever its name ends in.
        side: Resize so that the shorter side has this length (see `fitted_size`). A large
            JPEG is then decoded at a half, a quarter or an eighth of its size.

    Raises:
        InputError: The file is missing, cut off or not a photograph, or its header claims
            more than Pillow's limit of 179 megapixels. The last is refused before decoding.
    """
    with closing(open_frames(path, side)) as frames:
        return next(frames)


def open_frames(path: str | Path, side: int | None = None) -> Generator[Photograph]:
    """Yield every picture in a file, one at a time, starting with that of `open_photograph`.

    These are an animation's frames, a document's pages or a stereo pair. Where transparency
    hides colours in the first picture, they make a frame of their own.

    Raises:
        InputError: As `open_photograph`, or the file has more than `MAX_FRAMES` frames.
    """
    with _naming_the_file(path), closing(_open(path)) as image:
        first = image.tell()
        yield _decode(image, side)
        if hides_colours(image):
            yield _decode(image, side, opaque=True)
        count = getattr(image, "n_frames", 1)
        if count > MAX_FRAMES:
            raise InputError(f"it has {count:,} frames, and the limit is {MAX_FRAMES:,}.")
        for index in range(count):
            if index != first:
                image.seek(index)
                yield _decode(image, side)


def fitted_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Scale (width, height) to a shorter side of `side`, or less for a long panorama."""
    if not MIN_SIDE <= side <= MAX_SIDE:
        raise InputError(f"side must be from {MIN_SIDE} to {MAX_SIDE} pixels, not {side}.")
    scale = min(side / min(size), MAX_ASPECT * side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize(image: Image.Image, side: int) -> Image.Image:
    """Resize a picture as `open_photograph` does."""
    return image.resize(fitted_size(image.size, side), Image.Resampling.BILINEAR)


def recompress(image: Image.Image, quality: int) -> Image.Image:
    """Return the picture as it looks after being saved as a JPEG of this quality."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer).convert("RGB")


def to_tensor(image: Image.Image) -> Tensor:
    """Turn an RGB picture into ``[3, height, width]`` floats from 0 to 1."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).float().div_(255)


def to_image(pixels: Tensor) -> Image.Image:
    """Turn ``[3, height, width]`` floats from 0 to 1 into an RGB picture."""
    levels = pixels.detach().clamp(0, 1).mul(255).round().byte()
    return Image.fromarray(levels.permute(1, 2, 0).cpu().numpy())


def list_photographs(folder: str | Path) -> list[Path]:
    """List the photographs in and below a folder, sorted, leaving out hidden files."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    return [
        path
        for path in walk(folder)
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


@contextmanager
def _naming_the_file(path: str | Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a photograph ({', '.join(FORMATS)}).") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} claims more than 179 megapixels, which is the limit.") from None
    except Exception as error:  # Pillow's decoders report damage through many exception types
        raise InputError(f"{path} cannot be read: {error}") from error


def _open(path: str | Path) -> Image.Image:
    if Path(path).suffix.lower() in RAW_SUFFIXES:
        raise InputError("it is a camera's raw file. Export it as JPEG or TIFF first.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        # Pillow has no mode for some TIFF files, such as colour in floating point.
        with Path(path).open("rb") as file:
            if file.read(4) not in TiffImagePlugin.PREFIXES:
                raise
            file.seek(0)
            tags = Image.Exif()
            tags.load_from_fp(file)
            _refuse_huge(tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength])
        if (samples := read_deep(path)) is None:
            raise
        if read_deep(path, page=1) is not None:
            raise InputError("its pages are of a type that is read only one to a file.") from None
        return scale_to_range(samples)


def _refuse_huge(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _decode(image: Image.Image, side: int | None, opaque: bool = False) -> Photograph:
    """Decode the frame that `image` is at."""
    width, height = image.size
    _refuse_huge(width, height)
    # Other formats' drafts are embedded thumbnails, which need not show what the picture does.
    is_jpeg = image.format in ("JPEG", "MPO")
    if side is not None and is_jpeg:
        image.decoderconfig = ()  # type: ignore[attr-defined]  # forget the last frame's draft
        image.draft(None, fitted_size(image.size, side))
    with warnings.catch_warnings(action="ignore"):
        image.load()
        picture, orientation = to_rgb(image, opaque), _orientation(image)
    if orientation in _TURNS:
        picture = picture.transpose(_TURNS[orientation])
    size = picture.size
    if is_jpeg:
        size = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    if side is not None:
        picture = picture.resize(fitted_size(size, side), Image.Resampling.BILINEAR)
    picture.info.clear()
    return Photograph(picture, size)


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation, as whatever type it was written. No other tag is interpreted."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        return value[0] if isinstance(value, bytes | tuple) else int(value)
    except SyntaxError, ValueError, TypeError, IndexError, struct.error:
        return 1
