import pytest

from advgraph.patches.detectors import load_detector


@pytest.fixture(scope="session")
def detr():
    return load_detector("detr", device="cpu")
