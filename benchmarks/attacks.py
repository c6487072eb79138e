"""Attacks beside DeepRobust's and beside dense autograd."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch_geometric.contrib.nn import PRBCDAttack
from torch_geometric.data import Data
from torch_geometric.nn import GCN

from advgraph.core.device import resolve_device
from advgraph.poisoning import attack, load_graph, split_nodes
from advgraph.poisoning.attacks.dispatch import flip_budget
from advgraph.poisoning.attacks.losses import training_losses
from advgraph.poisoning.attacks.prbcd import PrbcdSettings
from advgraph.poisoning.engine.meta import meta_gradient
from advgraph.poisoning.engine.prepared import Prepared
from advgraph.poisoning.engine.unrolling import Surrogate
from advgraph.poisoning.study.cost import next_query
from advgraph.runs.book import sources
from benchmarks.deeprobust_peer import Peer
from benchmarks.harness import Row, clock, compare

PGD_STEPS = 10


def measure() -> Iterator[Row]:
    for name in ("demo:1700", "cora"):
        graph = load_graph(name)
        split, device = split_nodes(graph), resolve_device()
        peer = Peer(graph, split, str(device))
        if device.type == "cuda":  # its first calls load kernels
            for warm_up in (peer.metattack(), next_query(graph, split, "dense"), peer.pgd(1)):
                warm_up()
        query = _CheckedQuery(peer, graph)
        query()  # only its first query is on the clean graph
        print(f"{name}: scores differ from DeepRobust's by {query.gap():.0e} of the largest")
        theirs = clock(query)

        def row(
            feature: str, interface: str, ours: tuple, other: str, cost: tuple, name=name
        ) -> Row:
            return Row(feature, interface, name, ours[0], other, cost[0], ours[1], cost[1])

        meta = clock(next_query(graph, split, "metattack"), repeats=61)
        dense = clock(next_query(graph, split, "dense"), repeats=1)
        yield row("Metattack query", "function", meta, "DeepRobust", theirs)
        yield row("Metattack query", "function", meta, "dense autograd", dense)
        sam = clock(next_query(graph, split, "sam"), repeats=21)
        yield row("SAM query", "function", sam, "our Metattack query", meta)
        ridge = clock(partial(attack, graph, split, "ridge"))
        yield row("Ridge attack, 100 queries", "function", ridge, "one DeepRobust query", theirs)
        ours = partial(attack, graph, split, "pgd", queries=PGD_STEPS)
        yield compare(
            f"PGD, {PGD_STEPS} steps",
            "function",
            name,
            ours,
            "DeepRobust",
            peer.pgd(PGD_STEPS),
            3,
            1,
        )
        ours, feature = partial(attack, graph, split, "prbcd"), "PRBCD (wrapped), 100 steps"
        yield compare(feature, "function", name, ours, "PyG", _stock_prbcd(graph, device), 3, 1)
        ours = partial(attack, graph, split, "dice")
        yield compare("DICE", "function", name, ours, "DeepRobust", peer.dice(), 21)
        for interface, command in _commands(name).items():
            with tempfile.TemporaryDirectory() as folder:
                run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
                seconds, megabytes = clock(run, repeats=1)
            yield row(
                "Metattack query", interface, (seconds / 100, megabytes), "DeepRobust", theirs
            )


def _stock_prbcd(graph: Data, device: torch.device) -> Callable[[], object]:
    """PyG's attack on PyG's GCN, with our settings. Untrained weights cost the same time."""
    x, edges, y = graph.x.to_dense().to(device), graph.edge_index.to(device), graph.y.to(device)
    model, budget = GCN(x.shape[1], 16, 2, int(y.max()) + 1).to(device), flip_budget(graph, 0.1)
    block = PrbcdSettings().block * budget
    solver = PRBCDAttack(model, block, epochs=100, epochs_resampling=80, log=False)
    return partial(solver.attack, x, edges, y, budget)


def _commands(name: str) -> dict[str, list[str]]:
    tools, notebook = Path(sys.executable).parent, str(sources.chapters()["one_attack"])
    values = ["-p", "dataset", name, "-p", "method", "metattack"]
    return {
        "command": [str(tools / "advgraph"), "attack", name, "--method", "metattack", "--out", "."],
        "notebook": [str(tools / "papermill"), notebook, "out.ipynb", *values],
    }


class _CheckedQuery:
    """DeepRobust's query, keeping what is needed to repeat it on our engine."""

    def __init__(self, peer: Peer, graph: Data) -> None:
        self.run, self.peer, self.graph = peer.metattack(), peer, graph
        attacker = peer.attacker
        initialise, differentiate = attacker._initialize, attacker.get_meta_grad

        def keep_weights() -> None:
            initialise()
            self.initial = tuple(weight.detach().clone() for weight in attacker.weights)

        def keep_gradient(*inputs: torch.Tensor) -> tuple:
            self.labels, (self.theirs, _) = inputs[-1], differentiate(*inputs)
            return self.theirs, None

        attacker._initialize, attacker.get_meta_grad = keep_weights, keep_gradient

    def __call__(self) -> None:
        self.run()

    def gap(self) -> float:
        """The largest difference between the two gradients, relative to the largest entry."""
        known = Prepared.of(self.graph, torch.tensor(self.peer.train), resolve_device())

        def loss(logits: torch.Tensor, _: object) -> torch.Tensor:
            return sum(training_losses(logits, self.labels, known.data.nodes)) / 2

        gradient = meta_gradient(known.adjacency, known.data, Surrogate(), self.initial, loss)
        ours = gradient.pair_derivatives(torch.arange(self.graph.num_nodes, device=known.device))
        gap = float((ours.fill_diagonal_(0) - self.theirs).abs().max() / self.theirs.abs().max())
        if gap > 1e-3:
            raise RuntimeError(f"Our scores differ from DeepRobust's by {gap:.1e}.")
        return gap
