"""Grids of attacks and victims, cached on disk so that chapters share their work."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from advgraph.core.cache import cached, cached_many
from advgraph.core.device import Device, resolve_device
from advgraph.core.digests import digest, source_digest
from advgraph.poisoning.attacks.adaptive import AdaptiveSettings, adaptive
from advgraph.poisoning.attacks.dispatch import (
    METHODS,
    PAPER,
    SETTINGS,
    Attack,
    attack,
    flip_budget,
)
from advgraph.poisoning.attacks.threat import Threat
from advgraph.poisoning.engine.prepared import Prepared
from advgraph.poisoning.evaluation import checkpoints, gather_answers
from advgraph.poisoning.graphs.canonical import Graph
from advgraph.poisoning.graphs.changes import Changes, apply_changes
from advgraph.poisoning.graphs.datasets import load_graph
from advgraph.poisoning.graphs.flips import Flips, apply_flips
from advgraph.poisoning.graphs.splits import Split, split_nodes
from advgraph.poisoning.metrics import error
from advgraph.poisoning.victims.own import OwnModel, build, train_own
from advgraph.poisoning.victims.selftrain import SelfTraining
from advgraph.poisoning.victims.trained import VICTIMS, Job, Victim, predictions
from advgraph.poisoning.victims.training import Run

#: Turns the run that a victim would have been trained on into a safer one.
Defence = Callable[[Run], Run]


def _attack_code(method: str) -> str:
    """Changes with this method's code or torch, and not with any other method's."""
    others = [each for name, each in METHODS.items() if name != method]
    unused = {SETTINGS[each] for each in others} - {SETTINGS[METHODS[method]]}
    return digest(source_digest(attack, without=(*others, *unused)), torch.__version__)


def _victim_code(victim: str) -> str:
    """Changes with this victim's code or torch, and not with any other victim's."""
    kinds = {name: kind if isinstance(kind, type) else type(kind) for name, kind in VICTIMS.items()}
    others = [kind for kind in kinds.values() if kind not in kinds[victim].__mro__]
    code = source_digest(predictions, without=(*others, train_own, build, OwnModel))
    return digest(code, torch.__version__)


def _content(graph: Graph) -> str:
    return digest(graph.x, graph.edge_index, graph.y)


@dataclass(frozen=True, eq=False)
class Trial:
    """One attack on one graph. The seed fixes the split, the attack and the victim."""

    dataset: str
    label: str
    seed: int
    graph: Graph = field(repr=False)
    split: Split = field(repr=False)
    options: Mapping[str, Any]  #: what `attack` is called with
    device: Device = None

    @cached_property
    def attack(self) -> Attack:
        """The attack's result; from the cache, unless the method is the user's own."""
        device = resolve_device(self.device)
        run = partial(attack, self.graph, self.split, seed=self.seed, device=device, **self.options)
        if self.options["method"] not in METHODS:
            return run()
        code = _attack_code(self.options["method"])
        options = asdict(SETTINGS[METHODS[self.options["method"]]]()) | dict(self.options)
        key = code, _content(self.graph), self.split.train, self.seed, options, device.type
        return _unpack(cached("attacks", key, lambda: _pack(run())))

    def run(self, until: int | None = None) -> Run:
        """The victim's run on the graph as it stood after query `until`; 0 gives the clean one."""
        graph = self.graph if until == 0 else self._attacked(until)
        return Run(graph, self.split, self.seed)

    def _attacked(self, until: int | None) -> Graph:
        changes = self.attack.changes
        return apply_changes(self.graph, replace(changes, flips=changes.flips.net(until)))

    def run_with(self, count: int) -> Run:
        """The victim's run on the graph after the attack's first `count` flips."""
        flips = Flips.at_once(self.attack.flips.pairs[:, :count])
        return Run(apply_flips(self.graph, flips), self.split, self.seed)

    @property
    def key(self) -> dict[str, Any]:
        """The columns that name this trial in a table."""
        return {"dataset": self.dataset, "method": self.label, "seed": self.seed}


def _pack(result: Attack) -> dict[str, Tensor]:
    facts = result.settings, result.seconds, result.budget_flips, result.shortfall
    rest = json.dumps([result.trace.to_dict("list"), *facts])
    return {
        **result.changes.tensors(),
        "rest": torch.tensor(list(rest.encode()), dtype=torch.uint8),
    }


def _unpack(stored: Mapping[str, Tensor]) -> Attack:
    columns, *facts = json.loads(stored["rest"].numpy().tobytes())
    trace = pd.DataFrame(columns).rename(index=lambda row: row + 1).rename_axis("query")
    return Attack(Changes.from_tensors(stored), trace, *facts)


def trials(
    datasets: Iterable[str],
    methods: Mapping[str, Mapping[str, Any]],
    seeds: Sequence[int],
    split: str = "per-class",
    largest_component: bool = False,
    device: Device = None,
    **common: Any,
) -> list[Trial]:
    """Every method on every data set with every seed. Nothing is attacked until it is needed.

    Args:
        datasets: What `load_graph` takes.
        methods: Labelled sets of arguments to `attack`, such as `{"SAM": {"method": "sam"}}`.
        seeds: One trial for each.
        split: The kind of split.
        largest_component: Keep only each graph's largest component.
        device: By default CUDA when present.
        **common: Arguments to `attack` for all methods.
    """
    grid = []
    for name in datasets:
        graph = load_graph(name, largest_component)
        splits = {seed: split_nodes(graph, split, seed) for seed in seeds}
        for label, options in methods.items():
            given = {"method": "sam", "budget": 0.1, "queries": 100, **common, **options}
            given = PAPER.get(given["method"], {}) | given
            grid += [Trial(name, label, s, graph, splits[s], given, device) for s in seeds]
    return grid


