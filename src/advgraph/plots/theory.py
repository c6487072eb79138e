"""Pictures of small graphs, and of the PCS-VRO square."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike

from advgraph.plots.style import COLOURS


def ring(nodes: int) -> np.ndarray:
    """Place nodes clockwise on a circle, from the top. Shape ``(nodes, 2)``."""
    angles = 2 * np.pi * np.arange(nodes) / nodes
    return np.stack([np.sin(angles), np.cos(angles)], 1)


def draw_small_graph(
    ax: Axes,
    positions: ArrayLike,
    edges: Sequence[Sequence[int]],
    *,
    title: str = "",
    labels: Sequence[object] | None = None,
    shades: ArrayLike = 0.0,
    strengths: ArrayLike = 0.5,
) -> None:
    """Draw a graph of a few nodes.

    Args:
        ax: Where to draw.
        positions: Shape ``(nodes, 2)``.
        edges: Pairs of nodes.
        title: Shown above.
        labels: Written in the nodes; their numbers by default.
        shades: Each node's fill, from 0 (white) to 1 (sky blue).
        strengths: Each edge's width, from -1 to 1. A negative one is dashed.
    """
    points = np.asarray(positions, dtype=float)
    for edge, strength in zip(edges, np.broadcast_to(strengths, len(edges)), strict=True):
        colour, style = (COLOURS[1], "--") if strength < 0 else (COLOURS[-1], "-")
        if strength:
            ax.plot(*points[list(edge)].T, style, color=colour, linewidth=5 * abs(strength))
    fill = 1 - np.broadcast_to(shades, len(points))[:, None] * (1 - np.array(to_rgb(COLOURS[5])))
    ax.scatter(
        points[:, 0], points[:, 1], s=700, c=fill, edgecolors="black", zorder=3, clip_on=False
    )
    for point, label in zip(points, range(len(points)) if labels is None else labels, strict=True):
        ax.text(point[0], point[1], str(label), ha="center", va="center", zorder=4)
    low, high = points.min(0) - 0.35, points.max(0) + 0.35
    ax.set(title=title, aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.set_axis_off()


def plot_quadrants(
    ax: Axes, groups: Mapping[str, tuple[ArrayLike, ArrayLike]], pcs_cut: float, vro_cut: float
) -> None:
    """Scatter each named group's ``(pcs, vro)`` on the unit square, with the test's two cuts."""
    for (name, (pcs, vro)), marker in zip(groups.items(), "ox+^s", strict=False):
        ax.plot(pcs, vro, marker, markersize=4, alpha=0.5, label=name)
    ax.axvline(pcs_cut, color="black", linewidth=0.8)
    ax.axhline(vro_cut, color="black", linewidth=0.8)
    ax.text(0.01, 0.99, "called adversarial", va="top")
    ax.text(pcs_cut + 0.01, vro_cut - 0.03, "called benign", va="top")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set(xlabel="PCS (certainty score)", ylabel="VRO (share of draws that disagree)")
    ax.legend(loc="upper right")
