"""Differences between two groups, with errors that allow for an honest graph's quirks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr


@dataclass(frozen=True, eq=False)
class Contrast:
    """A measure on the group under suspicion, against what the others lead one to expect.

    Attributes:
        observed: Its mean in the group.
        shift: How far that lies above the expected mean.
        error: The standard error of `shift`; infinite if there is nothing to compare with.
        influence: Each row's part in that error, which tells how two contrasts are correlated.
    """

    observed: float
    shift: float
    error: float
    influence: np.ndarray

    def z(self, allowance: float = 0.0) -> float:
        """`shift` in standard errors, when honest graphs also stray by about `allowance`."""
        return self.shift / float(np.hypot(self.error, allowance))


def contrast(
    values: np.ndarray, group: np.ndarray, controls: np.ndarray, weights: np.ndarray
) -> Contrast:
    """The coefficient of `group` when `values` are regressed on it and on `controls`.

    Rows of weight zero are left out. The error is the larger of the classical one and White's,
    so that it is right neither only for equal variances nor only for many rows.
    """
    used = weights > 0
    if min((used & group).sum(), (used & ~group).sum()) < 3:
        return Contrast(np.nan, 0.0, np.inf, np.zeros(len(values)))
    root = np.sqrt(weights)[:, None]
    design, both = controls * root, np.column_stack([group, values]) * root
    fitted = np.linalg.pinv(design.T @ design, 1e-10, hermitian=True) @ (design.T @ both)
    apart, rest = (both - design @ fitted).T
    observed = float(np.average(values[group], weights=weights[group]))
    if (spread := apart @ apart) < 1e-6:
        return Contrast(observed, 0.0, np.inf, np.zeros(len(values)))
    shift = apart @ rest / spread
    rest = rest - shift * apart
    influence = apart * rest / spread
    variance = max(influence @ influence, rest[used].var() / spread, 1e-12)
    return Contrast(observed, float(shift), float(variance**0.5), influence)


def pooled(contrasts: Mapping[str, Contrast], allowance: float) -> float:
    """One z-score from several measures that an attack moves the same way (Stouffer's method)."""
    usable = [each for each in contrasts.values() if 1e-5 < each.error < np.inf]
    if not usable:
        return 0.0
    together = sum(each.influence / np.hypot(each.error, allowance) for each in usable)
    variance = np.square(together).sum() + sum(
        allowance**2 / (each.error**2 + allowance**2) for each in usable
    )
    return sum(each.z(allowance) for each in usable) / max(variance, len(usable)) ** 0.5


@dataclass(frozen=True, eq=False)
class Findings:
    """What one kind of audit found.

    Attributes:
        tests: For each measure, its mean where an attack would act, and elsewhere; and a p-value.
        signs: For each sign of an attack, in words, a z-score. Large means that it is present.
        doubt: Why a graph with no such sign still cannot be cleared; empty if it can.
        clearance: What was found if there is neither a sign nor a doubt.
    """

    tests: pd.DataFrame
    signs: dict[str, float]
    doubt: str
    clearance: str


def tabulate(
    contrasts: Mapping[str, Contrast], scores: Mapping[str, float], columns: tuple[str, str]
) -> pd.DataFrame:
    """The table of `Findings.tests`, from each measure's z-score in the direction of an attack."""
    rows = {
        name: (each.observed, each.observed - each.shift, ndtr(-scores[name]))
        for name, each in contrasts.items()
        if np.isfinite(each.error)
    }
    table = pd.DataFrame([*rows.values()], [*rows], [*columns, "p_value"], dtype=float)
    return table.rename_axis("measure")
