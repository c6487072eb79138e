"""A user's own model: how it is described, called and trained."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from advgraph.core.device import seeded
from advgraph.core.errors import InputError, at_least
from advgraph.core.functions import signature
from advgraph.poisoning.graphs.canonical import Graph, log
from advgraph.poisoning.victims.interface import Trained
from advgraph.poisoning.victims.training import LEARNING_RATE, WEIGHT_DECAY, Run, optimise


@dataclass(frozen=True, eq=False)
class OwnModel:
    """What a victim function may return in place of a bare module, to say how it is trained.

    Attributes:
        module: Maps `(x, edge_index)`, `(x, edge_index, edge_weight)` or one PyG `Data` to
            logits. A model that takes `edge_weight` can be attacked through its own gradients.
        epochs: By default 200.
        learning_rate: Adam's step size.
        weight_decay: Adam's L2 penalty.
        fit: Your own training, `fit(module, data)`, in place of those three. `data` has `x`,
            `edge_index`, `train_mask`, `val_mask`, and `y`, which numbers the classes from 0 on
            those nodes and is −1 on all others.
        trained: The module is trained already. It gets the features in their original units,
            and only evasion is scored.
    """

    module: nn.Module
    epochs: int | None = None
    learning_rate: float = LEARNING_RATE
    weight_decay: float = WEIGHT_DECAY
    fit: Callable[[nn.Module, Any], object] | None = None
    trained: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module):
            raise InputError("A victim function must return a torch.nn.Module or an OwnModel.")
        if self.epochs is not None:
            at_least(1, epochs=self.epochs)
        if not (0 < self.learning_rate < math.inf and 0 <= self.weight_decay < math.inf):
            raise InputError("learning_rate must be positive, and weight_decay 0 or more.")
        if self.trained and self.fit:
            raise InputError("A model that is trained already takes no fit function.")


def _data(**fields: Any) -> Any:
    from torch_geometric.data import Data

    return Data(**fields)


class _Caller(nn.Module):
    """Calls a module in the way that its `forward` asks for."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner
        parameters = signature(inner.forward).parameters
        named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.takes_data = len(parameters) == len(named) == 1
        self.weights = parameters.get("edge_weight") or next(
            (p for p in named[2:3] if p.default is p.empty or "weight" in p.name or p.name == "w"),
            None,
        )

    def whole(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """The logits of every node."""
        needed = self.takes_data or (self.weights and self.weights.default is self.weights.empty)
        if edge_weight is None and needed:
            edge_weight = x.new_ones(edge_index.shape[1])
        if self.takes_data:
            logits = self.inner(_data(x=x, edge_index=edge_index, edge_weight=edge_weight))
        elif edge_weight is None:
            logits = self.inner(x, edge_index)
        elif self.weights:
            logits = self.inner(x, edge_index, **{self.weights.name: edge_weight})
        else:
            logits = self.inner(x, edge_index[:, edge_weight > 0.5])
        if not isinstance(logits, Tensor) or logits.shape[:1] != x.shape[:1] or logits.ndim != 2:
            got = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(f"The victim must return logits of shape (nodes, classes), not {got}.")
        return logits

    def forward(self, inputs: tuple[Tensor, Tensor, Tensor, int]) -> Tensor:
        """The logits of some nodes, for training."""
        x, edge_index, nodes, classes = inputs
        return _with_outputs(self.whole(x, edge_index), classes)[nodes]

    def stop_caching(self) -> None:
        """PyG's `cached=True` layers would answer for the first graph that they saw."""
        for layer in self.inner.modules():
            if getattr(layer, "cached", None) is True:
                vars(layer).update({n: None for n in vars(layer) if n.startswith("_cached")})
                vars(layer)["cached"] = False


def _with_outputs(logits: Tensor, classes: int) -> Tensor:
    if logits.shape[1] != classes:
        raise InputError(f"The victim gives {logits.shape[1]} outputs for {classes} classes.")
    return logits


class _Forward:
    """A trained module as a function of any graph."""

    def __init__(self, caller: _Caller, run: Run, device: torch.device, original: bool) -> None:
        self.caller, self.run, self.device, self.original = caller, run, device, original

    def dense(self, x: Tensor) -> Tensor:
        x = x.to_dense()
        if self.original:
            columns = self.run.graph.columns
            x = x * torch.tensor(columns.scale).to(x) + torch.tensor(columns.shift).to(x)
        return x.to(self.device, torch.float32)

    @cached_property
    def x(self) -> Tensor:
        return self.dense(self.run.graph.x)

    def __call__(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> Tensor:
        with seeded(self.run.seed, self.device):  # some models draw noise when they predict, too
            features = self.x if x is self.run.graph.x else self.dense(x)
            return self.caller.whole(features, edge_index, edge_weight)


def build(victim: Callable[..., Any] | OwnModel, run: Run) -> OwnModel:
    """Whatever a user gave, as an `OwnModel` for this run's features and classes."""
    if isinstance(victim, nn.Module):
        return OwnModel(victim, trained=True)
    if isinstance(victim, OwnModel):
        return victim
    built = victim(run.graph.x.shape[1], len(run.classes))
    return built if isinstance(built, OwnModel) else OwnModel(built)


def _copy(module: nn.Module) -> nn.Module:
    """`deepcopy`, which by itself fails on an activation that a layer has kept."""
    kept = [v for layer in module.modules() for v in vars(layer).values() if isinstance(v, Tensor)]
    return deepcopy(module, {id(each): each.detach().clone() for each in kept if not each.is_leaf})


def train_own(victim: Callable[..., Any] | OwnModel, run: Run, device: torch.device) -> Trained:
    """Build and train a user's model. Their own objects are left as they were."""
    with seeded(run.seed, device):
        own = build(victim, run)
        if run.variants and (own.trained or own.fit):
            raise InputError(
                "Adversarial training needs a model that advgraph trains, and this one "
                + ("is trained already." if own.trained else "has its own fit function.")
            )
        # A fit function may hold an optimiser for the very module that was built with it.
        original = _copy(own.module)
        caller = _Caller(
            (own.module if own.fit and own is not victim else _copy(original)).to(device)
        )
        caller.stop_caching()
        forward = _Forward(caller, run, device, own.trained)
        if own.fit:
            with torch.enable_grad():
                own.fit(caller.inner, _training_data(run, forward.x))
        elif not own.trained:

            def prepare(graphs: Sequence[Graph], nodes: Sequence[Tensor]) -> object:
                edges = graphs[0].edge_index.to(device)
                return forward.x, edges, nodes[0].to(device), len(run.classes)

            optimise(
                caller, [run], prepare, device, own.epochs, own.learning_rate, own.weight_decay
            )
    caller.eval().requires_grad_(False)
    with torch.no_grad():
        x, edges = run.graph.x, run.seen(run.graph).edge_index.to(device)
        logits = forward(x, edges, None)
        if edges.numel() and torch.equal(logits, forward(x, edges[:, :0], None)):
            _explain_ignored_edges(original, forward, logits)
    classes = _labels_of_outputs(run, logits.shape[1]) if own.trained else run.classes
    _with_outputs(logits, len(classes))
    return Trained(run, classes, device, forward, retrains=not own.trained)


def _training_data(run: Run, x: Tensor) -> Any:
    y, masks = torch.full_like(run.graph.y, -1), {}
    for part in ("train", "val"):
        nodes = getattr(run.split, part)
        y[nodes] = run.outputs(nodes)
        masks[f"{part}_mask"] = torch.zeros_like(y, dtype=torch.bool).index_fill_(0, nodes, True)
    masks["val_mask"] &= y >= 0
    return _data(x=x.clone(), edge_index=run.seen(run.graph).edge_index.clone(), y=y, **masks).to(
        x.device
    )


def _labels_of_outputs(run: Run, outputs: int) -> Tensor:
    """A trained model's outputs are the graph's classes in order, or are numbered like them."""
    present = run.graph.y[run.graph.y >= 0].unique()
    return torch.arange(outputs) if outputs > int(present[-1]) else present


def _explain_ignored_edges(original: nn.Module, forward: _Forward, logits: Tensor) -> None:
    """Tell a model that needs no edges from one that has kept the graph that it first saw."""
    unused = _Caller(original.to(forward.device))
    unused.stop_caching()
    unused.load_state_dict(forward.caller.state_dict(), strict=False)
    none = torch.empty(2, 0, dtype=torch.long, device=forward.device)
    with seeded(forward.run.seed, forward.device):
        if not torch.allclose(unused.eval().whole(forward.x, none), logits, atol=1e-5):
            raise InputError(
                "The victim keeps the first graph that it sees and ignores later ones, so no "
                "change could be scored. Have its forward use the edge_index that it is given."
            )
    log.warning("The victim's output does not depend on the edges that it is given.")
