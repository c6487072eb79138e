"""DeepRobust's attacks and its RGCN, set up on one of our graphs."""

import contextlib
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from unittest.mock import Mock

import torch
from scipy.sparse import csr_matrix
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix

from advgraph.poisoning import Split

# Parts of DeepRobust that we do not time need gensim, or compiled add-ons of PyG.
for _module in (
    "gensim.models",
    "deeprobust.graph.global_attack.prbcd",
    "deeprobust.graph.targeted_attack.sga",
):
    sys.modules[_module] = Mock()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    sink = io.StringIO()
    with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):  # noqa: SIM117
        with warnings.catch_warnings(action="ignore"):
            yield


with _quiet():
    from deeprobust.graph.defense import GCN, RGCN
    from deeprobust.graph.global_attack import DICE, Metattack, PGDAttack
    from deeprobust.graph.targeted_attack import Nettack


class Peer:
    """Each method sets one job up, and returns the work to time."""

    def __init__(self, graph: Data, split: Split, device: str) -> None:
        self.graph, self.train, self.device = graph, split.train.numpy(), device
        self.sparse = to_scipy_sparse_matrix(graph.edge_index, num_nodes=graph.num_nodes).tocsr()
        self.adjacency, self.x = torch.tensor(self.sparse.toarray()), graph.x.to_dense()
        self.features = csr_matrix(self.x.numpy())  # as its own loader gives them; it is faster so
        self.budget = graph.num_edges // 20

    @_quiet()
    def _model(self, epochs: int = 20, **options: bool) -> torch.nn.Module:
        classes = int(self.graph.y.max()) + 1
        model = GCN(self.x.shape[1], 16, classes, device=self.device, **options).to(self.device)
        model.fit(self.features, self.sparse, self.graph.y, self.train, train_iters=epochs)
        return model

    def metattack(self) -> Callable[[], object]:
        """One query of Meta-Both, without the degree test. The attacker is kept for its scores."""
        model, nodes = self._model(with_relu=False, with_bias=False), self.graph.num_nodes
        self.attacker = Metattack(model, nodes, self.x.shape, device=self.device).to(self.device)
        others = sorted(set(range(nodes)) - set(self.train))
        inputs = self.features, self.adjacency, self.graph.y, self.train, others
        return _quiet()(lambda: self.attacker.attack(*inputs, 1, ll_constraint=False))

    def pgd(self, steps: int) -> Callable[[], object]:
        model, nodes = self._model(), self.graph.num_nodes

        @_quiet()
        def run() -> None:
            attacker = PGDAttack(model, nodes, loss_type="CE", device=self.device).to(self.device)
            inputs = self.features, self.adjacency, self.graph.y, range(nodes)
            attacker.attack(*inputs, self.budget, epochs=steps)

        return run

    def nettack(self) -> Callable[[int, int], torch.Tensor]:
        """A node's flips for a budget. Its surrogate is trained untimed, and it knows the label."""
        model, nodes = self._model(200, with_relu=False, with_bias=False), self.graph.num_nodes

        @_quiet()
        def run(node: int, budget: int) -> torch.Tensor:
            attacker = Nettack(model, nodes, attack_features=False, device=self.device)
            inputs = self.features, self.sparse, self.graph.y.numpy()
            attacker.attack(*inputs, node, budget, verbose=False)
            return torch.tensor(attacker.structure_perturbations).view(-1, 2).T

        return run

    def dice(self) -> Callable[[], object]:
        return _quiet()(lambda: DICE().attack(self.sparse, self.graph.y.numpy(), self.budget))

    def rgcn(self, val: torch.Tensor, epochs: int) -> Callable[[], object]:
        """Training, with validation after each epoch."""
        shape = *self.x.shape, 32, int(self.graph.y.max()) + 1
        given = self.features, self.sparse, self.graph.y.numpy(), self.train, val.numpy(), epochs
        return _quiet()(lambda: RGCN(*shape, device=self.device).to(self.device).fit(*given))
