import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from advgraph.plots.detection import (
    plot_distributions,
    plot_intervals,
    plot_model_certainty,
    plot_reliability,
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_each_kind_gets_its_own_density():
    rows = pd.DataFrame({"kind": ["clean"] * 3 + ["patched"], "score": [0.1, 0.2, 0.9, 0.5]})
    for axes in plot_distributions(rows, rows, "score", "score").axes:
        areas = [np.diff(line.get_xdata()) @ line.get_ydata()[:-1] for line in axes.lines[:2]]
        assert areas == pytest.approx([1, 1])


def test_estimates_land_on_their_rows():
    index = pd.MultiIndex.from_tuples([("b", "ours"), ("a", "ours"), ("a", "paper")])
    frame = pd.DataFrame({"value": [1, 2, 3], "low": [0, 1, None], "high": [2, 3, None]}, index)
    [axes] = plot_intervals(frame, "AUC", 0.5).axes
    ours, paper, _ = axes.lines
    assert [label.get_text() for label in axes.get_yticklabels()] == ["b", "a"]
    assert ours.get_xydata().round().tolist() == [[1, 0], [2, 1]]
    assert paper.get_xydata().round().tolist() == [[3, 1]] and paper.get_marker() == "x"


def test_reliability_shows_the_share_in_each_bin():
    labels, probabilities = np.array([1, 0, 1, 0, 0, 1]), np.array([0.9, 0.1, 0.8, 0.2, 0.3, 0.7])
    [axes] = plot_reliability(labels, {"model": probabilities}, bins=2).axes
    assert axes.lines[0].get_xydata().ravel() == pytest.approx([0.2, 0, 0.8, 1])


def test_certainty_has_a_box_per_model_and_label():
    rows = pd.DataFrame({"model": list("aabb") * 3, "label": [0, 1] * 6, "certainty": 0.5})
    [axes] = plot_model_certainty(rows).axes
    assert sum(len(container.boxes) for container in axes.containers) == 4
