"""Choosing where tensors live."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from advgraph.core.errors import InputError

Device = str | torch.device | None


def resolve_device(device: Device = None) -> torch.device:
    """The CPU or a CUDA device. `None` and `"auto"` mean CUDA when it is present."""
    if device is None or device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = torch.cuda.device_count()
    present = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{i}" for i in range(gpus))]
    if str(device) not in present:
        raise InputError(
            f"No device {str(device)!r} here. Choose from: auto, {', '.join(present)}."
        )
    return torch.device(device)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively, which is about twice as fast."""
    native = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Keep to one CPU thread, for operations so small that sharing them out is slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generator for code that takes no other, and put it back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
