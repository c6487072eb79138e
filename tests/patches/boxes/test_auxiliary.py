from dataclasses import dataclass

import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import Data

from advgraph.patches.boxes.auxiliary import CATEGORIES, add_auxiliary, fit_softmax


@dataclass
class Crops:
    """Stands in for the extractor, with features chosen by the test."""

    features: torch.Tensor
    device: str = "cpu"

    def crop_key(self, path):
        return self.features[path], self.device

    def crop_features(self, paths):
        return list(self.features[paths])


def study(signal, device="cpu"):
    """Sixteen scenes of ten boxes, whose features show their label as strongly as `signal`."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(3, (16, 10), generator=generator)
    features = torch.randn(16, 10, 200, generator=generator) + signal * torch.eye(200)[labels]
    table = pd.DataFrame({"path": range(16), "scene": range(16), "part": "train", "kind": "clean"})
    graphs = [Data(labels=row, num_nodes=10) for row in labels]
    scored = add_auxiliary(table, graphs, Crops(features, device))
    assert "auxiliary" not in graphs[0]
    return torch.stack([graph.auxiliary for graph in scored]), labels


def test_the_head_is_scikit_learns():
    labels = torch.arange(4 * CATEGORIES) % CATEGORIES
    features = torch.randn(len(labels), 5, generator=torch.Generator().manual_seed(0))
    expected = LogisticRegression(alpha=0.1 * len(labels), tol=1e-8).fit(features, labels)
    ours = fit_softmax(features, labels, decay=0.1)(features).softmax(-1).numpy()
    assert ours == pytest.approx(expected.predict_proba(features), abs=1e-4)


@pytest.mark.parametrize(("signal", "low", "high"), [(20, 0.8, 1), (0, 0, 0.5)])
def test_it_learns_labels_but_cannot_memorise_its_training_scenes(signal, low, high):
    probabilities, labels = study(signal)
    assert low <= (probabilities.argmax(-1) == labels).float().mean() <= high


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu():
    torch.testing.assert_close(study(20, "cuda")[0], study(20)[0], atol=0.03, rtol=0)
