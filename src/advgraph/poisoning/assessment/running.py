"""Running every model against the ensemble, over budgets and seeds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from advgraph.core.device import Device, resolve_device
from advgraph.core.errors import InputError, at_least
from advgraph.core.progress import progress
from advgraph.poisoning.assessment.ensemble import Ensemble
from advgraph.poisoning.assessment.findings import REFERENCE, Assessment, share
from advgraph.poisoning.assessment.ledger import Ledger
from advgraph.poisoning.assessment.models import Model
from advgraph.poisoning.attacks.dispatch import flip_budget
from advgraph.poisoning.defences.dispatch import DEFENCES, Defence, check_defence
from advgraph.poisoning.evaluation import checked_runs, scored_nodes
from advgraph.poisoning.graphs.canonical import Graph, as_graph
from advgraph.poisoning.graphs.splits import Split, choose_split
from advgraph.poisoning.metrics import require_learning
from advgraph.poisoning.victims.interface import FailedVictim
from advgraph.poisoning.victims.trained import VICTIMS, Victim
from advgraph.poisoning.victims.training import Run

BUDGETS = (0.01, 0.02, 0.05, 0.1)
Nodes = Tensor | Sequence[int] | None


def assess(
    graph: Graph,
    split: Split | str = "per-class",
    victims: Victim | Sequence[Victim] | Mapping[str, Victim] = "gcn",
    defences: Defence | Sequence[Defence] = (),
    budgets: Sequence[float] = BUDGETS,
    seeds: Sequence[int] = (0, 1, 2),
    device: Device = None,
    *,
    targets: Nodes = None,
    controlled: Nodes = None,
    inject: int = 0,
    features: float = 0.0,
    report: Callable[[str], object] | None = None,
) -> Assessment:
    """Find each model's worst error under poisoning and evasion, over an ensemble of attacks.

    Finished work is kept in the cache, so a repeated call resumes. A model given as an object
    is always assessed afresh; one given as `module:function` is when its code has changed.

    Args:
        graph: The clean graph; any PyG `Data`.
        split: A `Split`, or anything that `--split` takes. A drawn split differs for each seed.
        victims: One or more of what `evaluate` takes. A mapping gives them names.
        defences: Each victim is assessed alone, and behind each of these.
        budgets: The most flips, as shares of the edges.
        seeds: Each fixes the split, the attacks and the training.
        device: By default CUDA when present.
        targets: Row numbers of the nodes to attack and to score, in place of the test nodes.
        controlled: Every change touches one of these nodes.
        inject: How many nodes the attacker adds.
        features: The share of the feature values that may change, at every budget.
        report: Called with a line of text after each model, seed and budget.

    Raises:
        FailedVictim: A clean model does no better than guessing, or an output is NaN.
    """
    graph, on = as_graph(graph), resolve_device(device)
    entries, budgets = _entries(victims, defences), _budgets(graph, budgets, features)
    targets, controlled = _rows(targets), _rows(controlled)
    threat: dict[str, Any] = {
        "targets": targets,
        "controlled": controlled,
        "inject": inject,
        "features": features,
    }
    runs = _runs(graph, split, seeds, targets, [victim for victim, _ in entries.values()])
    everyone = entries | {REFERENCE: (REFERENCE, None)}
    models = {
        name: [Model(name, victim, defence, run, on) for run in runs]
        for name, (victim, defence) in everyone.items()
    }
    ledger = Ledger(targets, "balanced_error" if runs[0].balanced else "mcr")
    for name, each_seed in progress(models.items(), "Training on the clean graph"):
        with _naming(name):
            for model in each_seed:
                ledger.open(model)
            if name in entries:
                _check(each_seed, _drawn(split))

    attacked = everyone if features else entries
    gcns = models.get("gcn") or [Model("gcn", "gcn", None, run, on) for run in runs]
    ensembles = {(at, b): Ensemble(gcn, b, threat) for at, gcn in enumerate(gcns) for b in budgets}
    steps = list(product(range(len(runs)), budgets, attacked))
    for done, (at, budget, name) in enumerate(progress(steps, "Assessing"), 1):
        with _naming(name):
            highest = ledger.enter(models[name][at], ensembles[at, budget])
        if report:
            place = f"{name}, seed {runs[at].seed}, budget {share(budget)}"
            report(f"[{done}/{len(steps)}] {place}: up to {highest:.1f}%")
    return ledger.close(graph, list(entries), list(everyone), _in_words(**threat))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Say which of the models failed."""
    try:
        yield
    except FailedVictim as failure:
        raise FailedVictim(f"{name}: {failure}") from failure


