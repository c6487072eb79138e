"""Frozen pretrained networks that turn a photograph into a grid of feature vectors."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from advgraph.core.device import Device, resolve_device
from advgraph.core.errors import InputError, choose
from advgraph.patches.networks import dinov2
from advgraph.patches.networks.hub import DETR, DINOV2, REVISIONS, model_folder
from advgraph.patches.networks.precision import resolve_precision
from advgraph.patches.networks.resnet import STAGE_CHANNELS, STAGE_STRIDES, Trunk

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
#: For each backbone, the side of a cell in pixels and the width of each layer that can be read.
SHAPES = {
    DINOV2: (dinov2.CELL, dict.fromkeys(range(1, 13), dinov2.WIDTH)),
    DETR: (STAGE_STRIDES[3], {stage: STAGE_CHANNELS[stage] for stage in (1, 2, 3)}),
}


@dataclass(frozen=True)
class Backbone:
    """A pretrained network, and the layers of it that are read.

    Attributes:
        name: On the Hugging Face hub; a key of `SHAPES`.
        layers: DINOv2's blocks, or the stages of DETR's ResNet-50, from 1 and in rising order.
            Nothing after the last one is run.
        network: The frozen weights.
    """

    name: str
    layers: tuple[int, ...]
    network: nn.Module

    def __post_init__(self) -> None:
        if not self.layers or self.layers != tuple(
            sorted({*self.layers} & {*SHAPES[self.name][1]})
        ):
            raise InputError(f"{self.name} has no rising layers {self.layers}.")

    @property
    def revision(self) -> str:
        """The commit that the weights come from."""
        return REVISIONS[self.name]

    @property
    def stride(self) -> int:
        """The side of a cell in pixels."""
        return SHAPES[self.name][0]

    @property
    def width(self) -> int:
        """The number of features that a cell has."""
        return sum(SHAPES[self.name][1][layer] for layer in self.layers)

    @property
    def device(self) -> torch.device:
        """Where it runs."""
        return next(self.network.parameters()).device

    def reading(self, layers: tuple[int, ...]) -> Backbone:
        """The same network, read at other layers."""
        return replace(self, layers=layers)

    def __call__(self, pixels: Tensor) -> Tensor:
        """From ``(B, 3, H, W)`` in [0, 1] to ``(B, rows, columns, width)``. Differentiable.

        For DINOv2, ``H`` and ``W`` are multiples of the stride.
        """
        pixels = pixels.to(self.device)
        mean, deviation = pixels.new_tensor([_MEAN, _DEVIATION])[..., None, None]
        normalised = (pixels - mean) / deviation
        if self.name == DINOV2:
            return self.network(normalised, self.layers)
        maps = self.network(normalised, self.layers[-1])
        cells = [
            F.avg_pool2d(maps[stage], self.stride // STAGE_STRIDES[stage], ceil_mode=True)
            for stage in self.layers
        ]
        return torch.cat([cell.movedim(1, -1) for cell in cells], -1)


def load_backbone(name: str, layers: tuple[int, ...], device: Device = None) -> Backbone:
    """Load one of `SHAPES` at its fixed revision, downloading it on first use.

    On a processor with bfloat16 instructions DINOv2 uses them, and is three times faster.
    """
    choose("backbone", name, SHAPES)
    device = resolve_device(device)
    state = load_file(model_folder(name) / "model.safetensors")
    dtype = resolve_precision("auto", device)
    network = dinov2.Dinov2(state, dtype) if name == DINOV2 else Trunk(state)
    return Backbone(name, layers, network.to(device))
