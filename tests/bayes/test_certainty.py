import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from advgraph import InputError
from advgraph.bayes import certainty


def test_matrix_and_score_of_a_worked_example():
    p = torch.tensor([0.5, 0.2, 0.3])
    expected = torch.tensor([[1, -0.3, -0.2], [0.3, 1, 0.1], [0.2, -0.1, 1]])
    torch.testing.assert_close(certainty.certainty_matrix(p), expected)
    assert certainty.certainty_score(p) == pytest.approx(0.2)


@given(st.integers(0, 999), st.integers(2, 9))
def test_a_linear_layer_on_the_matrix_is_one_on_the_centred_probabilities(seed, classes):
    generator = torch.Generator().manual_seed(seed)
    p = torch.randn(5, classes, generator=generator).softmax(1)
    layer = torch.randn(classes, classes, generator=generator)
    direct = (certainty.certainty_matrix(p) * layer).sum((1, 2))
    compact = certainty.centred_probabilities(p) @ (layer.sum(0) - layer.sum(1)) + layer.trace()
    torch.testing.assert_close(direct, compact)


def test_no_rows_give_no_scores_and_one_class_is_refused():
    assert certainty.certainty_score(torch.empty(0, 4)).shape == (0,)
    with pytest.raises(InputError, match="two classes"):
        certainty.certainty_score(torch.ones(3, 1))


def test_variation_ratio_counts_departures_from_the_original_prediction():
    draws = torch.eye(2)[torch.tensor([[0], [1], [1], [1]])]
    assert certainty.variation_ratio(torch.tensor([[0.9, 0.1]]), draws).tolist() == [0.75]


def test_each_corner_falls_in_its_quadrant():
    pcs, vro = torch.tensor([0.9, 0.1, 0.9, 0.1]), torch.tensor([0.1, 0.9, 0.9, 0.1])
    names = [certainty.QUADRANTS[i] for i in certainty.pcs_vro_quadrant(pcs, vro)]
    assert names == ["benign", "adversarial", "confident but unstable", "doubtful but stable"]
