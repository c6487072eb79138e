"""One entry point for every defence."""

from collections.abc import Callable
from dataclasses import replace

from advgraph.core.device import Device
from advgraph.core.functions import find_function
from advgraph.poisoning.defences.adversarial import adversarial_training
from advgraph.poisoning.defences.cleaning import jaccard_judge, low_rank_judge
from advgraph.poisoning.defences.edge_filter import default_filter
from advgraph.poisoning.victims.training import Run


def _jaccard(run: Run, device: Device) -> Run:
    return replace(run, screen=lambda graph, _: jaccard_judge(graph))


def _low_rank(run: Run, device: Device) -> Run:
    return replace(run, screen=lambda graph, _: low_rank_judge(graph))


def _filter(run: Run, device: Device) -> Run:
    return replace(run, screen=default_filter().judge)


def _adversarial(run: Run, device: Device) -> Run:
    return adversarial_training(run, device=device)


DEFENCES: dict[str, Callable[[Run, Device], Run]] = {
    "jaccard": _jaccard,
    "lowrank": _low_rank,
    "filter": _filter,
    "adversarial": _adversarial,
}

#: One of `DEFENCES`; or a function `(run, device) -> run`, as an object or named by its module.
Defence = str | Callable[[Run, Device], Run]


def check_defence(defence: Defence | None) -> None:
    """Refuse a defence that cannot be found."""
    if defence is not None:
        find_function("defence", defence, DEFENCES)


def defend(run: Run, defence: Defence | None, device: Device = None) -> Run:
    """The run that trains a model behind `defence`. The defender sees only `run.graph`."""
    return run if defence is None else find_function("defence", defence, DEFENCES)(run, device)
