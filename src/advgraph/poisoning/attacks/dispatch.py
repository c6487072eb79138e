"""One entry point for every attack."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from advgraph.core.device import Device, resolve_device, seeded
from advgraph.core.errors import InputError, at_least, choose
from advgraph.core.functions import find_function, signature
from advgraph.poisoning.attacks.blind import NoSettings, dice, random_flips
from advgraph.poisoning.attacks.metattack import MetattackSettings, metattack
from advgraph.poisoning.attacks.pgd import PgdSettings, pgd
from advgraph.poisoning.attacks.prbcd import PrbcdSettings, prbcd
from advgraph.poisoning.attacks.ridge import RidgeSettings, ridge
from advgraph.poisoning.attacks.sam import PAPER_K, SamSettings, sam
from advgraph.poisoning.attacks.threat import Step, Threat
from advgraph.poisoning.engine.prepared import Prepared
from advgraph.poisoning.graphs.canonical import MAX_EDGES, Graph, as_data, as_graph, log
from advgraph.poisoning.graphs.changes import Changes
from advgraph.poisoning.graphs.flips import Flips, FlipsLike, as_flips
from advgraph.poisoning.graphs.splits import Split

METHODS: dict[str, Callable[..., Iterator[Step]]] = {
    "sam": sam,
    "ridge": ridge,
    "metattack": metattack,
    "pgd": pgd,
    "prbcd": prbcd,
    "dice": dice,
    "random": random_flips,
}
SETTINGS: dict[Any, Any] = {
    sam: SamSettings,
    ridge: RidgeSettings,
    metattack: MetattackSettings,
    pgd: PgdSettings,
    prbcd: PrbcdSettings,
    dice: NoSettings,
    random_flips: NoSettings,
}
#: The papers' own settings where they differ from the defaults, which always spend the budget.
PAPER: dict[str, dict[str, Any]] = {
    "sam": {"k": PAPER_K},
    "metattack": {"k": 1},
    "pgd": {"top_up": False},
    "prbcd": {"top_up": False},
}
_EDGES_ONLY, _ALL = ("targets", "controlled"), ("targets", "controlled", "inject", "features")
#: The threats that each method takes. A user's own takes `targets` and `controlled`.
THREATS: dict[str, tuple[str, ...]] = {
    "sam": _EDGES_ONLY,
    "ridge": _ALL,
    "metattack": _EDGES_ONLY,
    "pgd": ("targets",),
    "prbcd": ("targets",),
    "dice": _EDGES_ONLY,
    "random": _ALL,
}
#: The most values in the new nodes' rows, and in the dense features that a user's attack gets.
MAX_NEW_VALUES, MAX_DENSE_VALUES = 50_000_000, 1_000_000_000
# The settings with which a method may be unable to spend its budget.
_LIMITING = ("k", "top_up", "anchors", "min_jaccard", "min_cosine", "allowed")

#: One of `METHODS`; or a function `(graph, train, budget, seed) -> flips`, as an object or as
#: `module:function`. Its graph has labels on the training nodes only, and `budget` is a count.
#: Any `targets` and `controlled` reach it by name, as row numbers.
Method = str | Callable[..., FlipsLike]
#: Row numbers, or a mask with an entry for each node.
Nodes = Tensor | Sequence[int]


@dataclass(frozen=True, eq=False)
class Attack:
    """What an attack did.

    Attributes:
        changes: Every flip in order, the changed features and the new nodes.
        trace: One row for each query: how many pairs it flipped, and the method's own numbers.
        settings: The method's settings, defaults included.
        seconds: Wall-clock time.
        budget_flips: How many flips were allowed.
        shortfall: Why fewer were made, as a sentence; empty if the budget was spent.
    """

    changes: Changes
    trace: pd.DataFrame
    settings: dict[str, Any]
    seconds: float
    budget_flips: int
    shortfall: str = ""

    @property
    def flips(self) -> Flips:
        """Every flip, in order."""
        return self.changes.flips

    @property
    def queries(self) -> int:
        """The number of queries used."""
        return len(self.trace)


def flip_budget(graph: Graph, budget: float) -> int:
    """A share of the edges as a number of flips, rounded down."""
    return _share_of(graph.num_edges // 2, budget, "The budget is a share of the edges")


def feature_budget(graph: Graph, share: float) -> int:
    """A share of the non-zero feature values as a number of changes, rounded down."""
    meaning = "features is a share of the non-zero feature values"
    return _share_of(len(graph.x.values()), share, meaning)


def _share_of(total: int, share: float, meaning: str) -> int:
    if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= share <= 1:
        raise InputError(f"{meaning}, from 0 to 1, and {share!r} is not.")
    # 0.29 × 100 is 28.999... in floating point, and must give 29.
    return int(Fraction(float(share)).limit_denominator(10**9) * total)


def attack(
    graph: Graph,
    split: Split,
    method: Method = "sam",
    budget: float = 0.1,
    queries: int = 100,
    seed: int = 0,
    device: Device = None,
    *,
    max_flips: int | None = None,
    targets: Nodes | None = None,
    controlled: Nodes | None = None,
    inject: int = 0,
    features: float = 0.0,
    **settings: Any,
) -> Attack:
    """Choose changes to a graph, seeing features, edges and the labels of `split.train` only.

    Args:
        graph: Any PyG `Data`.
        split: Only its training nodes are used.
        method: `sam`, `ridge`, `metattack`, `pgd`, `prbcd`, `dice`, `random`, or your own.
        budget: The most pairs that may end up changed, as a share of the edges.
        queries: The most gradients that the attack may take.
        seed: Fixes the flips.
        device: By default CUDA when present.
        max_flips: The budget as a number of flips, in place of the share.
        targets: The nodes to turn. By default the attack aims at all nodes outside training.
        controlled: Every flip touches one of these nodes, and only their features may change.
        inject: The number of new nodes. Every flip then touches a new node or a controlled one.
            A new node has as many non-zero features as the average node, within each column's
            range.
        features: The most feature values that may change, as a share of the non-zero ones. Each
            becomes its column's least or greatest value. Replacing a category's value counts as
            two. With `budget=0` no edge changes.
        **settings: Fields of the method's settings class, such as SAM's `k`.
    """
    began, graph = time.perf_counter(), as_graph(graph)
    split.check(graph)
    at_least(1, queries=queries)
    at_least(0, seed=seed, inject=inject, max_flips=0 if max_flips is None else max_flips)
    threat = Threat(
        Prepared.of(graph, split.train, resolve_device(device)),
        flip_budget(graph, budget) if max_flips is None else int(max_flips),
        int(queries),
        int(seed),
        _rows("targets", targets, graph),
        _rows("controlled", controlled, graph),
        int(inject),
        feature_budget(graph, features),
    )
    _check_sizes(threat)
    if features and graph.columns.identity:
        raise InputError("This graph has no features to change.")
    given = {"targets": targets is not None, "controlled": controlled is not None}
    steps, used = _start(method, threat, settings, given | {"inject": inject, "features": features})
    if max_flips is None and budget and not threat.budget:
        log.warning(
            "A budget of %g of %d edges rounds down to no flip.", budget, graph.num_edges // 2
        )
    if features and not threat.features:
        log.warning("A share of %g of the feature values rounds down to none.", features)
    changes, trace = _gather(steps if threat.budget or threat.features or inject else ())
    shortfall = _shortfall(threat, changes, settings)
    return Attack(changes, trace, used, time.perf_counter() - began, threat.budget, shortfall)


def _rows(name: str, nodes: Nodes | None, graph: Graph) -> Tensor | None:
    if nodes is None:
        return None
    rows = np.asarray(nodes.cpu() if isinstance(nodes, Tensor) else nodes)
    if rows.dtype == bool and rows.shape == (graph.num_nodes,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise InputError(f"{name} names no node.")
    if rows.ndim > 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(graph.y):
        raise InputError(f"{name} must be row numbers from 0 to {len(graph.y) - 1}, or a mask.")
    return torch.from_numpy(np.unique(rows).astype(np.int64))


def _check_sizes(threat: Threat) -> None:
    graph = threat.known.graph
    limits = {
        "The seed": (threat.seed, 2**32 - 1),
        "The number of edges and flips": (graph.num_edges // 2 + threat.budget, MAX_EDGES),
        "The number of new nodes": (threat.inject, graph.num_nodes),
        "The number of new nodes × features": (threat.inject * graph.x.shape[1], MAX_NEW_VALUES),
    }
    for name, (count, limit) in limits.items():
        if count > limit:
            raise InputError(f"{name} is {count:,}, and the limit is {limit:,}.")


def _start(
    method: Method, threat: Threat, settings: dict[str, Any], asked: Mapping[str, object]
) -> tuple[Iterator[Step], dict[str, Any]]:
    """The method's queries, none of them made yet, and all of its settings."""
    function = find_function("method", method, METHODS)
    name = next((name for name, each in METHODS.items() if each is function), "")
    for option in asked:
        if asked[option] and option not in THREATS.get(name, _EDGES_ONLY):
            able = " or ".join(other for other in THREATS if option in THREATS[other])
            raise InputError(f"{name or 'Your own attack'} does not take {option}. Use {able}.")
    if not name:
        return _own_attack(function, threat, settings), settings
    defaults = {each.name: each.default for each in fields(SETTINGS[function])}
    for setting, value in settings.items():
        choose(f"setting of {name}", setting, defaults or ["(it has none)"])
        if isinstance(defaults[setting], tuple) and isinstance(value, str):
            settings[setting] = (value,)
        if isinstance(defaults[setting], bool) != isinstance(value, bool):
            raise InputError(f"A setting of {name} has the wrong type: {setting}={value!r}.")
    try:
        chosen = SETTINGS[function](**settings)
    except TypeError as error:
        raise InputError(f"A setting of {name} has the wrong type: {settings}.") from error
    values = {setting: getattr(chosen, setting) for setting in defaults}
    shown = {
        k: getattr(v, "__name__", "a function") if callable(v) else v for k, v in values.items()
    }
    return function(threat, chosen), shown


