"""A sweep's folder: the runs that it holds, and which of its files are the sweep's own."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from nbformat import NotebookNode

from advgraph.core.errors import InputError
from advgraph.core.exact_json import decode, encode
from advgraph.core.files import write_json
from advgraph.core.record import read_records
from advgraph.runs.kernels.notebook import write_notebook
from advgraph.runs.sweeps.inputs import Inputs
from advgraph.runs.sweeps.pages import write_page

FORMAT = 2
MANIFEST = ".advgraph-sweep.json"
_KEY = "advgraph_run"  # in an executed notebook's metadata


@dataclass(frozen=True)
class Run:
    """One execution of the notebook.

    Attributes:
        values: Every parameter's value as it ran, defaults included.
        inputs: The files behind it.
        records: The name and table of each `advgraph.record`.
        error: What stopped it, or nothing.
    """

    values: dict[str, Any]
    inputs: Inputs
    records: list[tuple[str, pd.DataFrame]]
    error: str = ""


def run_path(key: str, failed: bool) -> str:
    """Where a run's notebook lies in the folder. Its page lies beside it."""
    return f"{'failed' if failed else 'runs'}/{key}.ipynb"


def store_run(out: Path, key: str, run: Run, notebook: NotebookNode) -> None:
    """Write a run's page, and then the notebook whose presence says that the run has ended."""
    stored = {"version": FORMAT, "values": encode(run.values), "inputs": asdict(run.inputs)}
    notebook.metadata[_KEY] = nbformat.from_dict(stored)
    path = out / run_path(key, bool(run.error))
    write_page(notebook, run.values, run.error, path.with_suffix(".html"))
    write_notebook(notebook, path)
    if not run.error:
        for suffix in (".ipynb", ".html"):
            (out / run_path(key, failed=True)).with_suffix(suffix).unlink(missing_ok=True)


def load_run(out: Path, key: str) -> Run | None:
    """A finished run; None if it is absent or damaged."""
    path = out / run_path(key, failed=False)
    try:
        notebook = json.loads(path.read_bytes())
        stored = notebook["metadata"][_KEY]
        run = Run(decode(stored["values"]), Inputs(**stored["inputs"]), read_records(notebook))
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return None
    if not path.with_suffix(".html").exists():
        write_page(nbformat.read(path, 4), run.values, "", path.with_suffix(".html"))
    return run


def clear_summaries(out: Path, force: bool) -> None:
    """Remove an earlier sweep's tables and report, so that a killed sweep leaves no stale ones."""
    ours = _listed(out)
    for path in out.iterdir():
        is_main = path.name in ("results.csv", "runs.csv", "report.html")
        is_extra = re.fullmatch(r"results-.*\.csv", path.name) and not (out / MANIFEST).exists()
        if (is_main or is_extra) and path.name not in ours and not force:
            raise InputError(
                f"{path} was not written by a sweep. Move it, or replace it with --force."
            )
    for path in out.iterdir():
        if path.name in ours:
            path.unlink()
    list_summaries(out, [])


def list_summaries(out: Path, names: Iterable[str]) -> None:
    """Note the files that the next sweep may replace."""
    write_json({"version": FORMAT, "files": list(names)}, out / MANIFEST)


def table_files(out: Path, tables: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """The file for each table. Those after the first take names that no other file has."""
    files = {next(iter(tables)): "results.csv"}
    for name in list(tables)[1:]:
        stem = "results-" + re.sub(r"\W+", "_", name).lower()[:100]
        while f"{stem}.csv" in files.values() or (out / f"{stem}.csv").exists():
            stem += "_"
        files[name] = f"{stem}.csv"
    return files


def _listed(out: Path) -> list[str]:
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
        version, files = int(manifest["version"]), list(manifest["files"])
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return []
    if version > FORMAT:
        raise InputError(f"{out} was written by a newer advgraph.")
    return files
