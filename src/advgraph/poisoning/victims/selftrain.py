"""Self-training: a model in which no edge has much say, and a labelled node's edges no more."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from advgraph.core.errors import InputError, at_least
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.victims.components import Components
from advgraph.poisoning.victims.fields import Hop
from advgraph.poisoning.victims.interface import Trained
from advgraph.poisoning.victims.training import Run

_SCALINGS = 4  # Sinkhorn's steps
_RELIANCE = 3.0  # how much more the votes count, on a graph that says far more than its features


@dataclass(frozen=True)
class SelfTraining:
    """The `selftrain` victim. Its defaults were tuned on Cora-ML and generated graphs.

    1. A ridge classifier is fitted to the labelled nodes' own features, without the graph.
    2. Its beliefs about all nodes are scaled until each class has its share of them, and it is
       fitted again to those. After `warm_up` such rounds, the neighbours' votes join the beliefs.
    3. The answer is that classifier's logits, plus the neighbours' votes.

    Validation labels give the classes' shares, and they choose a simpler model where that is
    clearly better. Nothing is fitted to them.
    """

    rank: int = 384  #: principal components of the features that are kept
    penalty: float = 1.0  #: the ridge penalty, in units of the leading components' mean variance
    warm_up: int = 2  #: rounds without the graph
    rounds: int = 3  #: rounds with it
    sharpness: float = 3.0  #: what standardised logits are multiplied by to make beliefs
    loyalty: float = 0.3  #: the weight of a node's own belief beside its neighbours' votes
    damping: float = 8.0  #: added to each degree, so that an edge between quiet nodes is not loud
    trust: float = 4.0  #: the weight of the votes in the answer
    match_shares: bool = True  #: whether beliefs are scaled to the classes' shares

    def __post_init__(self) -> None:
        at_least(1, rank=self.rank)
        at_least(0, warm_up=self.warm_up, rounds=self.rounds)
        positive = self.penalty, self.sharpness, self.loyalty, self.damping
        if not (all(0 < value < math.inf for value in positive) and 0 <= self.trust < math.inf):
            raise InputError(
                "penalty, sharpness, loyalty and damping must be positive, and trust 0 or more."
            )

    def train(self, run: Run, device: torch.device) -> Trained:
        """The model. It trains itself anew on whichever edges it is asked about."""
        if run.variants:
            raise InputError("selftrain has no epochs, so it cannot be trained adversarially.")
        model = _Model(self, run, device)
        model.choose(run.seen(run.graph).edge_index.to(device))
        return Trained(run, run.classes, device, model, through_training=True)


def shared_out(logits: Tensor, shares: Tensor | None) -> tuple[Tensor, Tensor]:
    """The softmax of `logits` plus a bias for each class that gives it its share, and that bias."""
    logits = logits.T.contiguous()  # a softmax over a short last axis is slow
    odds = (logits - logits.detach().amax(0)).clamp_min(-25).exp()
    factors = odds.new_ones(len(odds))
    if shares is not None:
        for _ in range(_SCALINGS):
            factors = shares * odds.shape[1] / (odds @ (factors @ odds).reciprocal())
    return (odds * factors[:, None] / (factors @ odds)).T, factors.log()


def _standard(logits: Tensor) -> Tensor:
    logits = logits - logits.mean(0)
    return logits * (logits.square().mean() + 1e-20).rsqrt()


class _Model:
    def __init__(self, settings: SelfTraining, run: Run, device: torch.device) -> None:
        self.settings, self.run, self.device = settings, run, device
        self.components = Components.of(run.graph.x, settings.rank, device)
        self.train = run.split.train.to(device)
        self.labels = one_hot(run.outputs(run.split.train)).to(device, torch.float32)
        sample = run.outputs(run.split.val if len(run.split.val) else run.split.train)
        counts = sample[sample >= 0].bincount(minlength=len(run.classes)).to(device) + 1
        self.shares = counts / counts.sum()
        variances = self.components.variances
        self.shrink = 1 / (variances + settings.penalty * variances[:64].mean())
        self.teaches, self.trust = True, settings.trust

    def beliefs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's class probabilities, with the labels in place; and the classes' biases."""
        beliefs, bias = shared_out(logits, self.shares if self.settings.match_shares else None)
        return beliefs.index_put((self.train,), self.labels), bias

    def refit(self, rows: Tensor, targets: Tensor) -> Tensor:
        """The logits of a ridge classifier fitted to all nodes; `rows` has orthogonal columns."""
        return _standard(((targets.T @ rows * self.shrink) @ rows.T).T)  # the fast way round

    def start(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What needs no edge: the nodes' components, and the logits before and after warming up."""
        rows = self.components(x)
        weights = self.run.shares(self.run.split.train).to(self.device)[:, None]
        known = rows[self.train]
        gram = known.T @ (weights * known)
        gram = gram + torch.eye(len(gram), device=self.device) * (gram.trace() / len(known) + 1e-12)
        centred = self.labels - (weights * self.labels).sum(0)
        warm = first = _standard(rows @ torch.linalg.solve(gram, known.T @ (weights * centred)))
        for _ in range(self.settings.warm_up):
            warm = _standard(self.refit(rows, self.beliefs(2 * warm)[0]) + first / 2)
        return rows, first, warm

    @cached_property
    def usual_start(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.start(self.run.graph.x)

    def votes(self, edge_index: Tensor, edge_weight: Tensor | None, nodes: int) -> Sparse:
        """V, with 1 / √((d_i + damping)(d_j + damping)) for each edge."""
        graph = Hop.whole(edge_index, edge_weight, nodes)
        weight = graph.S.value * ~graph.is_loop
        return graph.holding(graph.symmetric(weight, self.settings.damping)).S

    def taught(self, rows: Tensor, logits: Tensor, V: Sparse) -> Tensor:
        """The feature-only logits after the rounds with the graph."""
        settings = self.settings
        for _ in range(settings.rounds):
            beliefs = self.beliefs(settings.sharpness * logits)[0] - self.shares
            targets = settings.loyalty * beliefs + V @ (beliefs + V @ beliefs)
            logits = self.refit(rows, targets.index_put((self.train,), beliefs[self.train]))
        return logits

    def answer(self, own: Tensor, V: Sparse, trust: float) -> Tensor:
        """`own` logits plus the votes of neighbours, who have heard their own neighbours."""
        logits = own
        for _ in range(2):
            logits = own + trust * (V @ (self.beliefs(1.5 * logits)[0] - self.shares))
        if self.run.balanced:  # a rare class is to be found as readily as a common one
            return 1.5 * logits + self.beliefs(1.5 * logits)[1] - self.shares.log()
        return logits + self.beliefs(3 * logits)[1] / 3

    def __call__(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> Tensor:
        rows, first, warm = self.usual_start if x is self.run.graph.x else self.start(x)
        V = self.votes(edge_index, edge_weight, len(rows))
        return self.answer(self.taught(rows, warm, V) if self.teaches else first, V, self.trust)

    @torch.no_grad()
    def choose(self, edge_index: Tensor) -> None:
        """Leave the usual model only for one that is two standard errors better on validation."""
        rows, first, warm = self.usual_start
        V, val = self.votes(edge_index, None, len(rows)), self.run.split.val
        own = {True: self.taught(rows, warm, V), False: first}
        answers, weights = self.run.outputs(val), self.run.shares(val)

        def right(teaches: bool, trust: float) -> Tensor:
            return weights * (self.answer(own[teaches], V, trust).argmax(1).cpu()[val] == answers)

        usual, best = right(True, self.trust), 0.0
        for option in product(own, (0, self.trust, _RELIANCE * self.trust)):
            gain = right(*option) - usual
            if gain.sum() > max(best, 2 * gain.norm()):
                (self.teaches, self.trust), best = option, float(gain.sum())
