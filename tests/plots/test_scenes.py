import io

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import torch
from PIL import Image

from advgraph.plots.scenes import as_jpeg, plot_scene_graph, plot_versions


@pytest.mark.parametrize("count", [0, 2])
def test_nodes_sit_at_the_centres_of_their_boxes(count):
    boxes = torch.tensor([[0.0, 0, 4, 6], [2, 2, 8, 8]])[:count]
    edges = torch.tensor([[0, 1], [1, 0]])[:, :count]
    figure = plot_scene_graph(Image.new("RGB", (9, 9)), boxes, torch.ones(count), edges)
    left, right = figure.axes
    assert len(left.patches) == count
    assert right.collections[1].get_offsets().tolist() == [[2, 3], [5, 5]][:count]
    plt.close(figure)


def test_versions_become_one_jpeg(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    table = pd.DataFrame({"scene": "a", "kind": ["clean", "decoy"], "path": tmp_path / "a.png"})
    figure = plot_versions(table)
    assert [axes.get_title() for axes in figure.axes] == ["clean", "decoy"]
    assert Image.open(io.BytesIO(as_jpeg(figure).data)).format == "JPEG"
    assert not plt.fignum_exists(figure.number)
