"""The ridge attack: poison a regularised classifier whose training is a formula."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from advgraph.core.errors import InputError, choose
from advgraph.poisoning.attacks.candidates import BlockTest, Candidates, capacity
from advgraph.poisoning.attacks.feature_edits import FeatureEdits
from advgraph.poisoning.attacks.threat import Step, Threat
from advgraph.poisoning.engine.closed_form import RidgeModel, compact
from advgraph.poisoning.engine.meta import Labelled
from advgraph.poisoning.engine.similarity import jaccard, unit_rows, word_sets
from advgraph.poisoning.engine.sparse import Sparse, block_width

# Added to each share, so that a feature of one node does not drown the others.
_RAREST = 0.005
# Once this share of the nodes is labelled, one label counts for little and any node is an anchor.
_MANY_LABELS = 0.25
# The clean model's guesses are better once they are smoothed over the graph.
_PAGERANK_STEPS, _RESTART = 4, 0.2


@dataclass(frozen=True)
class RidgeSettings:
    """The ridge attack's settings. The defaults were tuned on Cora-ML and generated graphs."""

    penalty: float = 1.5  #: in units of the clean kernel's mean diagonal
    rarity: float = 0.2  #: a feature is divided by this power of the share of nodes that have it
    sharpness: float = 1.5  #: the spread that the logits are scaled to
    centring: float = 1.0  #: how far `centred` takes out each class's mean logit
    fill: float = 0.2  #: the share of the queries over which the budget is spent
    swap: float = 0.5  #: the share of the changes put up for replacement; it falls linearly to 0
    memory: float = 0.5  #: the weight of earlier queries in a pair's running score
    crowding: float = 1.0  #: flips for one anchor in one query, as a multiple of an even share
    anchors: str = "auto"  #: one end of every flip: `train`, their `neighbours`, `all`, or `auto`
    min_jaccard: float = 0.0  #: add only edges whose ends' features overlap this much
    min_cosine: float = 0.0  #: add only edges whose ends' features have this cosine
    allowed: Callable[[Tensor], Tensor] | None = None  #: which of some (2, k) pairs may be added

    def __post_init__(self) -> None:
        choose("anchors", self.anchors, ("auto", "train", "neighbours", "all"))
        shares = (
            self.rarity,
            self.centring,
            self.fill,
            self.swap,
            self.memory,
            self.min_jaccard,
            self.min_cosine,
        )
        if not all(0 < v < math.inf for v in (self.penalty, self.sharpness, self.crowding)):
            raise InputError("penalty, sharpness and crowding must be positive.")
        if not all(0 <= v <= 1 for v in shares):
            raise InputError(
                "rarity, centring, fill, swap, memory, min_jaccard and min_cosine are from 0 to 1."
            )
        if self.allowed is not None and not callable(self.allowed):
            raise InputError("allowed must be a function from pairs of nodes to a mask.")


def probabilities(logits: Tensor, sharpness: float) -> Tensor:
    """A softmax of logits (classes, nodes) that does not depend on the model's overall scale.

    Each node's logits are divided by the mean of their own spread and of the average node's.
    """
    spread = logits.square().mean(0).add(1e-24).sqrt()
    return (logits * (2 * sharpness / (spread + spread.mean()))).softmax(0)


def centred(threat: Threat, logits: Tensor, strength: float) -> Tensor:
    """Logits (classes, nodes) without most of each class's mean.

    Among many classes, a victim's biases undo changes that only favour one class everywhere.
    Between two, such changes work well, so nothing is taken out.
    """
    share = strength * max(len(logits) - 2, 0) / max(len(logits) - 1, 1)
    return logits - share * threat.middle(logits)


def ridge_loss(logits: Tensor, believed: Tensor, sharpness: float) -> Tensor:
    """The expected accuracy, where `believed` weighs each class of each node, and sums to one."""
    return probabilities(logits, sharpness).flatten() @ believed.flatten()


def ridge(threat: Threat, settings: RidgeSettings) -> Iterator[Step]:
    """Spend the budgets early, then keep swapping the weakest changes for the best unused ones."""
    known, clean = threat.known, threat.adjacency
    x, scale = _stress_rare_features(known.x, settings.rarity, threat.inject)
    data, matrix = Labelled(x, known.train.to(known.device), known.targets), compact(x)
    model = RidgeModel(clean, data, settings.penalty, counts=threat.counts, parts=[matrix])
    fit = partial(
        RidgeModel, data=data, penalty=settings.penalty, unit=model.unit, counts=threat.counts
    )
    believed = _beliefs(threat, model, settings)

    def loss(logits: Tensor) -> Tensor:
        return ridge_loss(centred(threat, logits, settings.centring), believed, settings.sharpness)

    # A new node starts as the twin of a node that matters, and stays so if its edges are tested.
    aimed = data.nodes if threat.targets is None else threat.targets.to(known.device)
    order = torch.randperm(len(aimed), generator=threat.generator)
    twins = aimed[order[torch.arange(threat.inject) % len(aimed)]]
    test = _test_of_pairs(threat, settings, twins)
    flips = Candidates(clean, *_ends(threat, settings), threat.budget, threat.generator, test)
    edits = None
    if threat.inject or threat.features:
        edits = FeatureEdits(threat, twins, test is not None, scale)

    queries, filled_by = _schedule(threat, settings.fill)
    lowest, best = math.inf, (flips.held, edits.changes() if edits else None)
    for query in replace(threat, queries=queries).clock("Ridge"):
        before, rest = flips.held, edits.changes() if edits else None
        if query > 1 or threat.inject:
            parts = edits.parts(matrix) if edits else [matrix]
            model = fit(clean.flip(flips.pairs(before)), parts=parts)
        effects, value = model.gradient(loss)
        if (reached := float(value)) < lowest and query > filled_by:
            lowest, best = reached, (before, rest)
        if query == queries > filled_by + 2:  # no query is left to check another swap
            flips.held, rest = best
        else:
            share, filled = settings.swap * (1 - (query - 1) / queries), min(query / filled_by, 1)
            flips.score(effects, settings.memory)
            flips.exchange(math.ceil(filled * threat.budget), share, settings.crowding)
            if edits:
                edits.exchange(effects, math.ceil(filled * threat.features), share, settings.memory)
                rest = edits.changes()
        del model, effects  # before the next are made
        yield Step(flips.difference(before), {"loss": reached}, rest)


