"""From labels as people write them to class numbers."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor

from advgraph.core.errors import InputError

UNLABELLED = -1
#: What people and programs write for "no label", in any letter case. As an id, each is a name.
NO_LABEL = (
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "unknown",
    "unlabelled",
    "unlabeled",
    "?",
    "\\n",
    "-1",
)
_MANY_CLASSES = 20

#: Each node's class number, and each class's name.
Classes = tuple[Tensor, dict[int, str]]


def label_name(value: object) -> str:
    """One spelling for a label: `1`, `1.0` and `+1` are all `1`, and a missing value is empty."""
    if value is None or value is pd.NA or value != value:
        return ""
    text = value.decode() if isinstance(value, bytes) else str(value)
    whole, _, decimals = (text := text.strip()).replace(",", ".").partition(".")
    if whole.lstrip("+-").isdecimal() and not decimals.strip("0") and len(decimals) != 3:
        return whole.removeprefix("+")
    return text


def classes_of(labels: Any, unlabelled: Collection[str] | None = None) -> Classes:
    """Number the labels in sorted order, with −1 for an unlabelled node.

    Args:
        labels: Text or numbers, one for each node.
        unlabelled: The labels that mean "none", besides the empty one. By default `NO_LABEL`,
            except that −1 is a class when the only other one is +1.
    """
    codes, values = pd.factorize(pd.Series(labels), use_na_sentinel=False)
    names = pd.Series([label_name(value) for value in values], dtype=object).str.normalize("NFC")
    if unlabelled is None:
        missing = names.str.lower().isin(["", *NO_LABEL])
        if set(names[~missing]) == {"1"}:
            missing &= names != "-1"
    else:
        missing = names.isin(["", *map(label_name, unlabelled)])
    numbers, classes = pd.factorize(names.mask(missing), sort=True)
    return torch.tensor(numbers[codes]).long(), dict(enumerate(classes))


def as_classes(y: Any, unlabelled: Collection[str] | None = None, named: Any = None) -> Classes:
    """Class numbers from an array of any library: numbers, text, or one 0/1 column for each class.

    Whole numbers from 0 keep their values, and any `named` earlier keep their names.
    """
    y = y.detach().cpu().to_dense() if isinstance(y, Tensor) else y
    y = np.asarray(y.toarray() if sp.issparse(y) else y)
    if y.ndim == 2 and min(y.shape) > 1 and y.dtype.kind in "biuf":
        if ((y != 0) & (y != 1)).any() or (y.sum(1) > 1).any():
            raise InputError(
                f"The labels have shape {y.shape}, but a node can have one class only."
            )
        y = np.where(y.any(1), y.argmax(1), UNLABELLED)
    if y.ndim == 0 or y.size != max(y.shape):
        raise InputError(f"y must hold one class for each node, and has shape {y.shape}.")
    y = y.ravel()
    if y.dtype.kind not in "iuf" or unlabelled is not None:
        return classes_of(y, unlabelled)
    whole = np.nan_to_num(y, nan=UNLABELLED, posinf=0.5, neginf=0.5)
    if (whole != np.round(whole)).any():
        raise InputError("y must hold one whole-number class for each node, not a measurement.")
    numbers = np.maximum(whole.astype(np.int64), UNLABELLED)
    present = np.sort(pd.unique(numbers)).tolist()
    if named is None and present == [UNLABELLED, 1] and (y == -1).any():
        return classes_of(y)
    known = named if isinstance(named, dict) else {}
    return torch.from_numpy(numbers), {k: known.get(k, str(k)) for k in present if k >= 0}


def check_classes(y: Tensor, names: dict[int, str], source: str = "the labels") -> None:
    """Refuse labels that give a classifier nothing to learn: one class, or a measurement."""
    labelled, count = int((y >= 0).sum()), len(names)
    if count < 2:
        found = f"only one class, {next(iter(names.values()))!r}" if count else "no class"
        raise InputError(
            f"Found {found}, in {source}, and {len(y) - labelled:,} unlabelled nodes. A classifier "
            "needs two classes or more. Check --label and --unlabelled."
        )
    numbers = pd.to_numeric(pd.Series([*names.values()]).str.replace(",", "."), errors="coerce")
    fractions = numbers.notna().all() and (numbers % 1 != 0).any()
    if count > _MANY_CLASSES // 2 and (
        4 * count > labelled or (fractions and count > _MANY_CLASSES)
    ):
        kind = "a measurement" if numbers.notna().all() else "names"
        raise InputError(
            f"Found {count:,} different values among {labelled:,} nodes in {source}, which looks "
            f"like {kind} rather than classes. Name the class column with --label, or group the "
            "values into a few classes."
        )
