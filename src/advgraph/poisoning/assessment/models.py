"""One model on one split: its answers on any graph, kept in the cache so that work resumes."""

import site
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from advgraph.core.cache import cached, cached_many
from advgraph.core.digests import digest, file_digest, source_digest
from advgraph.poisoning.assessment.passage import Rule, among_old, find_rule
from advgraph.poisoning.defences.dispatch import DEFENCES, Defence, defend
from advgraph.poisoning.graphs.changes import Changes, apply_changes
from advgraph.poisoning.victims.interface import Trained
from advgraph.poisoning.victims.trained import VICTIMS, Victim, predictions, train_victims
from advgraph.poisoning.victims.training import Run

Tensors = Mapping[str, Tensor]


def remember(identity: str | None, key: object, compute: Callable[[], Tensors]) -> Tensors:
    """`compute()`, from the cache unless it depends on something that has no `identity`."""
    return compute() if identity is None else cached("assessments", (identity, key), compute)


def _users_code(*named: str | None) -> list[str]:
    """Digests of the packages `named` as `module:function`, and of all modules of the user's own.

    Those are the imported modules outside Python itself, the installed libraries and advgraph.
    """
    packages = {name.partition(":")[0].partition(".")[0] for name in named if name and ":" in name}
    installed = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    files = set()
    for name, module in list(sys.modules.items()):
        package, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or package == "advgraph":
            continue
        if package in packages or not file.startswith(installed):
            files.add(Path(file))
    return sorted(file_digest(file) for file in files if file.is_file())


@dataclass(frozen=True, eq=False)
class Model:
    """A victim behind a defence, if any, and the clean run that it learns from."""

    name: str
    victim: Victim
    defence: Defence | None
    run: Run
    device: torch.device

    @property
    def own(self) -> bool:
        """Whether any of it is the user's code."""
        return self.victim not in [*VICTIMS] or self.defence not in [None, *DEFENCES]

    @cached_property
    def trained(self) -> Trained:
        """The model trained on the clean graph."""
        run = defend(self.run, self.defence, self.device)
        return train_victims(self.victim, [run], self.device)[0]

    @cached_property
    def _clean_scores(self) -> Tensor:
        return self.trained.scores(self.run.graph)

    @cached_property
    def identity(self) -> str | None:
        """Changes with the data and with all code behind the model; `None` for a live object.

        A user's model may also read files or settings, so its clean outputs count as well.
        """
        if not isinstance(self.victim, str) or not isinstance(self.defence, str | None):
            return None
        run, graph = self.run, self.run.graph
        data = graph.x, graph.edge_index, graph.y, run.split.train, run.split.val, run.seed
        code = source_digest(Model), torch.__version__, self.device.type
        theirs = (self._clean_scores, _users_code(self.victim, self.defence)) if self.own else None
        return digest(data, code, self.victim, self.defence, theirs)

    @cached_property
    def clean(self) -> Tensors:
        """Each node's predicted label and margin on the clean graph.

        The margin is the probability of the node's label, less the largest for another class.
        """

        def compute() -> Tensors:
            classes, odds = self.trained.classes, self._clean_scores.softmax(1)
            right = self.run.graph.y[:, None] == classes
            margin = (odds * right).sum(1) - (odds * ~right).amax(1)
            return {"labels": classes[self._clean_scores.argmax(1)], "margin": margin}

        return remember(self.identity, "clean", compute)

    @property
    def settings(self) -> tuple[str, ...]:
        """A model that arrived trained cannot be poisoned."""
        return ("evasion",) if self.own and not self.trained.retrains else ("poisoning", "evasion")

    @cached_property
    def rule(self) -> Rule | None:
        """The threshold under which a user's model is found to ignore an edge."""
        return find_rule(self.trained) if self.own else None

    @cached_property
    def exposed(self) -> Trained:
        """`trained`, with all that is known about the edges that it ignores."""
        model, graph = self.trained, self.run.graph
        passes = partial(self.rule.passes, graph.x) if self.rule else model.passes
        return replace(model, passes=passes and among_old(passes, graph.num_nodes))

    @cached_property
    def selective(self) -> bool:
        """Whether some edges are known not to reach the model."""

        def compute() -> Tensors:
            random = torch.Generator().manual_seed(0)
            pairs = torch.randint(self.run.graph.num_nodes, (2, 2000), generator=random)
            return {"is": ~self.exposed.lets_through(pairs[:, pairs[0] != pairs[1]]).all()}

        return bool(remember(self.identity, "selective", compute)["is"])

    def answers(self, attacks: Sequence[Changes]) -> list[Tensors]:
        """After each attack, every node's predicted label under each of the `settings`."""

        def compute(missing: Sequence[int]) -> list[Tensors]:
            graphs = [apply_changes(self.run.graph, attacks[at]) for at in missing]
            found = {"evasion": [self.trained.predict(graph) for graph in graphs]}
            if "poisoning" in self.settings:
                runs = [replace(self.run, graph=graph) for graph in graphs]
                jobs = [(defend(run, self.defence, self.device), [run.graph]) for run in runs]
                found["poisoning"] = [
                    each for (each,) in predictions(self.victim, jobs, self.device)
                ]
            return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]

        if self.identity is None:
            return compute(range(len(attacks)))
        if self.own and len(attacks) > 1:  # these train one at a time, so each is kept at once
            return [self.answers([each])[0] for each in attacks]
        keys = [(self.identity, each.tensors()) for each in attacks]
        return [*cached_many("assessments", keys, compute)]