def _gather(steps: Iterable[Step]) -> tuple[Changes, pd.DataFrame]:
    pairs, rows, rest = [torch.empty(2, 0, dtype=torch.long)], [], Changes()
    for step in steps:
        pairs.append(step.pairs)
        rows.append({"flips": step.pairs.shape[1], **step.numbers})
        rest = step.rest or rest
    table = np.array([[float(value) for value in row.values()] for row in rows] or np.empty((0, 1)))
    index = pd.RangeIndex(1, len(rows) + 1, name="query")
    query = torch.repeat_interleave(torch.tensor([each.shape[1] for each in pairs]))
    flips = Flips(torch.cat([each.cpu() for each in pairs], 1).sort(0).values, query)
    changes = Changes(flips, rest.entries.cpu(), rest.values.cpu(), rest.injected.cpu())
    return changes, pd.DataFrame(table, index, list(rows[0]) if rows else ["flips"])


def _shortfall(threat: Threat, changes: Changes, settings: Mapping[str, Any]) -> str:
    made, sentences = len(changes.flips.net()), []
    if made < threat.budget:
        limiting = [name for name in _LIMITING if name in settings]
        cause = "the method found no more that it may make"
        if limiting:
            cause = f"the setting of {' and '.join(limiting)} allowed no more"
            cause += f" in {threat.queries:,} queries" * ("k" in limiting)
        sentences.append(f"Only {made:,} of the {threat.budget:,} flips were made, as {cause}.")
    if len(changes.values) < threat.features:
        sentences.append(
            f"Only {len(changes.values):,} of the {threat.features:,} feature values were changed, "
            "as no more may be."
        )
    return " ".join(sentences)


def _own_attack(
    function: Callable[..., FlipsLike], threat: Threat, settings: dict[str, Any]
) -> Iterator[Step]:
    known = threat.known
    if known.graph.x.numel() > MAX_DENSE_VALUES:
        raise InputError(
            f"Your own attack gets dense features, here {known.graph.x.numel():,} values, and the "
            f"limit is {MAX_DENSE_VALUES:,}."
        )
    theirs = as_data(known.graph).clone()
    theirs.x = known.graph.x.to_dense()
    nodes = {name: n.clone() for name in _EDGES_ONLY if (n := getattr(threat, name)) is not None}
    inputs = theirs, known.train.clone(), threat.budget, threat.seed
    try:
        signature(function).bind(*inputs, **nodes, **settings)
    except TypeError as error:
        raise InputError(f"Your own attack does not take these arguments: {error}.") from error
    with seeded(threat.seed, known.device):
        flips = as_flips(function(*inputs, **nodes, **settings), known.graph).net()
    if len(flips) > threat.budget:
        raise InputError(f"The attack made {len(flips)} flips, over its budget of {threat.budget}.")
    if not threat.permits(flips.pairs).all():
        raise InputError("The attack flipped a pair that has no controlled node.")
    yield Step(flips.pairs, {})
