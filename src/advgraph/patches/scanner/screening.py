"""Scan files and folders into a table, one row per file whatever happens to it."""

import contextlib
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from advgraph.core.device import Device
from advgraph.core.digests import digest, source_digest
from advgraph.core.errors import InputError
from advgraph.core.files import stamp
from advgraph.core.outputs import exclusive, protect
from advgraph.core.progress import progress
from advgraph.core.tables import write_table
from advgraph.patches.scanner.examining import Examination
from advgraph.patches.scanner.gathering import PICTURE_SUFFIXES, gather
from advgraph.patches.scanner.journal import Journal, journal_path
from advgraph.patches.scanner.model import Scanner, load_scanner
from advgraph.patches.scanner.pictures import (
    CLEANED,
    MARKED,
    is_saved_picture,
    picture_paths,
    require_writable,
)

_CORNERS = dict.fromkeys(("x0", "y0", "x1", "y1"), "Int64")
COLUMNS = {
    "path": "object",
    **dict.fromkeys(("probability", "low", "high"), "float64"),
    "flagged": "boolean",
    **_CORNERS,
    "error": "object",
}
BOX_COLUMNS = {"path": "object", "probability": "float64", **_CORNERS}
_SAVING_SHARE = 0.03  # of a scan's time, spent keeping its tables up to date

Location = str | os.PathLike[str]
Row = dict[str, Any]


class _Job(NamedTuple):
    file: Path
    marked: Path | None
    cleaned: Path | None


def scan(
    paths: Location | Iterable[Location],
    out: Location | None = None,
    *,
    boxes: Location | None = None,
    pictures: Location | None = None,
    cleaned: Location | None = None,
    tiles: bool = False,
    force: bool = False,
    model: Location | Scanner | None = None,
    device: Device = None,
) -> pd.DataFrame:
    """Scan photographs for adversarial patches.

    Args:
        paths: Files, or folders to search with their subfolders.
        out: A CSV file for the table. It is kept up to date during the scan, with an error in the
            rows not yet reached. If the scan is stopped, the same call does only the rest.
        boxes: A CSV file that gets a row for each flagged region.
        pictures: A folder that gets ``NAME.marked.jpg`` for each photograph.
        cleaned: A folder that gets ``NAME.cleaned.png`` for each flagged photograph: a copy at
            full size with its patches covered.
        tiles: Also scan large photographs in tiles, which finds small patches and takes longer.
        force: Replace output files that no earlier scan wrote.
        model: The folder of a retrained scanner, or a loaded one; None for the shipped one.
        device: Where to run; by default CUDA when it is present.

    Returns:
        A row per file: ``path``; ``probability`` with its 90% credible interval ``low`` to
        ``high``; ``flagged``; the most suspicious region ``x0, y0, x1, y1`` in upright pixels; and
        ``error``, which is empty unless something went wrong with that file. Its ``attrs`` count
        the ``other_files`` that are not pictures, and the rows ``resumed`` from a stopped scan.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    out, boxes, pictures, cleaned = (
        None if path is None else Path(path) for path in (out, boxes, pictures, cleaned)
    )
    tables, folders = [t for t in (out, boxes) if t], [f for f in (pictures, cleaned) if f]
    _check_tables(tables)
    files, others = _find(given, tables, folders)
    saved = picture_paths(files, pictures, MARKED), picture_paths(files, cleaned, CLEANED)
    jobs = [_Job(*paths) for paths in zip(files, *saved, strict=True)]
    protect([*tables, *(path for kind in saved for path in kind if path)], _is_ours, force)
    with contextlib.ExitStack() as held:
        for path in tables:
            held.enter_context(exclusive(path, folder=False))
        for folder in folders:
            require_writable(folder)
        scanner = model if isinstance(model, Scanner) else load_scanner(model, device)
        table = _scan_all(scanner, jobs, tiles, out, boxes)
    table.attrs["other_files"] = len(others)
    return table


def _scan_all(
    scanner: Scanner, jobs: Sequence[_Job], tiles: bool, out: Path | None, boxes: Path | None
) -> pd.DataFrame:
    code = source_digest(Examination)
    settings = digest(code, scanner.fingerprint, tiles)
    keys = [digest(settings, job, os.path.realpath(job.file), stamp(job.file)) for job in jobs]
    journal = Journal(out)
    rows = [_if_intact(journal.earlier.get(key), job) for key, job in zip(keys, jobs, strict=True)]
    waiting, next_save = [at for at, row in enumerate(rows) if row is None], 0.0
    try:
        for at in progress(waiting, "Scanning"):
            rows[at] = row = _scan_file(scanner, jobs[at], tiles)
            if not row["error"]:
                journal.add(keys[at], row)
            if (out or boxes) and (began := time.monotonic()) >= next_save:
                _save(jobs, rows, out, boxes)
                next_save = began + (time.monotonic() - began) / _SAVING_SHARE
    finally:
        table = _save(jobs, rows, out, boxes)
    journal.remove()
    table.attrs["resumed"] = len(jobs) - len(waiting)
    return table


def _scan_file(scanner: Scanner, job: _Job, tiles: bool) -> Row:
    row: Row = {"error": ""}
    try:
        examination = Examination(scanner, job.file, tiles)
        found = examination.finding
        values = (found.probability, found.low, found.high, found.flagged, *found.box)
        row |= zip(list(COLUMNS)[1:-1], values, strict=True)
        row["boxes"] = [[r.probability, *r.box] for r in found.regions if r.flagged]
        if job.marked:
            examination.save_marked(job.marked)
        if job.cleaned:
            examination.save_cleaned(job.cleaned)
    except (InputError, OSError) as error:
        row["error"] = _text(error)
    return row


def _if_intact(row: Row | None, job: _Job) -> Row | None:
    """A stopped scan's row, unless a picture that was saved with it has gone."""
    saved = [job.marked, job.cleaned if row and row["flagged"] else None]
    return row if row and all(path.is_file() for path in saved if path) else None


