"""CSV files as people and spreadsheets save them, and as spreadsheets open them."""

import csv
import io
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from advgraph.core.errors import InputError
from advgraph.core.files import atomic_path

MAX_BYTES = 2**31
TITLE_ROWS = 50
# Text that a spreadsheet would evaluate. A signed number is harmless.
_FORMULA = r"'*(?![+-]\d+(?:\.\d+)?$)[=+\-@\t\r]"
_GUARD, _GUARDED = re.compile(f"^(?={_FORMULA})"), re.compile(f"^'(?={_FORMULA})")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a CSV file atomically. Text that looks like a formula gets a leading apostrophe."""

    def guard(value: object) -> object:
        return _GUARD.sub("'", value) if isinstance(value, str) else value

    safe = frame.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(guard))
    with atomic_path(path) as partial:
        safe.rename(columns=guard).to_csv(partial, index=False, lineterminator="\n")


def read_table(path: str | os.PathLike[str], columns: Sequence[str]) -> pd.DataFrame:
    """Read a UTF-8 table whose header names `columns`, in any letter case.

    The separator is whichever of comma, semicolon, tab and bar makes that header. Rows above it
    and empty rows are skipped. `columns` come back as text, without `write_table`'s apostrophe,
    and the index is the row's number in the file.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the {MAX_BYTES >> 30} GiB limit for a CSV file.")
    try:
        text = io.StringIO(path.read_text(encoding="utf-8-sig"))
        header_row, separator, names = _header(text, columns, path)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                text,
                sep=separator,
                names=names,
                index_col=False,
                dtype=dict.fromkeys(columns, str),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except pd.errors.ParserWarning as error:
        raise InputError(f"{path}: the first row has more cells than the header.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"{path}, counting from below the header: {str(error).strip()}") from error
    frame.index += header_row + 1
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        cells = frame[name].astype("string").str.strip()
        frame[name] = cells.mask(cells.fillna("") == "")
    frame = frame.dropna(how="all")
    for name in columns:
        frame[name] = frame[name].fillna("").astype(object).str.replace(_GUARDED, "", regex=True)
    unnamed = [name for name in names if name.startswith("(column") and frame[name].isna().all()]
    frame = frame.drop(columns=unnamed)
    frame.attrs = {"path": path, "separator": separator}
    return frame


def _header(text: io.StringIO, columns: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """Read up to the header, and return its row, the separator and the column names."""
    for row in range(1, TITLE_ROWS + 1):
        line = text.readline()
        for separator in (s for s in ",;\t|" if s in line or len(columns) == 1):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip() or f"(column {i})" for i, cell in enumerate(cells, 1)]
            names = [name.lower() if name.lower() in columns else name for name in names]
            if set(columns) <= set(names):
                if repeated := list(pd.Index(names)[pd.Index(names).duplicated()]):
                    raise InputError(f"{path}, row {row}: two columns are named {repeated[0]!r}.")
                return row, separator, names
    raise InputError(
        f"{path} needs a header row with the columns {', '.join(columns)}, "
        "separated by commas, semicolons or tabs."
    )


def refuse_rows(frame: pd.DataFrame, bad: pd.Series, column: str, problem: str) -> None:
    """Raise for the first `bad` row of a table from `read_table`, quoting its `column`."""
    if bad.any():
        row = bad.idxmax()
        value = frame.at[row, column]
        shown = "" if pd.isna(value) else str(value)
        raise InputError(f"{frame.attrs['path']}, row {row}: {column} {shown!r} {problem}.")


def read_numbers(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Columns of a table from `read_table` as finite float32, with decimal commas understood."""
    table = frame[list(columns)]
    text = table.select_dtypes(exclude=["number", "bool"]).fillna("")
    commas = text.apply(lambda cells: cells.str.contains(","))
    if commas.to_numpy().any():
        grouped = text.apply(lambda cells: cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+"))
        points = (table.select_dtypes("number") % 1 > 0).to_numpy().any()
        points |= text.apply(lambda cells: cells.str.contains(".", regex=False)).to_numpy().any()
        if points or (frame.attrs["separator"] != ";" and (grouped == commas).to_numpy().all()):
            name = commas.any().idxmax()
            problem = "is ambiguous. Use one decimal mark and no thousands separator"
            refuse_rows(frame, commas[name], name, problem)
    values = np.empty(table.shape, dtype=np.float32)
    for position, (name, cells) in enumerate(table.items()):
        if name in text:
            plain = (
                text[name].str.replace(",", ".").str.lower().replace({"true": "1", "false": "0"})
            )
            cells = pd.to_numeric(plain, errors="coerce").astype(float)
        finite = cells.abs() <= np.finfo(np.float32).max
        refuse_rows(frame, ~finite, name, "is not a finite number")
        values[:, position] = cells
    return values
