import pytest

from advgraph.core.data import find
from advgraph.poisoning import demo_graph, split_nodes


@pytest.fixture(scope="session")
def graph():
    return demo_graph(240, 600, classes=3, features=60, words=8, topical=0.3)


@pytest.fixture(scope="session")
def split(graph):
    return split_nodes(graph, "10/10/80")


@pytest.fixture
def needs():
    """Skip unless a data file is on this machine, so that no test downloads anything."""
    return lambda name: find(f"graphs/{name}") or pytest.skip(f"needs {name}")