def _save(
    jobs: Sequence[_Job], rows: Sequence[Row | None], out: Path | None, boxes: Path | None
) -> pd.DataFrame:
    unfinished = {"error": "Not scanned yet. Run the same command again to finish."}
    named = [
        (row or unfinished) | {"path": _text(job.file)} for job, row in zip(jobs, rows, strict=True)
    ]
    table = pd.DataFrame(named, columns=list(COLUMNS)).astype(COLUMNS)
    if boxes:
        regions = [[row["path"], *box] for row in named for box in row.get("boxes", [])]
        write_table(pd.DataFrame(regions, columns=list(BOX_COLUMNS)).astype(BOX_COLUMNS), boxes)
    if out:
        write_table(table, out)
    return table


def _find(
    given: list[Path], tables: list[Path], folders: list[Path]
) -> tuple[list[Path], list[Path]]:
    """`gather`, leaving out what an earlier scan wrote to the same outputs."""
    own = {path.resolve() for table in tables for path in (table, journal_path(table))}
    names, places = {path.name for path in own}, {folder.resolve() for folder in folders}

    def is_output(file: Path) -> bool:
        if file.name in names:
            return file.resolve() in own
        named_so = file.name.endswith((MARKED, CLEANED))
        return named_so and file.parent.resolve() in places and is_saved_picture(file)

    files, others = gather(given, is_output)
    if not files:
        raise InputError(f"No photographs in {', '.join(map(str, given)) or 'an empty list'}.")
    return files, others


def _check_tables(tables: list[Path]) -> None:
    for path in tables:
        if (path.exists() and not path.is_file()) or path.suffix.lower() in PICTURE_SUFFIXES:
            raise InputError(f"{path} is a folder or a photograph's name. Give a CSV file's name.")
    if len({path.resolve() for path in tables}) < len(tables):
        raise InputError(f"The scores and the boxes cannot both go to {tables[0]}.")


def _is_ours(path: Path) -> bool:
    """Whether a scan wrote this file, or it is empty."""
    with path.open("rb") as file:
        header = file.readline(200).decode(errors="replace")
    headers = ["", *(",".join(columns) + "\n" for columns in (COLUMNS, BOX_COLUMNS))]
    return header in headers or is_saved_picture(path)


def _text(value: object) -> str:
    """A file's name need not be valid Unicode, but the table must be."""
    return str(value).encode(errors="backslashreplace").decode()