def _schedule(threat: Threat, fill: float) -> tuple[int, int]:
    """The queries worth making, which are few for a few changes, and the one that ends the fill."""
    changes = max(threat.budget, threat.features, 1)
    queries = min(threat.queries, changes + 10 * threat.inject + 3)
    return queries, min(max(1, round(fill * threat.queries)), changes)


def _stress_rare_features(x: Sparse, power: float, new_nodes: int) -> tuple[Sparse, Tensor]:
    """Adam takes steps of one size for rare and common features, so a victim leans on the rare.

    Returns:
        The scaled features, with an empty row for each new node, and each column's factor.
    """
    scale = (x.col.bincount(minlength=x.width) / len(x) + _RAREST).pow(-power)
    indptr = torch.cat([x.indptr, x.indptr[-1].expand(new_nodes)])
    return Sparse(indptr, x.col, x.value * scale.index_select(0, x.col), x.width), scale


def _beliefs(threat: Threat, model: RidgeModel, settings: RidgeSettings) -> Tensor:
    """The weight of each class of each node in the loss: how likely the clean model finds it.

    Only the best guess counts at a target, which is to be turned from one class, and among unequal
    classes, where these chances overrate the rare ones.
    """
    known, logits = threat.known, model.logits[:, : threat.known.graph.num_nodes]
    logits = centred(threat, logits, settings.centring)
    chances = own = probabilities(logits, settings.sharpness).T.contiguous()
    for _ in range(_PAGERANK_STEPS):
        chances = torch.lerp(known.adjacency.S @ chances, own, _RESTART)
    chances /= chances.sum(1, keepdim=True)
    guesses = known.completed(chances.argmax(1))
    if threat.targets is not None or threat.balanced:
        best = one_hot(guesses, len(logits)).to(chances)
        chances = best * chances if threat.targets is None else best
    believed = chances.T * threat.aim(guesses)
    return pad(believed / believed.sum().clamp_min(1e-30), (0, threat.inject))


def _ends(threat: Threat, settings: RidgeSettings) -> tuple[Tensor, Tensor]:
    """The partners and the anchors. Every flip joins one of each."""
    clean, known, kind = threat.adjacency, threat.known, settings.anchors
    everyone, train = torch.arange(clean.nodes, device=known.device), known.train.to(known.device)
    if not threat.budget:
        return everyone[:0], everyone[:0]
    if threat.owned is not None:
        anchors = threat.owned.to(known.device)
        anchors = anchors[torch.isin(anchors, train)] if kind == "train" else anchors
    elif threat.targets is not None and kind in ("auto", "neighbours"):
        # Several targets may be turned at once by misleading the training.
        anchors = threat.targets.to(known.device)
        both = torch.cat([anchors, train]).unique()
        fits = len(both) * clean.nodes <= capacity(clean.nodes, len(both), threat.budget)
        anchors = both if len(anchors) > 1 and fits else anchors
    elif kind == "neighbours":
        anchors = clean.looped.rows(train).col.unique()
    else:
        many = (
            len(train) > _MANY_LABELS * clean.nodes or len(train) * clean.nodes < 4 * threat.budget
        )
        anchors = everyone if kind == "all" or (kind == "auto" and many) else train
    if kind == "neighbours":
        return everyone[~torch.isin(everyone, train)], anchors[~torch.isin(anchors, train)]
    return everyone, anchors


def _test_of_pairs(threat: Threat, settings: RidgeSettings, twins: Tensor) -> BlockTest | None:
    """The settings' limits on added edges, if there are any. A new node is judged as its twin."""
    if not (settings.min_jaccard or settings.min_cosine or settings.allowed):
        return None
    x = threat.known.x
    words, unit = word_sets(x), unit_rows(x)
    sizes = words.row_sums(words.value)
    judged_as = torch.cat([torch.arange(len(x), device=twins.device), twins])

    def dots(matrix: Sparse, rows: Tensor, columns: Tensor) -> Tensor:
        chosen, parts = matrix.rows(rows), columns.split(block_width(x.width))
        return torch.cat([chosen @ matrix.rows(part).dense_columns() for part in parts], 1)

    def test(partners: Tensor, anchors: Tensor) -> Tensor:
        rows, columns = judged_as[partners], judged_as[anchors]
        passed = torch.ones(len(rows), len(columns), dtype=torch.bool, device=rows.device)
        if settings.min_jaccard:
            overlap = jaccard(dots(words, rows, columns), sizes[rows, None], sizes[columns])
            passed &= overlap >= settings.min_jaccard
        if settings.min_cosine:
            passed &= dots(unit, rows, columns) >= settings.min_cosine
        if settings.allowed is not None:
            i, j = passed.nonzero().T
            pairs = torch.stack([rows[i], columns[j]]).cpu()
            answer = torch.as_tensor(settings.allowed(pairs))
            if answer.shape != i.shape or answer.dtype != torch.bool:
                raise InputError("allowed must return one True or False for each pair.")
            passed[i, j] = answer.to(passed.device)
        return passed

    return test
