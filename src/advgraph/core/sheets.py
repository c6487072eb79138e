"""Finding the table in a text file as people, spreadsheets and databases save it."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from advgraph.core.errors import InputError

MAX_BYTES, MAX_CELLS = 2**30, 200_000_000
TITLE_ROWS = 50
_SEPARATORS = "\t;|, "
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if its name ends in `.gz`, up to `MAX_BYTES`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    if (size := path.stat().st_size) < MAX_BYTES:
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                size = len(data := file.read(MAX_BYTES))
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} cannot be read: {error}.") from error
    if size >= MAX_BYTES:
        raise InputError(
            f"{path} is over the {MAX_BYTES >> 30} GiB limit for a text file. Save the graph as "
            "an .npz file."
        )
    return data


@dataclass(frozen=True, eq=False)
class Sheet:
    """A located table whose cells are not parsed yet.

    Attributes:
        path: The file.
        data: Its content, as UTF-8.
        separator: What stands between cells; a space stands for any run of blanks.
        names: The header's cells. A column without one is named `(column 3)`.
        above: How many rows stand above the first row of values.
        headed: Whether the file has a header.
    """

    path: Path
    data: bytes
    separator: str
    names: list[str]
    above: int
    headed: bool

    @classmethod
    def open(
        cls,
        path: Path,
        is_header: Callable[[Sequence[str]], bool],
        values: Container[str] = (),
    ) -> Sheet:
        """Find the separator and the header, below any titles and comments.

        Args:
            path: A file in UTF-8, UTF-16 or Windows-1252.
            is_header: Recognises a header by its cells. If it knows none, the table starts at the
                first full row, which is a header unless it looks like the rows below it.
            values: Cells that occur in rows of values only.
        """
        from bs4.dammit import UnicodeDammit

        text = UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "cp1252"]).unicode_markup
        if not text or text.isspace() or "\0" in text:
            raise InputError(f"{path} is empty or is not text. Save the table as a CSV file.")
        data = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).encode()
        lines = [line.decode().rstrip("\n") for line in islice(io.BytesIO(data), 2 * TITLE_ROWS)]
        row, separator, headed = _named_header(lines, is_header) or _first_row(lines, values)
        cells = _cells(lines[row].lstrip("#% ") if headed else lines[row], separator)
        names = [(headed and cell) or f"(column {at})" for at, cell in enumerate(cells, 1)]
        if data.count(b"\n") * len(names) > MAX_CELLS:
            raise InputError(
                f"{path} is over the limit of {MAX_CELLS:,} cells. Save the graph as an .npz file."
            )
        return cls(path, data, separator, names, row + headed, headed)

    def read(self, text: Collection[str]) -> pd.DataFrame:
        """The table without its empty rows, indexed by the rows' numbers in the file.

        The `text` columns, and any that hold more than numbers, are trimmed text, empty for a gap.
        """
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(
                f"{self.path}, row {self.above}: two columns are named {repeated[0]!r}."
            )
        frame = self._parse(text)
        frame.index += self.above + 1
        empty = frame.select_dtypes(["number", "bool"]).isna().to_numpy().all(1)
        # A header may come again where two exports were joined.
        heading = np.full(len(frame), self.headed and not frame.select_dtypes("number").size)
        marks = [mark.encode() for mark in '" \t\u00a0' if mark != self.separator]
        bare = not any(mark in self.data for mark in marks)
        for name in frame.select_dtypes(exclude=["number", "bool"]):
            cells = frame[name].to_numpy(object, na_value="")
            cells = cells if bare and name in text else self._trimmed(cells, name in text)
            frame[name] = pd.Series(cells, frame.index, dtype=object)
            heading[heading] = cells[heading] == name
            empty = empty & (cells == "") if empty.any() else empty
        frame = frame[~(empty | heading)] if (empty | heading).any() else frame
        nameless = [name for name in self.names if name.startswith("(column") and name not in text]
        frame = frame.drop(columns=[name for name in nameless if is_blank(frame[name]).all()])
        frame.attrs = {"path": self.path, "separator": self.separator}
        return frame

    def _parse(self, text: Collection[str]) -> pd.DataFrame:
        stream = io.BytesIO(self.data)
        for _ in range(self.above):
            stream.readline()
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                return pd.read_csv(
                    stream,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    names=self.names,
                    index_col=False,
                    dtype=dict.fromkeys(text, object),
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
        except pd.errors.ParserWarning as error:
            row, problem = 1, "has more cells than the header"
            raise InputError(f"{self.path}, row {self.above + row} {problem}.") from error
        except pd.errors.ParserError as error:
            if found := re.search(r"string starting at row (\d+)", str(error)):
                place = f"row {self.above + int(found[1]) + 1}: a quotation mark is never closed"
            elif found := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
                place = f"row {self.above + int(found[2])}: {found[3]} cells, not {found[1]}"
            else:
                place = str(error).strip()
            raise InputError(f"{self.path}, {place}.") from error

    def _trimmed(self, cells: np.ndarray, single_line: bool) -> np.ndarray:
        """Cells as trimmed text. A quoted one that has swallowed the rows below it is refused."""
        codes, distinct = pd.factorize(cells)
        trimmed = [str(cell).strip() for cell in distinct.tolist()]
        for code, cell in enumerate(trimmed if b'"' in self.data else ()):
            rows = cell.count("\n")
            if rows and (single_line or cell.count(self.separator) == rows * (len(self.names) - 1)):
                raise InputError(
                    f"{self.path}, row {self.above + 1 + (codes == code).argmax()}: a stray "
                    f"quotation mark joins this row to the next ones, in {cell[:40]!r}."
                )
        return np.array(trimmed, dtype=object)[codes]


def is_blank(cells: pd.Series) -> pd.Series:
    """Which cells of a column from `Sheet.read` are empty."""
    return cells == "" if cells.dtype == object else cells.isna()


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell of more than 128 kB
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _named_header(
    lines: list[str], is_header: Callable[[Sequence[str]], bool]
) -> tuple[int, str, bool] | None:
    """A header that is known by its names. Blanks separate cells only if nothing else does."""
    for row, line in enumerate(lines[:TITLE_ROWS]):
        for separator in [each for each in _SEPARATORS[:-1] if each in line] or ",":
            if is_header(_cells(line.lstrip("#% "), separator)):
                below = (each for each in lines[row + 1 :] if each.strip() and each[0] not in "#%")
                if line[0] not in "#%" or separator in next(below, separator):
                    return row, separator, True
    return None


def _first_row(lines: list[str], values: Container[str]) -> tuple[int, str, bool]:
    """The first full row, the separator that gives most rows one width, and if it is a header."""
    used = {
        at: line
        for at, line in enumerate(lines)
        if line.strip() and (line[0] not in "#%" or re.split(f"[{_SEPARATORS}]", line)[0] in values)
    }
    best: tuple[int, str, dict[int, list[str]]] = (0, ",", {})
    for separator in _SEPARATORS:
        rows = {at: _cells(line, separator) for at, line in used.items()}
        rows = {at: cells for at, cells in rows.items() if sum(map(bool, cells)) > 1}
        for width, count in Counter(map(len, rows.values())).most_common(1):
            if count > best[0] and (separator != " " or 2 * best[0] <= len(used)):
                best = count, separator, {at: c for at, c in rows.items() if len(c) == width}
    _, separator, rows = best
    if not rows:
        return next(iter(used), 0), separator, True
    full = max(sum(map(bool, cells)) for cells in rows.values())
    row = next(at for at, cells in rows.items() if 2 * sum(map(bool, cells)) > full)
    first, below = rows[row], [cells for at, cells in rows.items() if at > row]
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in first]
    columns = list(zip(*below, strict=True)) or [()] * len(first)
    over_numbers = any(
        cell
        and not number
        and cell not in values
        and column
        and all(map(_NUMBER.fullmatch, column))
        for cell, number, column in zip(first, numbers, columns, strict=True)
    )
    familiar = any(
        cell and (cell in values or cell in column)
        for cell, column in zip(first, columns, strict=True)
    )
    return row, separator, over_numbers or not first[0] or not (any(numbers) or familiar)
