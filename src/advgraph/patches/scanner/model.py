"""A trained scanner: what it finds in one photograph, and how it is stored."""

import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from advgraph.core.device import Device
from advgraph.core.digests import digest, source_digest
from advgraph.core.errors import InputError
from advgraph.core.files import atomic_path
from advgraph.patches.images.colour import to_rgb
from advgraph.patches.images.photographs import (
    MAX_SIDE,
    MIN_SIDE,
    Photograph,
    fitted_size,
    resize,
    to_tensor,
)
from advgraph.patches.networks.backbones import Backbone, load_backbone
from advgraph.patches.networks.hub import DETR
from advgraph.patches.scanner import format1
from advgraph.patches.scanner.network import Candidates, Committee
from advgraph.patches.scanner.regions import grown, overlaps

FORMAT = 2
FILE_NAME = "scanner.safetensors"
SHIPPED = Path(__file__).parents[1] / "shipped"
SIDE = 640
#: The columns of `Scanner.calibration`.
COLUMNS = ("glance", "look", "patched", "pasted", "scene", "member")
_MAX_BYTES, _MAX_MEMBERS = 100 << 20, 100
_SAME_REGION = 0.3  # candidates that overlap by more than this share are one region
_COVER = 1.15  # a region's box is grown by this factor, so that no rim of the patch is left out

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Region:
    """One place in a photograph that may be a patch.

    Attributes:
        probability: What the photograph would score if the better regions were not in it.
        flagged: Whether that is above the scanner's threshold.
        box: ``(x0, y0, x1, y1)`` round the whole of it with a small margin, in upright original
            pixels.
    """

    probability: float
    flagged: bool
    box: Box


@dataclass(frozen=True)
class Finding:
    """What the scanner makes of one photograph.

    Attributes:
        probability: Posterior mean probability of a patch, where half of all photographs have one.
        low: 5th percentile of that probability over the posterior.
        high: Its 95th percentile.
        flagged: Whether the probability is above the scanner's threshold.
        box: ``(x0, y0, x1, y1)`` round the most suspicious region, in upright original pixels.
        heat: ``(rows, columns)``, each region node's probability of lying on a patch, at a glance.
        regions: The distinct candidates, best first: every flagged one, and always at least one.
            The first has the photograph's probability.
    """

    probability: float
    low: float
    high: float
    flagged: bool
    box: Box
    heat: np.ndarray
    regions: tuple[Region, ...] = ()


@dataclass(frozen=True)
class Scanner:
    """A frozen backbone, the networks on it, and posterior draws of a logistic head.

    Attributes:
        backbone: Gives the region nodes their features.
        network: Finds candidates, and the evidence for each.
        head: ``(draws, features + 1)``: weights on the evidence, then the bias.
        threshold: Photographs whose probability is above this are flagged.
        side: Photographs are resized to this shorter side.
        tail: The rise in the threshold's log-odds that makes false alarms e times rarer.
        calibration: The photographs that the head was fitted to, a row each with `COLUMNS`.
            Format 1 has none.
    """

    backbone: Backbone
    network: Committee | format1.Format1Network
    head: Tensor
    threshold: float
    side: int = SIDE
    tail: float = 1.0
    calibration: Tensor | None = None

    @property
    def fingerprint(self) -> str:
        """A digest of the weights, settings and code that its answers depend on."""
        code = source_digest(Scanner, load_backbone)
        return digest(code, self._settings(), self.network.state_dict(), self.head)

    def for_tiles(self, count: int) -> Scanner:
        """Raise the threshold until ``count`` tiles raise a false alarm as rarely as one did."""
        odds = torch.tensor(self.threshold).double().logit() + self.tail * math.log(count)
        return replace(self, threshold=float(odds.sigmoid())) if count > 1 else self

    def draws(self, evidence: Tensor) -> Tensor:
        """Each posterior draw's logit, ``(K, draws)``, for ``(K, features)`` evidence."""
        return evidence @ self.head[:, :-1].T + self.head[:, -1]

    @torch.inference_mode()
    def examine(self, photograph: Photograph) -> Candidates:
        """The network's candidates in a photograph, before the head has weighed them."""
        image = photograph.image
        if image.size != fitted_size(photograph.original_size, self.side):
            image = resize(image, self.side)
        return self.network.examine(self.backbone, to_tensor(image)[None].to(self.backbone.device))

    def inspect(self, photograph: Photograph | Image.Image) -> Finding:
        """Scan a photograph from `open_photograph`, or an image."""
        if isinstance(photograph, Image.Image):
            photograph = Photograph(to_rgb(photograph), photograph.size)
        found = self.examine(photograph)
        answers, boxes = summarise(self.draws(found.evidence)).cpu(), found.boxes.cpu().double()
        regions = _regions(answers[:, 0], boxes, self.threshold, photograph.original_size)
        best = answers[:, 0].argmax()
        probability, low, high = answers[best].tolist()
        box, heat = _in_pixels(boxes[best], photograph.original_size), found.heat.cpu().numpy()
        return Finding(probability, low, high, regions[0].flagged, box, heat, regions)

    def save(self, folder: str | Path) -> Path:
        """Write ``folder/scanner.safetensors``, which `load_scanner` and ``--model`` read."""
        tensors = {name: t.half() for name, t in self.network.state_dict().items()}
        tensors["head"] = self.head.contiguous()
        if self.calibration is not None:
            tensors["calibration"] = self.calibration.contiguous()
        path = Path(folder) / FILE_NAME
        with atomic_path(path) as partial:
            save_file(tensors, partial, {"advgraph.scanner": json.dumps(self._settings())})
        return path

    def _settings(self) -> dict[str, Any]:
        settings = {"format": 1, "threshold": self.threshold, "side": self.side}
        if not isinstance(self.network, Committee):
            return settings
        backbone = {name: getattr(self.backbone, name) for name in ("name", "revision", "layers")}
        more = {"tail": self.tail, "backbone": backbone, "unseen": self.network.unseen}
        return {**settings, "format": FORMAT, **more}


