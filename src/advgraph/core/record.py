"""Result tables that travel inside the notebook that computed them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from advgraph.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1


def record(frame: pd.DataFrame, name: str = "results") -> None:
    """Display a table, and store it in the cell's output for a sweep to read back.

    Named index levels are stored as columns. The display is rounded; the stored numbers are not.
    """
    from IPython.display import display

    flat = frame.reset_index(drop=not any(frame.index.names))
    flat.columns = [
        " ".join(map(str, column)).strip() if isinstance(column, tuple) else str(column)
        for column in flat.columns
    ]
    table = json.loads(flat.to_json(orient="split", index=False, double_precision=15))
    shown = {"float_format": _short, "na_rep": "–", "index": False}
    display(
        {"text/html": flat.to_html(border=0, **shown), "text/plain": flat.to_string(**shown)},
        metadata={"advgraph": {"version": FORMAT_VERSION, "name": name, **table}},
        raw=True,
    )


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def read_records(notebook: Mapping[str, Any]) -> list[tuple[str, pd.DataFrame]]:
    """The name and table of every `record` call in an executed notebook, in order."""
    import pandas as pd

    records = []
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if stored := output.get("metadata", {}).get("advgraph"):
                if stored["version"] > FORMAT_VERSION:
                    raise InputError("This notebook's results need a newer advgraph.")
                table = pd.DataFrame(stored["data"], columns=stored["columns"])
                records.append((stored["name"], table))
    return records
