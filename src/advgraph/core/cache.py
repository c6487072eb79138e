"""Tensors cached on disk under a digest of everything that they depend on."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import platformdirs
import torch
from safetensors.torch import load_file, save_file

from advgraph.core.files import atomic_path


def cache_dir() -> Path:
    """`$ADVGRAPH_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("ADVGRAPH_CACHE") or platformdirs.user_cache_dir("advgraph"))


def digest(*parts: object) -> str:
    """SHA-256 of bytes, tensors, arrays, containers, and anything with a faithful `repr`."""
    state = hashlib.sha256()
    for chunk in _chunks(parts):
        state.update(len(chunk).to_bytes(8, "little") + chunk)
    return state.hexdigest()


def _chunks(part: object) -> Iterator[bytes]:
    if isinstance(part, torch.Tensor) and part.layout != torch.strided:
        entries = part.to_sparse_coo().coalesce()
        yield from _chunks((entries.shape, entries.indices(), entries.values()))
    elif isinstance(part, torch.Tensor):
        yield from _chunks(part.numpy(force=True))
    elif isinstance(part, Mapping):
        yield from _chunks(sorted(part.items()))
    elif isinstance(part, list | tuple):
        yield f"[{len(part)}".encode()
        for item in part:
            yield from _chunks(item)
    elif hasattr(part, "tobytes"):
        yield repr([getattr(part, name, None) for name in ("dtype", "shape", "size")]).encode()
        yield part.tobytes()
    else:
        yield part if isinstance(part, bytes) else repr(part).encode()


def cached(
    kind: str, key: object, compute: Callable[[], Mapping[str, torch.Tensor]]
) -> dict[str, torch.Tensor]:
    """Return `compute()` on the CPU, from the cache if `key` has been seen.

    Args:
        kind: The cache subfolder.
        key: Everything that the result depends on, in any form that `digest` takes.
        compute: Makes the named tensors.
    """
    return cached_many(kind, [key], lambda _: [compute()])[0]


def cached_many(
    kind: str,
    keys: Sequence[object],
    compute: Callable[[Sequence[int]], Sequence[Mapping[str, torch.Tensor]]],
) -> list[dict[str, torch.Tensor]]:
    """`cached` for work that is faster together: `compute` gets the positions of the new keys."""
    paths = [cache_dir() / kind / f"{digest(key)}.safetensors" for key in keys]
    missing = {path: at for at, path in enumerate(paths) if not path.exists()}
    for path, tensors in zip(missing, compute([*missing.values()]) if missing else [], strict=True):
        with atomic_path(path) as partial:
            save_file(
                {n: t.detach().cpu().contiguous().clone() for n, t in tensors.items()}, partial
            )
    return [load_file(path) for path in paths]