def summarise(logits: Tensor) -> Tensor:
    """From ``(B, draws)`` logits to ``(B, 3)``: mean probability and its 90% credible interval.

    Far in the tails a few draws can carry the mean past a percentile; the interval is then
    stretched to hold it.
    """
    draws = logits.double().sigmoid()
    mean = draws.mean(1)
    low, high = draws.quantile(0.05, 1), draws.quantile(0.95, 1)
    return torch.stack([mean, low.minimum(mean), high.maximum(mean)], 1)


def _regions(
    probabilities: Tensor, boxes: Tensor, threshold: float, size: tuple[int, int]
) -> tuple[Region, ...]:
    """Keep the best of overlapping candidates. A flagged one lends it its extent."""
    kept: dict[int, Tensor] = {}
    shared = overlaps(boxes, boxes) > _SAME_REGION
    for at in probabilities.argsort(descending=True, stable=True).tolist():
        better = next((other for other in kept if shared[at, other]), None)
        if better is None:
            kept[at] = boxes[at]
        elif probabilities[at] > threshold:
            both = torch.stack([kept[better], boxes[at]])
            kept[better] = torch.cat([both[:, :2].amin(0), both[:, 2:].amax(0)])
    covers = grown(torch.stack([*kept.values()]), _COVER)
    return tuple(
        Region(probability, probability > threshold, _in_pixels(box, size))
        for probability, box in zip(probabilities[[*kept]].tolist(), covers, strict=True)
    )


def _in_pixels(box: Tensor, size: tuple[int, int]) -> Box:
    box = box * box.new_tensor(size * 2)
    x0, y0, x1, y1 = torch.cat([(box[:2] + 1e-6).floor(), (box[2:] - 1e-6).ceil()]).int().tolist()
    return x0, y0, x1, y1


def load_scanner(model: str | os.PathLike[str] | None = None, device: Device = None) -> Scanner:
    """Load the scanner that comes with the package, or the one saved in the folder ``model``.

    Its backbone is downloaded from the Hugging Face hub on first use: DINOv2-small (88 MB), or
    DETR (167 MB) for a format 1 file.
    """
    path = Path(SHIPPED if model is None else model)
    path = path if path.is_file() else path / FILE_NAME
    if not path.is_file():
        raise InputError(f"{model} holds no {FILE_NAME}.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over the {_MAX_BYTES >> 20} MiB limit for a scanner.")
    try:
        return _read(path, device)
    except InputError:
        raise
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a scanner that this advgraph reads: {error}") from error


def _read(path: Path, device: Device) -> Scanner:
    with safe_open(path, "pt") as file:
        settings = json.loads(file.metadata()["advgraph.scanner"])
        tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
    if settings["format"] not in (1, FORMAT):
        raise ValueError(f"its format is {settings['format']}, not 1 or {FORMAT}.")
    threshold, side = float(settings["threshold"]), int(settings["side"])
    tail = float(settings.get("tail", 1))
    if not (0 <= threshold <= 1 and MIN_SIDE <= side <= MAX_SIDE and 0 <= tail < math.inf):
        raise ValueError("its threshold, side or tail is out of range.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("a weight is not finite.")
    head, calibration = tensors.pop("head"), tensors.pop("calibration", None)
    backbone, network = _empty_network(settings, tensors, device)
    if head.shape[1:] != (network.evidence + 1,) or not len(head):
        raise ValueError("its head has the wrong shape.")
    if isinstance(network, Committee) and (
        calibration is None or calibration.shape[1:] != (len(COLUMNS),)
    ):
        raise ValueError("its calibration rows are missing or have the wrong shape.")
    network.load_state_dict(tensors, assign=True)
    network.eval().requires_grad_(False).to(backbone.device)
    return Scanner(backbone, network, head.to(backbone.device), threshold, side, tail, calibration)


def _empty_network(
    settings: dict[str, Any], tensors: dict[str, Tensor], device: Device
) -> tuple[Backbone, Committee | format1.Format1Network]:
    if settings["format"] == 1:
        backbone = load_backbone(DETR, format1.LAYERS, device)
        with torch.device("meta"):
            return backbone, format1.Format1Network(backbone, tensors)
    named = settings["backbone"]
    if not 1 <= len(settings["unseen"]) <= _MAX_MEMBERS:
        raise ValueError(f"it must have from 1 to {_MAX_MEMBERS} members.")
    backbone = load_backbone(named["name"], tuple(named["layers"]), device)
    if named["revision"] != backbone.revision:
        raise ValueError(f"it needs revision {named['revision']} of {backbone.name}.")
    with torch.device("meta"):
        return backbone, Committee(backbone, settings["unseen"])
