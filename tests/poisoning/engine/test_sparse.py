import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from advgraph.poisoning.engine.adjacency import Adjacency
from advgraph.poisoning.engine.similarity import Affinity, cosine_moments
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.study.oracle import normalise

cases = given(seed=st.integers(0, 999), rows=st.integers(2, 20), columns=st.integers(1, 20))


def matrix(seed, rows, columns, density=0.3):
    generator = torch.Generator().manual_seed(seed)
    values, mask = torch.rand(2, rows, columns, generator=generator, dtype=torch.float64)
    dense = (values - 0.3) * (mask < density)
    dense[0, 0] = 1
    return dense


@cases
def test_operations_match_dense_ones(seed, rows, columns):
    dense, other = matrix(seed, rows, columns), matrix(seed + 1, columns, 3, 1)
    sparse, picked = Sparse.from_tensor(dense), torch.tensor([rows - 1, 0, 0])
    torch.testing.assert_close(sparse @ other, dense @ other)
    torch.testing.assert_close(sparse.T.dense_columns(), dense)
    torch.testing.assert_close(sparse.rows(picked).dense_columns().T, dense[picked])
    pairs = torch.cartesian_prod(torch.arange(rows), torch.arange(rows)).T
    torch.testing.assert_close(sparse.row_dots(pairs), (dense @ dense.T).flatten())


def test_products_have_the_right_gradients():
    sparse = Sparse.from_tensor(matrix(0, 6, 5))
    inputs = matrix(1, 5, 3, 1).requires_grad_(), sparse.value.clone().requires_grad_()
    assert torch.autograd.gradcheck(sparse.times, inputs)


@cases
def test_cosine_moments_match_the_full_matrix(seed, rows, columns):
    dense = matrix(seed, rows, columns, 0.15)
    cosines = (normalize(dense) @ normalize(dense).T)[*torch.triu_indices(rows, rows, 1)]
    mean, deviation = cosine_moments(Sparse.from_tensor(dense))
    assert abs(mean - cosines.mean()) < 1e-9 and abs(deviation - cosines.std(correction=0)) < 1e-6


@given(seed=st.integers(0, 999), nodes=st.integers(2, 15), whole=st.booleans())
def test_flipping_follows_equation_2(seed, nodes, whole):
    upper = (matrix(seed, nodes, nodes) != 0).triu(1).double()
    amounts = matrix(seed + 1, nodes, nodes).abs().triu(1)
    amounts = amounts.sign() if whole else amounts
    clean, flips, pairs = upper + upper.T, amounts + amounts.T, amounts.nonzero().T
    adjacency = Adjacency.from_edges(clean.nonzero().T, nodes, torch.float64)
    flipped = adjacency.flip(pairs, None if whole else amounts[*pairs])
    expected = normalise(clean + flips * (1 - 2 * clean))
    torch.testing.assert_close(flipped.S.dense_columns(), expected)
    assert len(flipped.keys) == (expected != 0).sum()


def test_affinity_follows_any_run_of_flips():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(12, 4, generator=generator)
    affinity, pairs = Affinity(Sparse.from_tensor(x)), torch.triu_indices(12, 12, 1)
    adjacency = Adjacency.from_edges(pairs[:, :0], 12)
    for count in (30, 1, 0, 5, 66, 2, 40):
        adjacency = adjacency.flip(pairs[:, torch.randperm(66, generator=generator)[:count]])
        torch.testing.assert_close(affinity(adjacency), (adjacency.S.dense() * (x @ x.T)).sum(1))
