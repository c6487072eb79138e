"""One colour-blind-safe look for every figure."""

from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
from cycler import cycler
from matplotlib.figure import Figure

#: The Okabe-Ito palette: blue, vermilion, green, orange, purple, sky, black, yellow; then grey.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#000000",
    "#F0E442",
    "#888888",
)
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "figure.facecolor": "white",
    "figure.figsize": (6.0, 3.4),
    "font.size": 10,
    "grid.color": "#E6E6E6",
    "image.cmap": "cividis",
    "legend.fontsize": "small",
    "legend.frameon": False,
}


def use_style() -> None:
    """Apply the style to all later figures."""
    mpl.rcParams.update(STYLE)


def panels(
    columns: int = 1, rows: int = 1, height: float = 3.0, **options: Any
) -> tuple[Figure, Any]:
    """`plt.subplots` at the width of a page of the book. `height` is inches per row."""
    return plt.subplots(
        rows, columns, figsize=(8.4 if columns > 1 else 6, height * rows), **options
    )
