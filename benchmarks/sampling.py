"""Time per effective sample of a Bayesian head, beside hamiltorch where it is installed.

Both samplers get the same posterior, starts, first guess at the mass, warm-up and trajectory
lengths. Warm-up is timed too. The effective sample size is the median over 50 rows' logits.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from advgraph.bayes.diagnostics import diagnose
from advgraph.bayes.heads import Problem, prepare_head
from advgraph.bayes.hmc import has_hamiltorch, sample
from advgraph.bayes.leapfrog import Target
from benchmarks.harness import Row, clock

CHAINS = 16
# hamiltorch runs chains in turn, so its cost per sample does not depend on their number.
PEER_CHAINS = 2


def _per_sample(
    problem: Problem, target: Target, rows: torch.Tensor, steps: int, sampler: str, chains: int
) -> float:
    results = []
    starts = problem.start.draws[:chains, 0]
    settings = {"draws": 300, "warmup": 150, "steps": steps, "scale": problem.scale}
    seconds, _ = clock(
        lambda: results.append(sample(target, starts, sampler=sampler, **settings)), 1
    )
    logits = replace(problem.start, draws=results[0].draws).logits(rows)
    return seconds / float(np.median(diagnose(logits).ess))


def measure() -> Iterator[Row]:
    if not has_hamiltorch():
        return
    generator = torch.Generator().manual_seed(0)
    for count, hidden, steps in ((600, 0, 5), (600, 16, 32), (5000, 0, 5)):
        causes = torch.randn(count, 6, generator=generator)
        x = (causes @ torch.randn(6, 32, generator=generator)).relu()
        chance = (2 * causes[:, 0] + causes[:, 1] * causes[:, 2]).sigmoid()
        y = torch.rand(count, generator=generator) < chance
        problem = prepare_head(x, y, hidden=hidden, chains=CHAINS)
        ours = _per_sample(problem, problem.target, x[:50], steps, "batched", CHAINS)
        peers = {
            "hamiltorch": Target.by_autograd(problem.target.log_density),
            "hamiltorch, given our gradient": problem.target,
        }
        size = f"{len(problem.scale)} weights, {count:,} rows"
        for peer, target in peers.items():
            theirs = _per_sample(problem, target, x[:50], steps, "hamiltorch", PEER_CHAINS)
            yield Row("HMC, one effective sample", "function", size, ours, peer, theirs)