def _rows(nodes: Nodes) -> Tensor | None:
    """A mask or a list as row numbers. `attack` checks them."""
    if nodes is None:
        return None
    given = torch.as_tensor(nodes).cpu()
    return given.nonzero()[:, 0] if given.dtype == torch.bool else given.unique()


def _named(given: Any, built_in: Mapping[str, Any]) -> dict[str, Any]:
    """One thing, a list or a mapping of them, by name. Objects of one name are numbered."""
    if isinstance(given, Mapping):
        if taken := [name for name in given if name in built_in and given[name] != name]:
            raise InputError(f"The name {taken[0]} is taken. Give your own model another.")
        return dict(given)
    found: dict[str, Any] = {}
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, str):
            name = each.lower() if each.lower() in built_in else each
            found[name] = name
        else:
            name = getattr(each, "__name__", type(each).__name__)
            found[f"{name} {len(found) + 1}" if name in {*found, *built_in} else name] = each
    return found


def _entries(victims: Any, defences: Any) -> dict[str, tuple[Victim, Defence | None]]:
    """Each victim alone, and behind each defence."""
    shields = {"": None} | {f"+{name}": each for name, each in _named(defences, DEFENCES).items()}
    for defence in shields.values():
        check_defence(defence)
    named = _named(victims, VICTIMS)
    at_least(1, **{"the number of victims": len(named)})
    return {f"{a}{b}": (named[a], shields[b]) for a, b in product(named, shields)}


def _budgets(graph: Graph, budgets: Sequence[float], features: float) -> list[float]:
    """The distinct budgets above zero, in order. One too small for a flip would look safe."""
    for budget in budgets:
        if not flip_budget(graph, budget) and budget and not features:
            edges = graph.num_edges // 2
            raise InputError(
                f"A budget of {share(budget)} of {edges:,} edges is less than one flip. "
                "Give larger budgets."
            )
    if not any(budgets):
        raise InputError(
            "Give at least one budget above 0. The clean graph is always scored."
            + " To change features alone, use attack with a budget of 0." * bool(features)
        )
    return sorted({float(budget) for budget in budgets if budget})


def _runs(
    graph: Graph,
    split: Split | str,
    seeds: Sequence[int],
    targets: Tensor | None,
    victims: Sequence[Victim],
) -> list[Run]:
    at_least(1, **{"the number of seeds": len(seeds)})
    runs = []
    for seed in dict.fromkeys(seeds):
        parts = split if isinstance(split, Split) else choose_split(graph, str(split), seed)
        if targets is not None and _drawn(split):  # a model must not learn its targets' labels
            train, val = (part[~torch.isin(part, targets)] for part in (parts.train, parts.val))
            parts = Split(train, val, parts.test)
        scored_nodes(graph, parts, targets)
        for victim in victims:
            (run,) = checked_runs(graph, parts, [seed], victim)
        runs.append(run)
    return runs


def _drawn(split: Split | str) -> bool:
    return not isinstance(split, Split) and split != "given" and not Path(split).exists()


def _check(each_seed: Sequence[Model], drawn: bool) -> None:
    """Refuse a model whose figures would pass for robustness without being any."""
    for model in each_seed:
        require_learning([model.clean["labels"]], model.run.graph, model.run.split)
        same = not drawn and model.run.split.test.equal(each_seed[0].run.split.test)
        if "poisoning" not in model.settings and not same:
            raise InputError(
                f"{model.name} is trained already, so give the split that it was trained on. "
                "Test nodes drawn anew would include some that it has learnt."
            )


def _in_words(
    targets: Tensor | None, controlled: Tensor | None, inject: int, features: float
) -> str:
    parts = ["The attacker knows the graph, the features and the training labels."]
    if targets is not None:
        parts.append(f"It aims at {len(targets):,} target nodes, and errors are over those.")
    if controlled is not None:
        parts.append(f"Every change touches one of the {len(controlled):,} nodes that it controls.")
    if inject:
        parts.append(f"It adds {inject:,} nodes, whose edges count against its budget.")
    if features:
        parts.append(f"At every budget it also changes {share(features)} of the feature values.")
    return " ".join(parts)
