"""One attack's folder of results: writing it, and reading it back."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from advgraph import __version__
from advgraph.core.device import resolve_device
from advgraph.core.digests import file_digest
from advgraph.core.errors import InputError
from advgraph.core.files import atomic_path, write_json
from advgraph.core.outputs import exclusive, protect
from advgraph.core.tables import write_table
from advgraph.poisoning import Attack, Changes, Split, attack, error_curve, score
from advgraph.poisoning.evaluation import Scores, scored_nodes
from advgraph.poisoning.graphs.canonical import Graph
from advgraph.poisoning.graphs.change_files import change_tables, read_changes
from advgraph.poisoning.graphs.splits import PARTS, write_split
from advgraph.poisoning.graphs.summary import graph_facts
from advgraph.poisoning.victims.trained import check_victim

SUMMARY_VERSION = 2
_ALWAYS = ("flips.csv", "split.csv", "report.png", "summary.json")
_SOMETIMES = ("features.csv", "injected.csv")


def read_summary(folder: Path) -> dict[str, Any] | None:
    """The summary of the attack that wrote `folder`, in either format, or `None` if none did."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        ours = "advgraph" in summary["versions"] and "attack_seconds" in summary
        newer = ours and summary["format_version"] > SUMMARY_VERSION
    except OSError, ValueError, KeyError, TypeError:
        return None
    if newer:
        raise InputError(f"{folder} was written by a later version of advgraph.")
    return summary if ours else None


def stored_changes(path: Path, graph: Graph) -> Changes:
    """The flips in a file; for an attack's folder or its `flips.csv`, all that it changed."""
    flips = path / "flips.csv" if (path / "flips.csv").is_file() else path
    summary = read_summary(flips.parent) if flips.name == "flips.csv" else None
    written = (summary or {}).get("files", ())
    return read_changes(
        graph, flips, *(flips.with_name(n) if n in written else None for n in _SOMETIMES)
    )


def plain_metrics(scores: Scores) -> dict[str, float | None]:
    """The `metrics` of a summary. A figure that does not apply is `None`."""
    return {name: None if math.isnan(v) else v for name, v in scores.metrics.mean().items()}


@dataclass(frozen=True, eq=False)
class AttackFolder:
    """An output folder that has been claimed.

    Attributes:
        out: The folder.
        graph: The clean graph.
        split: Its split.
        victim: The model that scores the attack, or `None` to leave it unscored.
        options: What `attack` takes after the split.
        described: The settings as the user gave them, for the summary.
    """

    out: Path
    graph: Graph
    split: Split
    victim: str | None
    options: Mapping[str, Any]
    described: Mapping[str, Any]

    def attack(self) -> Attack:
        """Attack and save the changes, before any scoring can fail. Old results stay until then."""
        if self.victim:
            self.split.check(self.graph, PARTS)
            scored_nodes(self.graph, self.split, self.options["targets"])
            check_victim(self.victim, self.graph, self.split)
        result = attack(self.graph, self.split, **self.options)
        tables = change_tables(self.graph, result.changes)
        for path in [self.out / name for name in (*_ALWAYS[:3], *_SOMETIMES)]:
            if path.name == "report.png" or _is_earlier_result(path):
                path.unlink(missing_ok=True)
        for name, table in tables.items():
            write_table(table, self.out / f"{name}.csv")
        write_split(self.split, self.graph, self.out / "split.csv")
        self._summarise(result, None)
        return result

    def score(self, result: Attack) -> Scores | None:
        """Score a saved attack on the victim, and add the figures and the picture."""
        from advgraph.plots.report import attack_report

        scores = curve = None
        if self.victim:
            given = self.graph, self.split, result.changes, self.victim, [self.options["seed"]]
            where = {name: self.options[name] for name in ("device", "targets")}
            scores = score(*given, **where)
            self._summarise(result, scores)
            if scores.metrics["poisoning_mcr"].notna().all():
                curve = error_curve(*given, points=4, **where)
        figure = attack_report(
            self.graph, self.split, result.flips, curve, bool(scores and scores.balanced)
        )
        with atomic_path(self.out / "report.png") as partial:
            figure.savefig(partial)
        self._summarise(result, scores)
        return scores

    def _summarise(self, result: Attack, scores: Scores | None) -> None:
        net, changes = result.flips.net(), result.changes
        extra = zip(_SOMETIMES, (changes.values, changes.injected), strict=True)
        files = [*_ALWAYS[:3], *(name for name, listed in extra if len(listed))]
        paths = [path for name in files if (path := self.out / name).exists()]
        device = str(resolve_device(self.options["device"]))
        settings = {**self.described, "victim": self.victim, "device": device}
        summary = {
            "format_version": SUMMARY_VERSION,
            "settings": json.loads(json.dumps(result.settings | settings), parse_constant=str),
            "versions": {"advgraph": __version__}
            | {name: version(name) for name in ("torch", "torch-geometric")},
            "graph": graph_facts(self.graph),
            "attack_seconds": result.seconds,
            "queries": result.queries,
            "flips": len(net),
            "budget_flips": result.budget_flips,
            "shortfall": result.shortfall or None,
            "metrics": scores and plain_metrics(scores),
            "files": {path.name: file_digest(path) for path in paths},
        }
        write_json(summary, self.out / "summary.json")


def claim(out: Path, inputs: Iterable[Path], force: bool, features: bool, injected: bool) -> Any:
    """Refuse an output that would cost the user a file, and return the lock to hold meanwhile.

    Args:
        out: The folder to write into.
        inputs: The graph's files and folder.
        force: Replace anything.
        features: Whether `features.csv` may be written.
        injected: Whether `injected.csv` may be written.
    """
    extra = [name for name, wanted in zip(_SOMETIMES, (features, injected), strict=True) if wanted]
    paths = [out / name for name in (*_ALWAYS, *extra)]
    protect([out] * out.is_dir() + paths, _is_earlier_result, force, inputs)
    for path in filter(Path.is_dir, paths):
        raise InputError(f"{path} is a folder. Choose another output.")
    return exclusive(out, folder=True)


def _is_earlier_result(path: Path) -> bool:
    """Format 2 lists its files with their digests, so one that was edited since is the user's."""
    if not path.is_file() or (summary := read_summary(path.parent)) is None:
        return False
    if path.name == "summary.json" or "files" not in summary:
        return path.name in _ALWAYS
    return summary["files"].get(path.name) == file_digest(path)
