"""A metric against a swept parameter."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes


def plot_sweep(ax: Axes, table: pd.DataFrame, x: str, metric: str, by: Sequence[str] = ()) -> None:
    """Plot the mean of ``metric`` against ``x``, with one standard deviation over the other rows.

    Args:
        ax: Where to draw.
        table: A sweep's results.
        x: A column. Numbers are joined by lines; anything else is a category.
        metric: A numeric column.
        by: Columns whose every combination is a series.
    """
    numeric = pd.api.types.is_any_real_numeric_dtype(table[x]) and table[x].notna().all()
    places, categories = (table[x], None) if numeric else pd.factorize(table[x].map(str))
    values = pd.DataFrame({"x": places, "y": table[metric].replace([np.inf, -np.inf], np.nan)})
    names = table[list(by)].map(str).agg(", ".join, axis=1) if by else np.full(len(table), "")
    series = values.groupby(names, sort=False)
    for index, (name, rows) in enumerate(series):
        summary = rows.groupby("x")["y"].agg(["mean", "std"])
        shift = 0 if numeric else 0.5 * ((index + 0.5) / len(series) - 0.5)
        ax.errorbar(
            summary.index + shift,
            summary["mean"],
            summary["std"].fillna(0),
            fmt="o-" if numeric else "o",
            markersize=4,
            capsize=3,
            label=name,
        )
    if categories is not None:
        ax.set_xticks(range(len(categories)), [name[:24] for name in categories])
        if sum(map(len, categories)) > 40:
            ax.tick_params(axis="x", rotation=90)
    elif table[x].min() > 0 and table[x].max() >= 50 * table[x].min():
        ax.set_xscale("log")
        ax.set_xticks(ticks := np.unique(table[x])[:: 1 + len(table[x].unique()) // 8])
        ax.set_xticklabels([f"{tick:g}" for tick in ticks])
        ax.minorticks_off()
    ax.set(xlabel=x, ylabel=metric)
    if by:
        ax.legend(title=", ".join(by), loc="center left", bbox_to_anchor=(1, 0.5))