def _predictions(victim: Victim, jobs: Sequence[Job], device: Device) -> list[list[Tensor]]:
    """`predictions`, training each distinct run once and only if the cache lacks its answers."""
    if not isinstance(victim, str) or victim not in VICTIMS:
        return predictions(victim, jobs, device)
    setting = _victim_code(victim), victim, resolve_device(device).type
    keys, wanted = [], []
    for screened, graphs in jobs:
        seen = screened.seen
        first, *variants = map(seen, (screened.graph, *screened.variants))
        run = Run(first, screened.split, screened.seed, tuple(variants))
        learned = [*map(_content, (first, *variants))], run.split.train, run.split.val
        for graph in (first if each is screened.graph else seen(each) for each in graphs):
            keys.append((digest(setting, learned, run.seed), _content(graph)))
            wanted.append((run, graph))

    def compute(missing: Sequence[int]) -> list[dict[str, Tensor]]:
        by_run = defaultdict(list)
        for at in missing:
            by_run[keys[at][0]].append(at)
        merged = [(wanted[ats[0]][0], [wanted[at][1] for at in ats]) for ats in by_run.values()]
        found: dict[int, Tensor] = {}
        for ats, labels in zip(by_run.values(), predictions(victim, merged, device), strict=True):
            found.update(zip(ats, labels, strict=True))
        return [{"labels": found[at]} for at in missing]

    answers = iter(cached_many("predictions", keys, compute))
    return [[next(answers)["labels"] for _ in graphs] for _, graphs in jobs]


def errors(runs: Sequence[Run], victim: Victim = "gcn", device: Device = None) -> list[float]:
    """The test MCR of a victim trained on each run's graph."""
    labels = _predictions(victim, [(run, [run.graph]) for run in runs], device)
    return [error(p[0], r.graph.y, r.split.test) for p, r in zip(labels, runs, strict=True)]


def scores(grid: Sequence[Trial], victim: Victim = "gcn") -> pd.DataFrame:
    """For each trial, its net flips, its queries, and the metrics of `evaluate`."""
    cases = [(trial.run(0), trial.run().graph) for trial in grid]
    answers = gather_answers(cases, lambda jobs: _predictions(victim, jobs, grid[0].device))
    metrics = [a.metrics(run, run.split.test) for a, (run, _) in zip(answers, cases, strict=True)]
    rows = [t.key | {"flips": len(t.attack.flips.net()), "queries": t.attack.queries} for t in grid]
    return pd.DataFrame(rows).join(pd.DataFrame(metrics))


def curves(
    grid: Sequence[Trial], victim: Victim = "gcn", at: int | Sequence[int] = 10
) -> pd.DataFrame:
    """Poisoning MCR after the queries `at`, or at that many checkpoints."""
    rows, runs = [], []
    for trial in grid:
        for query in checkpoints(trial.options["queries"], at) if isinstance(at, int) else at:
            rows.append(trial.key | {"query": query, "flips": len(trial.attack.flips.net(query))})
            runs.append(trial.run(query))
    return pd.DataFrame(rows).assign(mcr=errors(runs, victim, grid[0].device))


def defended(
    grid: Sequence[Trial], defences: Mapping[str, Defence], victim: Victim = "gcn"
) -> pd.DataFrame:
    """Poisoning MCR for each trial behind each defence."""
    rows = [trial.key | {"defence": name} for name in defences for trial in grid]
    runs = [defence(trial.run()) for defence in defences.values() for trial in grid]
    return pd.DataFrame(rows).assign(mcr=errors(runs, victim, grid[0].device))


def adaptive_run(
    trial: Trial, victim: SelfTraining, informed: bool = False, **settings: Any
) -> Run:
    """The run on the trial's graph once `adaptive` has spent the trial's budget on `victim`.

    Args:
        trial: Gives the graph, the split, the seed and the budget. Its own attack is not run.
        victim: The model that is attacked through its training.
        informed: Give the attacker every node's true label.
        **settings: Fields of `AdaptiveSettings`.
    """
    run, device, chosen = trial.run(0), resolve_device(trial.device), AdaptiveSettings(**settings)
    graph, split, count = run.graph, run.split, flip_budget(run.graph, trial.options["budget"])

    def compute() -> dict[str, Tensor]:
        threat = Threat(Prepared.of(graph, split.train, device), count, seed=run.seed)
        found = adaptive(threat, victim.train(run, device), chosen, graph.y if informed else None)
        return {"pairs": found.flips.pairs}

    code = source_digest(adaptive, SelfTraining), torch.__version__, device.type
    key = code, _content(graph), split.train, split.val, run.seed, count, victim, chosen, informed
    return replace(run, graph=apply_flips(graph, cached("attacks", key, compute)["pairs"]))


def cleaning(clean: Callable[[Graph, Split], Graph]) -> Defence:
    """The defence that trains and predicts on `clean(graph, split)`."""
    return lambda run: replace(run, graph=clean(run.graph, run.split))


def spread(
    table: pd.DataFrame, value: str, rows: str | list[str] = "method", columns: str = "dataset"
) -> pd.DataFrame:
    """Mean ± standard deviation over seeds, as text, in the table's own order."""

    def summary(values: pd.Series) -> str:
        return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if len(values) > 1 else "")

    wide = table.pivot_table(value, rows, columns, aggfunc=summary, sort=False, fill_value="–")
    return wide.rename_axis(columns=None)
