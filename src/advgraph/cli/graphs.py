"""The `attack`, `evaluate` and `example` commands."""

import ast
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from advgraph.cli import reading
from advgraph.core.errors import InputError

Victim = Annotated[
    str, Option(help="gcn, gat, sage, mlp, gnnguard, median, rgcn, selftrain, or module:function.")
]
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def attack(
    graph: reading.Source,
    out: Annotated[Path, Option(help="The folder for flips, split, summary and report.")],
    method: Annotated[
        str | None,
        Option(
            help="sam, ridge, metattack, pgd, prbcd, dice, random, or module:function. By default "
            "sam, or ridge with --inject or --features."
        ),
    ] = None,
    budget: Annotated[float, Option(help="Flips, as a share of the edges.")] = 0.1,
    max_flips: Annotated[
        int | None, Option(metavar="N", help="Flips as a number, in place of --budget.")
    ] = None,
    queries: Annotated[int, Option(help="The most gradients to take.")] = 100,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting of the method. May be repeated."),
    ] = None,
    targets: reading.Targets = None,
    controlled: reading.Controlled = None,
    inject: reading.Inject = 0,
    features: reading.Features = 0.0,
    victim: Victim = "gcn",
    evaluate: Annotated[bool, Option(help="Score the attack on an independent victim.")] = True,
    split: reading.SplitName = "per-class",
    edges: reading.Edges = None,
    id: reading.Id = None,
    label: reading.Label = None,
    ignore: reading.Ignore = None,
    unlabelled: reading.Unlabelled = None,
    largest_component: reading.Component = False,
    seed: reading.Seed = 0,
    device: reading.Device = "auto",
    force: reading.Force = False,
) -> None:
    """Choose changes to a graph, and measure what they do to a victim."""
    from advgraph.cli.scores import changes_in_words, print_scores
    from advgraph.poisoning.graphs.nodes import read_nodes
    from advgraph.poisoning.graphs.splits import choose_split
    from advgraph.runs.results.attack import AttackFolder, claim

    method = method or ("ridge" if inject or features else "sam")
    options: dict[str, Any] = {"method": method, "budget": budget, "max_flips": max_flips}
    options |= {"queries": queries, "seed": seed, "inject": inject, "features": features}
    files = {"targets": targets, "controlled": controlled}
    own = _settings(settings or [], taken=[*options, *files, "graph", "split", "device"])
    described = {"graph": graph, "split": split, "largest_component": largest_component, **options}
    described |= {"id": id, "label": label, "ignore": ignore, "unlabelled": unlabelled}
    described |= {name: path and str(path) for name, path in (files | {"edges": edges}).items()}
    with claim(out, reading.inputs(graph, edges, *files.values()), force, features > 0, inject > 0):
        data = reading.read(graph, edges, id, label, ignore, unlabelled, largest_component)
        parts = choose_split(data, split, seed)
        echo(reading.split_line(parts))
        options |= {name: path and read_nodes(path, data) for name, path in files.items()}
        options |= own | {"device": device}
        folder = AttackFolder(out, data, parts, victim if evaluate else None, options, described)
        result = folder.attack()
        unit = "query" if result.queries == 1 else "queries"
        echo(
            f"Attack    {changes_in_words(data, result.changes, result.budget_flips)}, in "
            f"{result.queries:,} {unit} and {result.seconds:.1f} s. Wrote {out}."
        )
        if result.shortfall:
            echo(result.shortfall)
        if scores := folder.score(result):
            print_scores(data, scores, victim, targets is not None)


def evaluate(
    graph: reading.Source,
    split: reading.SplitName,
    flips: Annotated[
        Path | None, Option(metavar="FILE", help="A source,target file, or an attack's folder.")
    ] = None,
    attacked: Annotated[
        str | None, Option(metavar="GRAPH", help="The whole attacked graph, or just its edges.")
    ] = None,
    victim: Victim = "gcn",
    defence: Annotated[str | None, Option(help="jaccard, lowrank, filter or adversarial.")] = None,
    targets: reading.Targets = None,
    as_json: Annotated[bool, Option("--json", help="Print only the metrics, as JSON.")] = False,
    edges: reading.Edges = None,
    id: reading.Id = None,
    label: reading.Label = None,
    ignore: reading.Ignore = None,
    unlabelled: reading.Unlabelled = None,
    largest_component: reading.Component = False,
    seed: reading.Seed = 0,
    device: reading.Device = "auto",
) -> None:
    """Score any changes to a graph on a victim trained from scratch."""
    if (flips is None) == (attacked is None):
        raise InputError("Give either --flips or --attacked.")
    from advgraph.cli.scores import changes_in_words, print_scores
    from advgraph.poisoning import changes_between, score
    from advgraph.poisoning.graphs.datasets import read_version
    from advgraph.poisoning.graphs.nodes import read_nodes
    from advgraph.poisoning.graphs.splits import choose_split
    from advgraph.runs.results.attack import plain_metrics, stored_changes

    data = reading.read(graph, edges, id, label, ignore, unlabelled, largest_component, err=as_json)
    parts = choose_split(data, split, seed)
    echo(reading.split_line(parts), err=as_json)
    if flips:
        changes = stored_changes(flips, data)
    else:
        options = {"id": id, "label": label, "ignore": ignore, "unlabelled": unlabelled}
        changes = changes_between(
            data, read_version(str(attacked), data, largest_component, **options)
        )
    echo(f"Attack    {changes_in_words(data, changes)}", err=as_json)
    nodes = read_nodes(targets, data) if targets else None
    scores = score(data, parts, changes, victim, [seed], device, defence=defence, targets=nodes)
    if as_json:
        echo(json.dumps(plain_metrics(scores), indent=2))
    else:
        print_scores(data, scores, f"{victim} with {defence}" if defence else victim, bool(targets))


def example(
    folder: Annotated[Path, Argument(help="Where to write nodes.csv and edges.csv.")],
    force: reading.Force = False,
) -> None:
    """Write a small generated payment network with a few frauds, to try the commands on."""
    from advgraph.core.outputs import exclusive, protect
    from advgraph.core.tables import write_table
    from advgraph.poisoning.graphs.fraud import fraud_tables

    tables = dict(zip((folder / "nodes.csv", folder / "edges.csv"), fraud_tables(), strict=True))

    def unchanged(path: Path) -> bool:
        return path.read_bytes() == tables[path].to_csv(index=False, lineterminator="\n").encode()

    protect(tables, unchanged, force)
    with exclusive(folder, folder=True):
        for path, table in tables.items():
            write_table(table, path)
            echo(f"Wrote {len(table):,} rows to {path}.")


def _settings(items: list[str], taken: list[str]) -> dict[str, Any]:
    """`NAME=VALUE` items. A value is a Python literal, a word, or several joined by commas."""
    settings = {}
    for item in items:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not (name and equals):
            raise InputError(f"--set takes NAME=VALUE, such as k=60, not {item!r}.")
        if (name := name.replace("-", "_")) in taken:
            raise InputError(f"{name} is not a setting of the method: it has an option of its own.")
        try:
            settings[name] = (
                _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
            )
        except ValueError, SyntaxError:
            words = tuple(filter(None, map(str.strip, text.strip("[]()").split(","))))
            settings[name] = text if words == (text,) else words
    return settings
