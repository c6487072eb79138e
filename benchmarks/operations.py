"""How many tensor operations a step takes, and how many of them make the host wait.

On a GPU each operation is at least one kernel launch, and each wait is a round trip. The counts do
not depend on the device, so they are taken on the CPU. What the code brings to the host with
``cpu()`` costs one wait, and the work that follows there is not counted.
"""

from collections import Counter
from collections.abc import Callable, Iterator

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from advgraph.bayes.heads import prepare_head
from advgraph.bayes.leapfrog import State, transition
from advgraph.poisoning import load_graph, split_nodes
from advgraph.poisoning.study.cost import next_query
from advgraph.poisoning.victims.trained import train_victims
from advgraph.poisoning.victims.training import EPOCHS, Run

# The host needs a value from these, or the size of their result.
WAITING = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "_unique2", "unique_dim"}
WAITING |= {"unique_consecutive", "masked_select", "bincount", "equal"}


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        masked = name == "index" and any(getattr(i, "dtype", 0) == torch.bool for i in args[1])
        unsized = name == "repeat_interleave" and "output_size" not in kwargs
        self.counts["operations"] += not operation.is_view and "empty" not in name
        self.counts["waits"] += name in WAITING or masked or unsized
        return operation(*args, **kwargs)


class _Fetching(TorchFunctionMode):
    """Counts each fetch to the host, and follows the fetched tensors until they are sent back."""

    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, _, args=(), kwargs=None):
        first = next((each for each in tree_leaves(args) if torch.is_tensor(each)), None)
        on_host, name = getattr(first, "on_host", False), function.__name__
        if not (on_host or name in ("cpu", "tolist")):
            return function(*args, **(kwargs or {}))
        self.counts["waits"] += not on_host
        with _disable_current_modes():
            moved = name in ("cpu", "to")
            result = first.clone() if moved else function(*args, **(kwargs or {}))
        for each in filter(torch.is_tensor, tree_leaves(result)):
            each.on_host = name != "to"
        return result


def _line(work: str, step: Callable[[], object], per: int = 1) -> str:
    with _Counting() as mode, _Fetching(mode.counts):
        step()
    return f"| {work} | {mode.counts['operations'] / per:,.0f} | {mode.counts['waits'] / per:.0f} |"


def table() -> Iterator[str]:
    yield "| Work | Operations | Waits |"
    yield "|---|--:|--:|"
    graph = load_graph("cora")
    split = split_nodes(graph)
    for method in ("Metattack", "SAM", "Ridge"):
        yield _line(f"{method} query on Cora", next_query(graph, split, method.lower(), "cpu"))
    runs = [Run(graph, split)]
    yield _line("GCN epoch on Cora", lambda: train_victims("gcn", runs, "cpu"), EPOCHS)
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(600, 32, generator=generator)
    problem = prepare_head(x, x[:, 0] > 0, hidden=0, chains=16)
    state = State.at(problem.target, problem.start.draws[:, 0])
    size = torch.full_like(state.position, 0.01)
    yield _line(
        "HMC leapfrog step, 8 to a transition",
        lambda: transition(problem.target, state, size, 8, generator),
        8,
    )
