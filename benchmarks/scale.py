"""One query on graphs that no peer can hold. A GPU is timed beside two threads of its host."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import torch

from advgraph.core.memory import resident_megabytes
from advgraph.poisoning import load_graph, split_nodes
from advgraph.poisoning.study.cost import next_query
from benchmarks.harness import Row, clock

MILLION = "a million nodes, 7 million edges, 20 labels a class"
GRAPHS = {
    MILLION: ("demo:1000000,edges=7000000,classes=10,features=1000", "per-class"),
    "the arxiv shape": ("demo:arxiv", "54/18/28"),
}
CASES = [("SAM", MILLION), ("Ridge", MILLION), ("SAM", "the arxiv shape")]


def _query(method: str, shape: str) -> Row:
    """Memory is that of the whole process on the CPU, and that of all tensors on a GPU."""
    name, kind = GRAPHS[shape]
    graph = load_graph(name)
    job = graph, split_nodes(graph, kind), method.lower()
    torch.set_num_threads(2)
    query = next_query(*job, "cpu")
    before = resident_megabytes()
    seconds, rise = clock(query, 1)
    row = Row(f"{method} query", "function", shape, seconds, megabytes=before + max(rise, 0))
    if not torch.cuda.is_available():
        return row
    row = replace(row, peer="two CPU threads", peer_seconds=seconds, peer_megabytes=row.megabytes)
    seconds, _ = clock(next_query(*job, "cuda"))
    return replace(row, seconds=seconds, megabytes=torch.cuda.max_memory_allocated() / 1e6)


def measure() -> Iterator[Row]:
    for case in CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            yield fresh.submit(_query, *case).result()
