"""Figures of the detection study: distributions, estimates with intervals, and calibration."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from advgraph.plots.style import COLOURS, panels

KIND_COLOURS = {
    "clean": COLOURS[0],
    "patched": COLOURS[1],
    "decoy": COLOURS[2],
    "degraded": COLOURS[3],
}


def plot_distributions(boxes: pd.DataFrame, means: pd.DataFrame, column: str, name: str) -> Figure:
    """A measure's distribution over boxes and over photographs (Figures 1 to 6 of the paper).

    Args:
        boxes: From `box_table`.
        means: From `averages`.
        column: The measure.
        name: What the axes call it.
    """
    figure, (left, right) = panels(2, height=2.8)
    style = {"hue": "kind", "palette": KIND_COLOURS, "element": "step", "fill": False}
    style |= {"x": column, "stat": "density", "common_norm": False}
    sns.histplot(boxes.reset_index(drop=True), bins=30, ax=left, legend=False, **style)
    sns.histplot(means, bins=20, ax=right, **style)
    left.set(xlabel=f"{name} of a box", ylabel="density", title="Node level")
    right.set(xlabel=f"mean {name} of a photograph", ylabel="density", title="Graph level")
    return figure


def plot_intervals(
    estimates: pd.DataFrame, xlabel: str, reference: float, value: str = "value"
) -> Figure:
    """Estimates with their intervals, beside a dashed `reference` line.

    Args:
        estimates: Columns `value`, ``low`` and ``high``, indexed by (row label, series). A series
            without intervals is drawn with crosses.
        xlabel: What is estimated.
        reference: The value that means no effect.
        value: The column of estimates.
    """
    rows, series = (estimates.index.unique(level) for level in (0, 1))
    figure, axes = panels(height=1.3 + 0.12 * len(rows) * (1 + len(series) / 2))
    for number, name in enumerate(series):
        chosen = estimates.xs(name, level=1)
        y = rows.get_indexer(chosen.index) + 0.6 * ((number + 0.5) / len(series) - 0.5)
        marker = "x" if chosen["low"].isna().all() else "osD^v"[number % 5]
        colour = KIND_COLOURS.get(name, COLOURS[number])
        axes.hlines(y, chosen["low"], chosen["high"], color=colour)
        axes.plot(chosen[value], y, marker, color=colour, markersize=4.5, label=name)
    axes.axvline(reference, color=COLOURS[-1], linestyle="--", linewidth=1)
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel=xlabel, ylim=(len(rows) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=min(3, len(series)))
    return figure


def plot_model_certainty(predictions: pd.DataFrame) -> Figure:
    """Box plots of ``certainty`` by ``model`` and true ``label`` (Figure 7 of the paper)."""
    figure, axes = panels(height=1.2 + 0.3 * predictions["model"].nunique())
    truth = np.where(predictions["label"] == 1, "patch", "no patch")
    sns.boxplot(
        predictions.assign(photograph=truth),
        x="certainty",
        y="model",
        hue="photograph",
        palette={"no patch": KIND_COLOURS["clean"], "patch": KIND_COLOURS["patched"]},
        whis=(5, 95),
        showfliers=False,
        fill=False,
        gap=0.2,
        ax=axes,
    )
    axes.set(xlabel="certainty score of the model's answer", ylabel="", xlim=(0, 1))
    sns.move_legend(axes, "lower center", bbox_to_anchor=(0.5, 1), ncols=2, title=None)
    return figure


def plot_reliability(labels: np.ndarray, models: Mapping[str, np.ndarray], bins: int = 6) -> Figure:
    """The share of patched photographs against each model's probability, in equally full bins."""
    figure, axes = panels(height=3.4)
    for name, probabilities in models.items():
        _reliability(axes, labels, probabilities, min(bins, len(labels)), name)
    axes.axline((labels.mean(),) * 2, slope=1, color=COLOURS[-1], linestyle="--", linewidth=1)
    axes.set(xlabel="predicted probability of a patch", ylabel="share with a patch")
    figure.legend(loc="outside upper center", ncols=len(models))
    return figure


def _reliability(
    axes: Axes, labels: np.ndarray, probabilities: np.ndarray, bins: int, name: str
) -> None:
    groups = np.array_split(np.argsort(probabilities), bins)
    predicted = [probabilities[group].mean() for group in groups]
    tests = [binomtest(int(labels[group].sum()), len(group)) for group in groups]
    low, high = np.transpose([test.proportion_ci() for test in tests])
    [line] = axes.plot(predicted, [test.statistic for test in tests], "o-", label=name)
    axes.vlines(predicted, low, high, color=line.get_color(), linewidth=1)
