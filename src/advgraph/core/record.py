"""Result tables that travel inside the notebook that computed them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from advgraph.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2


def record(
    frame: pd.DataFrame, name: str = "results", labels: Mapping[str, str] | None = None
) -> None:
    """Display a table, and store it in the cell's output for a sweep to read back.

    Named index levels are stored as columns. The display is rounded; the stored values are exact.

    Args:
        frame: The table.
        name: Tells it from the notebook's other tables.
        labels: What columns hold, in words and with units, such as ``{"mcr": "Test error (%)"}``.
            A sweep's report titles its plots and columns with them.
    """
    from IPython.display import display

    from advgraph.core.exact_json import encode

    flat = frame.reset_index(drop=not any(frame.index.names))
    flat.columns = [
        " ".join(map(str, column)).strip() if isinstance(column, tuple) else str(column)
        for column in flat.columns
    ]
    table = {
        "columns": list(flat.columns),
        "dtypes": [str(dtype) for dtype in flat.dtypes],
        "data": [encode(list(row)) for row in flat.itertuples(index=False, name=None)],
        "labels": {str(column): str(label) for column, label in (labels or {}).items()},
    }
    shown = {"float_format": _short, "na_rep": "–", "index": False}
    display(
        {"text/html": flat.to_html(border=0, **shown), "text/plain": flat.to_string(**shown)},
        metadata={"advgraph": {"version": FORMAT_VERSION, "name": name, **table}},
        raw=True,
    )


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def read_records(notebook: Mapping[str, Any]) -> list[tuple[str, pd.DataFrame]]:
    """The name and table of every `record` call in an executed notebook, in order.

    A table's labels are in its ``attrs["labels"]``.
    """
    records = []
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if stored := output.get("metadata", {}).get("advgraph"):
                if stored["version"] > FORMAT_VERSION:
                    raise InputError("This notebook's results need a newer advgraph.")
                records.append((stored["name"], _table(stored)))
    return records


def _table(stored: Mapping[str, Any]) -> pd.DataFrame:
    import pandas as pd

    from advgraph.core.exact_json import decode

    if stored["version"] == 1:
        return pd.DataFrame(stored["data"], columns=stored["columns"])
    rows, columns = decode(stored["data"]), {}
    for at, dtype in enumerate(stored["dtypes"]):
        is_exact = dtype.lower().startswith(("int", "uint", "float", "bool", "datetime", "timed"))
        cells = [row[at] for row in rows]
        try:
            columns[at] = pd.Series(cells, dtype=dtype if is_exact else None)
        except TypeError, ValueError:  # such as a time zone that this machine does not know
            columns[at] = pd.Series(cells)
    table = pd.DataFrame(columns).set_axis(stored["columns"], axis=1)
    table.attrs["labels"] = dict(stored["labels"])
    return table
