"""What a sweep will run: its file, checked and expanded into runs."""

import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from nbformat import NotebookNode

from advgraph.core.digests import digest, file_digest
from advgraph.core.errors import InputError, choose
from advgraph.runs.book import sources
from advgraph.runs.kernels.notebook import code_cells, parameters_of, read_notebook
from advgraph.runs.kernels.parameters import Parameter, check, literal
from advgraph.runs.kernels.yaml12 import load_yaml

MAX_RUNS = 100_000
"""A larger grid is refused."""
_MAX_BYTES = 1 << 20

Specification = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    """A checked sweep.

    Attributes:
        path: The notebook's file.
        notebook: Its content, without outputs.
        fixed: The values that all runs share.
        grid: The values that vary, by name.
        runs: Each run's values, in the grid's order, under a key that changes whenever the values,
            the notebook's code or this package do.
        package: The `package_digest` that the keys were made with.
        parameters: What the notebook declares.
        files: The notebook's file, and the sweep's if it has one.
    """

    path: Path
    notebook: NotebookNode
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    runs: dict[str, dict[str, Any]]
    package: str
    parameters: dict[str, Parameter]
    files: tuple[Path, ...]


def make_plan(specification: Specification) -> Plan:
    """Check a sweep, given as a file, the name of a shipped sweep, or a file's content.

    Raises:
        InputError: If any name or type is wrong. Nothing has run by then.
    """
    content, file = _load(specification)
    for key in content:
        choose("key in the sweep:", key, ("notebook", "parameters", "grid"))
    path = _find_notebook(content.get("notebook"), file.parent if file else Path.cwd())
    notebook = read_notebook(path)
    parameters = parameters_of(notebook)
    fixed, axes = content.get("parameters") or {}, content.get("grid") or {}
    if not isinstance(fixed, Mapping) or not isinstance(axes, Mapping):
        raise InputError("'parameters' and 'grid' must each map names to values.")
    if (fixed or axes) and not parameters:
        raise InputError(f"{path} sets no variable in a cell tagged 'parameters'.")
    fixed, grid = check(fixed, parameters), {}
    for name, values in axes.items():
        if name in fixed:
            raise InputError(f"{name!r} is under both 'parameters' and 'grid'. Keep one.")
        is_array = isinstance(values, np.ndarray) and values.ndim
        if not (is_array or isinstance(values, list | tuple | range)) or not len(values):
            raise InputError(f"The grid needs a list of values for {name!r}, not {values!r}.")
        grid[name] = [check({name: value}, parameters)[name] for value in values]
        if len(set(map(literal, grid[name]))) < len(values):
            raise InputError(f"The grid repeats a value of {name!r}.")
    if (count := math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise InputError(f"The grid has {count:,} runs, and the limit is {MAX_RUNS:,}.")
    package = package_digest()
    code = digest(package, [cell.source for cell in code_cells(notebook)])
    points = itertools.product(*grid.values())
    runs = ({**fixed, **dict(zip(grid, point, strict=True))} for point in points)
    keyed = {digest(code, literal(sorted(run.items())))[:16]: run for run in runs}
    files = (path, file) if file else (path,)
    return Plan(path, notebook, fixed, grid, keyed, package, parameters, files)


def package_digest() -> str:
    """Digest the installed package's code and data, equally from a wheel and from a checkout."""
    files = {path.relative_to(sources.PACKAGE): path for path in sources.PACKAGE.rglob("*")}
    return digest(
        {
            name.as_posix(): file_digest(path)
            for name, path in files.items()
            if path.is_file()
            and not any(part.startswith((".", "__pycache__", "_book")) for part in name.parts)
        }
    )


def _load(specification: Specification) -> tuple[Mapping[str, Any], Path | None]:
    if isinstance(specification, Mapping):
        return specification, None
    shipped = {path.stem: path for path in sorted(sources.ROOT.glob("notebooks/sweeps/*.yml"))}
    path = Path(specification)
    if not path.is_file():
        if str(path) not in shipped:
            raise InputError(f"{path} is not a file, nor a shipped sweep ({', '.join(shipped)}).")
        path = shipped[str(path)]
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over the 1 MiB limit for a sweep file.")
    try:
        content = load_yaml(path.read_text(encoding="utf-8-sig"))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must have the keys notebook, parameters and grid.")
    return content, path.resolve()


def _find_notebook(name: object, folder: Path) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError("The sweep needs 'notebook': a chapter's name or a notebook's path.")
    path = Path(name).expanduser()
    for candidate in (folder / path, path):
        if candidate.is_file():
            return candidate.resolve()
    known = {path.stem: path for path in sorted(sources.ROOT.glob("notebooks/*/*.ipynb"))}
    if str(name) not in known:
        raise InputError(f"{folder / path} is not a file, nor a chapter ({', '.join(known)}).")
    return known[str(name)]
