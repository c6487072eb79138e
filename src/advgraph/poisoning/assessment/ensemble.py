"""The attacks whose worst result counts. Those that do not depend on the model are shared."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from advgraph.core.digests import digest, source_digest
from advgraph.poisoning.assessment.models import Model, Tensors, remember
from advgraph.poisoning.assessment.passage import among_old, similarity
from advgraph.poisoning.attacks.adaptive import adaptive
from advgraph.poisoning.attacks.dispatch import attack, flip_budget
from advgraph.poisoning.attacks.threat import Threat
from advgraph.poisoning.engine.prepared import Prepared
from advgraph.poisoning.engine.sparse import Sparse
from advgraph.poisoning.graphs.canonical import edge_pairs
from advgraph.poisoning.graphs.changes import Changes, apply_changes
from advgraph.poisoning.graphs.flips import Flips
from advgraph.poisoning.victims.interface import Trained

#: What each attack does, under its name in the results.
ATTACKS = {
    "random": "Random changes: the floor that any real attack should beat.",
    "ridge": "The ridge attack, which misleads a stand-in model that is trained by a formula.",
    "ridge-neighbours": "Ridge, leaving the training nodes' own edges alone.",
    "ridge-training": "Ridge, changing only the training nodes' edges.",
    "ridge-similar": "Ridge, adding only edges whose ends are as alike as those of a typical edge.",
    "ridge-confined": "Ridge, adding only edges that the model lets through.",
    "transfer": "The gradients of a GCN that stands in for the model.",
    "gradients": "The model's own gradients.",
}
GRADIENTS = ("ok", "masked", "missing")


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The attacks for one seed and one budget.

    Attributes:
        gcn: A plain GCN on the seed's split. It gives the graph, the seed and the device too.
        budget: The most flips, as a share of the edges.
        threat: `targets`, `controlled`, `inject` and `features`, as `attack` takes them.
    """

    gcn: Model
    budget: float
    threat: dict[str, Any] = field(repr=False)

    @property
    def flips(self) -> int:
        """The most flips."""
        return flip_budget(self.gcn.run.graph, self.budget)

    @cached_property
    def _identity(self) -> str:
        run, graph = self.gcn.run, self.gcn.run.graph
        data = graph.x, graph.edge_index, graph.y, run.split.train, run.seed
        code = source_digest(attack), torch.__version__, self.gcn.device.type
        return digest(data, code, self.flips, self.threat)

    def _kept(self, model: Model, name: str, compute: Callable[[], Tensors]) -> Tensors:
        """The result of an attack that depends on `model`."""
        return remember(model.identity, (self._identity, source_digest(Ensemble), name), compute)

    def _attack(self, method: str, **settings: Any) -> Tensors:
        run, device = self.gcn.run, self.gcn.device
        given = {"seed": run.seed, "device": device, **self.threat, **settings}
        changes = attack(run.graph, run.split, method, self.budget, **given).changes
        return replace(changes, flips=changes.flips.net()).tensors()

    @cached_property
    def _shared(self) -> dict[str, Changes]:
        graph = self.gcn.run.graph
        cosines = similarity(Sparse.from_tensor(graph.x), "cosine", edge_pairs(graph))
        variants: dict[str, dict[str, Any]] = {"random": {"method": "random"}}
        variants["ridge"] = {"method": "ridge"}
        free = self.threat["targets"] is None and self.threat["controlled"] is None
        if self.flips and free and not self.threat["inject"]:
            variants["ridge-neighbours"] = {"method": "ridge", "anchors": "neighbours"}
            if 4 * len(self.gcn.run.split.train) > graph.num_nodes:  # else plain ridge does this
                variants["ridge-training"] = {"method": "ridge", "anchors": "train"}
        if self.flips and (typical := min(float(cosines.median()), 0.99)) > 0:
            variants["ridge-similar"] = {"method": "ridge", "min_cosine": round(typical, 4)}

        def made(options: dict[str, Any]) -> Tensors:
            return remember(self._identity, options, lambda: self._attack(**options))

        return {name: Changes.from_tensors(made(options)) for name, options in variants.items()}

    def _descend(self, model: Trained) -> Tensors:
        """Flips that follow a model's gradients, beside ridge's features and new nodes."""
        run, device = self.gcn.run, self.gcn.device
        rest = replace(self._shared["ridge"], flips=Changes().flips)
        graph, labels = run.graph, None
        targets, controlled = self.threat["targets"], self.threat["controlled"]
        if len(rest.values) or len(rest.injected):
            labels, graph = model.predict(graph), apply_changes(graph, rest)
            model = replace(model, run=replace(model.run, graph=graph))
            old, new = torch.arange(graph.num_nodes).tensor_split([len(labels)])
            targets = old[~torch.isin(old, run.split.train)] if targets is None else targets
            if len(new):
                controlled = new if controlled is None else torch.cat([controlled, new])
        known = Prepared.of(graph, run.split.train, device)
        threat = Threat(known, self.flips, seed=run.seed, targets=targets, controlled=controlled)
        found = adaptive(threat, model, labels=labels)
        state = torch.tensor(GRADIENTS.index(found.gradients))
        return replace(rest, flips=Flips.at_once(found.flips.pairs)).tensors() | {"state": state}

    def _stand_in(self, model: Model) -> Trained:
        """The GCN, made to see only the edges that `model` lets through."""
        judge = among_old(model.exposed.lets_through, model.run.graph.num_nodes)
        return replace(self.gcn.exposed, run=replace(self.gcn.run, screen=lambda *_: judge))

    def against(self, model: Model) -> tuple[dict[str, Changes], str]:
        """The changes of each attack on `model`, and which of `GRADIENTS` its own are."""
        if not self.flips or model.victim == "mlp":
            return self._shared, "ok"

        def own_gradients(of: Model) -> Tensors:
            return self._kept(of, "gradients", lambda: self._descend(of.exposed))

        found = {"gradients": own_gradients(model)}
        state = GRADIENTS[int(found["gradients"]["state"])]
        if state == "missing":
            del found["gradients"]
        elif model.rule:
            state = "masked"
        if model.selective:
            found["ridge-confined"] = self._kept(
                model, "confined", lambda: self._attack("ridge", allowed=model.exposed.lets_through)
            )
        if model.selective and state != "ok":
            found["transfer"] = self._kept(
                model, "transfer", lambda: self._descend(self._stand_in(model))
            )
        elif model.identity != self.gcn.identity:
            found["transfer"] = own_gradients(self.gcn)
        attacks = self._shared | {name: Changes.from_tensors(each) for name, each in found.items()}
        return {name: attacks[name] for name in ATTACKS if name in attacks}, state
