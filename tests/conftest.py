import os
from contextlib import nullcontext

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.simulated_gpu import simulated_gpu

settings.register_profile(
    "quick",
    max_examples=20,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ["MPLBACKEND"] = "agg"
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def gpu(request):
    """Without a GPU, the tests that are marked `cuda` get a simulated one."""
    wanted = request.node.get_closest_marker("cuda")
    with simulated_gpu() if wanted and not torch.cuda.is_available() else nullcontext():
        yield


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADVGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
