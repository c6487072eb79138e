"""A table with a row for each node, whichever format it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from advgraph.core.errors import InputError
from advgraph.core.sheets import is_blank
from advgraph.core.tables import refuse_rows, unguarded
from advgraph.poisoning.graphs.canonical import Graph, check_size, make_graph
from advgraph.poisoning.graphs.labels import Classes, check_classes, classes_of, label_name
from advgraph.poisoning.graphs.nodes import NodeIndex
from advgraph.poisoning.graphs.readers.cells import plain_numbers
from advgraph.poisoning.graphs.readers.columns import TRUTH, Encoded, encode, useless
from advgraph.poisoning.graphs.readers.options import LABELS, Options, key, listed, named, usual
from advgraph.poisoning.graphs.splits import PART_NAMES, PARTS

_CANDIDATE_CLASSES = 100


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The nodes of a graph whose edges are still to come."""

    table: pd.DataFrame
    ids: np.ndarray
    index: NodeIndex
    label: str
    classes: Classes
    features: Encoded
    masks: dict[str, np.ndarray]

    @classmethod
    def of(
        cls, table: pd.DataFrame, id: str | None, options: Options, labels: Sequence[str] = ()
    ) -> NodeTable:
        """Sort the columns of a table in the form of `Sheet.read` by their roles.

        Args:
            table: The nodes.
            id: The column of ids, as text. Without one, they are row numbers from 0.
            options: What the user said.
            labels: Columns that the format uses for the classes, besides the usual ones.
        """
        check_size(len(table))
        names, source = list(table), table.attrs["path"]
        ids = np.arange(len(table)) if id is None else unguarded(table[id]).to_numpy(object)
        index = NodeIndex(ids)
        if id is not None:
            refuse_rows(table, table[id] == "", id, "is empty")
            refuse_rows(table, pd.Series(index.text.duplicated(), table.index), id, "is repeated")
        ignored = [named(names, name, source) for name in options.ignore]
        free = [name for name in names if name != id and name not in ignored]
        masks, parts = _stored_split(table, free)
        if options.label:
            label = named(names, options.label, source)
        else:
            label = _label_column(table, [name for name in free if name not in parts], labels)
        classes = _classes(table, label, options)
        if classes[0][-1] < 0 and key(str(ids[-1])) in ("total", "totals", "sum", "grandtotal"):
            _refuse_last_row(table)
        features = encode(table[[name for name in free if name != label and name not in parts]])
        features.left_out |= dict.fromkeys(ignored, "as asked")
        features.left_out |= dict.fromkeys(parts, "the split, for --split given")
        return cls(table, ids, index, label, classes, features, masks)

    def graph(self, edge_index: Any, weighted: bool = False) -> Graph:
        """The graph with these edges between the table's rows."""
        self._refuse_totals(edge_index)
        x, features = self.features.matrix(), self.features
        masks: dict[str, Any] = self.masks
        graph = make_graph(x, edge_index, self.classes, self.ids, weighted, **masks)
        columns = replace(graph.columns, left_out=features.left_out, label=self.label)
        if not columns.identity:
            names = np.array(features.names, dtype=object)
            columns = replace(columns, names=names, categories=features.categories)
        return replace(graph, columns=columns)

    def _refuse_totals(self, edge_index: Any) -> None:
        last, x = len(self.ids) - 1, next(iter(self.features.blocks), None)
        if not isinstance(x, np.ndarray) or (edge_index == last).any():
            return
        adds_up = x[-1].any() and np.allclose(x[-1], x[:-1].sum(0), rtol=1e-3)
        if self.classes[0][-1] < 0 and adds_up:
            _refuse_last_row(self.table)


def _refuse_last_row(table: pd.DataFrame) -> None:
    last = pd.Series(True, table.index[-1:])
    refuse_rows(table, last, table.columns[0], "looks like a row of totals. Delete it")


def _label_column(table: pd.DataFrame, free: list[str], labels: Sequence[str]) -> str:
    """A column with a usual name, or else the only one that could hold classes."""
    known = [*usual(free, LABELS), *(name for name in labels if name in free)]
    if found := [name for name in known if not _is_caption(table[name])]:
        return found[0]
    usable = [name for name in free if not useless(table[name])]
    few = [name for name in usable if 2 <= table[name].nunique() <= _CANDIDATE_CLASSES]
    if len(usable) == len(few) == 1 or (known and not few):
        return (few or known)[0]
    problem = f"{known[0]} is {useless(table[known[0]])}" if known else "no column is named label"
    raise InputError(
        f"{table.attrs['path']}: {problem}. Name the column of classes with --label"
        + (f": perhaps {listed(few)}." if few else ".")
    )


def _is_caption(column: pd.Series) -> bool:
    """Gephi's `Label` is a node's name, and Neo4j's `_labels` is often the same for all nodes."""
    if len(column) <= 10 or not useless(column):
        return False
    if column.nunique() == 1:
        return str(column.name)[0] in "_:~" or bool(is_blank(column).all())
    return column.dtype == object and (plain_numbers(column.head(100)) == "").mean() > 0.5


def _classes(table: pd.DataFrame, label: str, options: Options) -> Classes:
    column = unguarded(table[label]) if table[label].dtype == object else table[label]
    y, names = classes_of(column, options.unlabelled)
    check_classes(y, names, f"column {label} of {table.attrs['path']}")
    spelled = column[y.numpy() >= 0].drop_duplicates().map(label_name).str.normalize("NFC")
    plain = spelled.drop_duplicates().str.normalize("NFKC").str.casefold().str.rstrip(".")
    refuse_rows(
        table, plain.duplicated(), label, "is also written in another letter case or spelling"
    )
    return y, names


def _stored_split(table: pd.DataFrame, free: list[str]) -> tuple[dict[str, np.ndarray], list[str]]:
    """Masks from one column of parts or from a 0/1 column for each, and the columns' names."""
    for name in usual(free, ("split", "part", "set", "subset", "partition", "fold")):
        parts = table[name].astype(str).str.lower().map(PART_NAMES)
        if parts.notna().any() and (parts.notna() | is_blank(table[name])).all():
            return {f"{part}_mask": (parts == part).to_numpy() for part in PARTS}, [name]
    masks, columns = {}, []
    for name in free:
        word = key(name)
        if word.endswith("mask") and (part := PART_NAMES.get(word.removesuffix("mask"))):
            masks[f"{part}_mask"] = (table[name].astype(str).str.lower().map(TRUTH) == 1).to_numpy()
            columns.append(name)
    return masks, columns
