"""Choosing where tensors live."""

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
