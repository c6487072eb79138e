"""One entry point for training any victim."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import Tensor, nn

from advgraph.core.device import Device, resolve_device, seeded
from advgraph.core.errors import InputError
from advgraph.core.functions import find_function
from advgraph.core.progress import progress
from advgraph.poisoning.graphs.canonical import Graph
from advgraph.poisoning.graphs.splits import Split
from advgraph.poisoning.victims.batches import batches, train_networks
from advgraph.poisoning.victims.interface import Trained
from advgraph.poisoning.victims.networks import GAT, GCN, MLP, GraphSAGE
from advgraph.poisoning.victims.own import OwnModel, build, train_own
from advgraph.poisoning.victims.robust import RGCN, GNNGuard, SoftMedian
from advgraph.poisoning.victims.selftrain import SelfTraining
from advgraph.poisoning.victims.training import Run

NETWORKS: dict[str, type[GCN]] = {
    "gcn": GCN,
    "gat": GAT,
    "sage": GraphSAGE,
    "mlp": MLP,
    "gnnguard": GNNGuard,
    "median": SoftMedian,
    "rgcn": RGCN,
}
VICTIMS: dict[str, Any] = {**NETWORKS, "selftrain": SelfTraining()}

#: The most classes; the most logits (nodes × classes); and the most values in the dense feature
#: matrix that a user's own model is given.
MAX_CLASSES, MAX_LOGITS, MAX_DENSE = 1_000, 2**28, 2**29

#: One of `VICTIMS`; a function `(features, classes)` that returns a module or an `OwnModel`; a
#: trained module; or `module:name` for any of these.
Victim = str | Callable[..., Any] | nn.Module | OwnModel | SelfTraining
#: A model to train, and the graphs to predict on.
Job = tuple[Run, Sequence[Graph]]


def find_victim(victim: Victim) -> Any:
    """The network class, the `SelfTraining` or the user's object that `victim` stands for."""
    if isinstance(victim, OwnModel | SelfTraining):
        return victim
    return find_function("victim", victim, VICTIMS)


def _is_network(found: object) -> bool:
    return isinstance(found, type) and issubclass(found, GCN)


def check_victim(victim: Victim, graph: Graph, split: Split) -> None:
    """Refuse at once a victim that cannot be found, or is too large for this graph."""
    found, classes = find_victim(victim), len(graph.y[split.train].unique())
    nodes, features = graph.x.shape
    if classes > MAX_CLASSES or nodes * classes > MAX_LOGITS:
        raise InputError(
            f"A victim takes at most {MAX_CLASSES:,} classes, and {MAX_LOGITS:,} nodes times "
            f"classes. This graph has {classes:,} classes and {nodes:,} nodes. Merge rare classes, "
            "or check that the label is not an id or a measurement."
        )
    if isinstance(found, SelfTraining) and graph.columns.identity:
        raise InputError("selftrain learns from node features, and this graph has none.")
    own = not (_is_network(found) or isinstance(found, SelfTraining))
    if own and nodes * features > MAX_DENSE:
        cause = ", one for each node as the graph has none" if nodes == features else ""
        raise InputError(
            f"Your own model gets dense features, and {nodes:,} nodes with {features:,} features"
            f"{cause}, would take {nodes * features * 4 / 2**30:.1f} GiB. The limit is "
            f"{MAX_DENSE * 4 // 2**30} GiB. Give it fewer features, or use a built-in victim."
        )


def arrives_trained(victim: Victim, run: Run) -> bool:
    """Whether `victim` is a user's model that cannot be trained again, nor so be poisoned."""
    found = find_victim(victim)
    if _is_network(found) or isinstance(found, SelfTraining):
        return False
    with seeded(run.seed, resolve_device("cpu")):
        return build(found, run).trained


def _train(victim: Victim, runs: Sequence[Run], device: Device) -> Iterator[tuple[int, Trained]]:
    found, on = find_victim(victim), resolve_device(device)
    for run in runs:
        check_victim(found, run.graph, run.split)
    if _is_network(found):
        for batch in progress(list(batches(runs)), "Training victims"):
            trained = train_networks(found, [runs[at] for at in batch], on)
            yield from zip(batch, trained, strict=True)
        return
    for at, run in enumerate(progress(runs, "Training victims")):
        own = not isinstance(found, SelfTraining)
        yield at, train_own(found, run, on) if own else found.train(run, on)


def train_victims(victim: Victim, runs: Sequence[Run], device: Device = None) -> list[Trained]:
    """Train a model for each run. Built-in networks train side by side, so hand over many."""
    trained = dict(_train(victim, runs, device))
    return [trained[at] for at in range(len(runs))]


def predictions(victim: Victim, jobs: Sequence[Job], device: Device = None) -> list[list[Tensor]]:
    """Train a model for each run, and predict the labels of each of the graphs listed with it."""
    models = _train(victim, [run for run, _ in jobs], device)
    found = {at: [model.predict(graph) for graph in jobs[at][1]] for at, model in models}
    return [found[at] for at in range(len(jobs))]
