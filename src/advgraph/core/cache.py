"""Tensors cached on disk under a digest of everything that they depend on."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import platformdirs
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from advgraph.core.digests import digest
from advgraph.core.files import atomic_path


def cache_dir() -> Path:
    """`$ADVGRAPH_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("ADVGRAPH_CACHE") or platformdirs.user_cache_dir("advgraph"))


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
    missing = {path: at for at, path in enumerate(paths) if not _whole(path)}
    for path, tensors in zip(missing, compute([*missing.values()]) if missing else [], strict=True):
        with atomic_path(path) as partial:
            save_file(
                {n: t.detach().cpu().contiguous().clone() for n, t in tensors.items()}, partial
            )
    return [load_file(path) for path in paths]


def _whole(path: Path) -> bool:
    """Whether an entry exists and is as long as its header says. If not, it is made again."""
    try:
        with safe_open(path, "pt"):
            return True
    except OSError, SafetensorError:
        return False
