"""Named arrays in `.npz` and `.mat` files. Nothing is unpickled."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from advgraph.core.errors import InputError
from advgraph.poisoning.graphs.canonical import Graph, check_size, make_graph
from advgraph.poisoning.graphs.labels import as_classes, check_classes, label_name
from advgraph.poisoning.graphs.readers.options import LABELS, Options, key, named, usual, usual_ends
from advgraph.poisoning.graphs.splits import PART_NAMES

SUFFIXES = (".npz", ".mat")
MAX_BYTES = 2**33
_EDGES = (
    "adj",
    "adjmatrix",
    "adjacency",
    "adjacencymatrix",
    "edgeindex",
    "edges",
    "edgelist",
    "network",
    "homo",
    "a",
    "w",
    "net",
    "graph",
    "links",
)
_FEATURES = (
    "attr",
    "attrmatrix",
    "attributes",
    "attrs",
    "nodeattr",
    "nodeattrs",
    "x",
    "features",
    "nodefeatures",
    "feature",
    "feat",
    "feats",
    "nodefeat",
    "nodefeats",
    "fea",
)
_WEIGHTS = ("edgeweight", "edgeweights", "edgeattr", "weight", "weights")
_DAMAGE = (KeyError, ValueError, TypeError, IndexError, OSError, EOFError, NotImplementedError)
_NO_LABELS = (
    "it has no array named labels or y. Name one with --label, or give this file to --edges, "
    "beside a node table"
)

#: Each array by its name, and `None` for one that is pickled.
Arrays = dict[str, Any]


def read_arrays(path: Path, options: Options, quiet: bool = False) -> Graph:
    """Read a graph's edges, labels, features and masks, known by their usual names."""
    arrays = _load(path)
    with _layout(path, arrays):
        unused = dict(arrays)
        ignored = [named(list(arrays), name, path, "array") for name in options.ignore]
        if options.label:
            label = named(list(arrays), options.label, path, "array")
        else:
            ends = usual_ends(list(arrays)) or ()
            label = _first([n for n in arrays if n not in ends], (*LABELS, "group"), _NO_LABELS)
        for name in ignored:
            unused.pop(name, None)
        y, names = as_classes(_flat_cells(_take(unused, label)), options.unlabelled)
        check_size(nodes := len(y))
        check_classes(y, names, f"{label} of {path}")
        for name in usual(arrays, ["classnames"]):
            if (given := unused.pop(name)) is not None and given.shape == (max(names) + 1,):
                names = {k: label_name(given[k]) for k in names}
        edges, weighted = _edges(unused, nodes, path)
        ids = _ids(unused, named(list(arrays), options.id, path, "array")) if options.id else None
        masks = _masks(unused)
        x, left_out = _features(unused, nodes)
        graph = make_graph(x, edges, (y, names), ids, weighted, quiet, **masks)
    left_out |= dict.fromkeys(ignored, "as asked")
    return replace(graph, columns=replace(graph.columns, left_out=left_out, label=label))


def read_edges(path: Path, nodes: int) -> tuple[np.ndarray, bool]:
    """Only the edges of a file, as row numbers, and whether they have weights."""
    arrays = _load(path)
    with _layout(path, arrays):
        return _edges(dict(arrays), nodes, path)


def has_labels(path: Path) -> bool:
    """Whether a file holds more than edges."""
    names = list(_load(path))
    return bool(set(usual(names, (*LABELS, *_FEATURES))) - set(usual_ends(names) or ()))


@contextmanager
def _layout(path: Path, arrays: Arrays) -> Iterator[None]:
    """Give any failure the list of the arrays that were found."""
    try:
        yield
    except _DAMAGE as error:
        found = (f"{n} {'(pickled)' if a is None else a.shape}" for n, a in arrays.items())
        raise InputError(
            f"{path} has no layout that can be read: {str(error).rstrip('.')}. "
            f"Its arrays: {', '.join(found) or 'none'}."
        ) from error


def _load(path: Path) -> Arrays:
    try:
        return _mat(path) if path.suffix.lower() == ".mat" else _joined(_npz(path))
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or cannot be read: {error}") from error


def _npz(path: Path) -> Arrays:
    arrays: Arrays = {}
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GiB.")
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            try:
                array = np.lib.format.read_array(archive.open(name), allow_pickle=False)
            except (ValueError, MemoryError) as error:
                if "allow_pickle" not in str(error):
                    raise ValueError(error) from error
                array = None
            arrays[name.removesuffix(".npy")] = array
    return arrays


def _mat(path: Path) -> Arrays:
    from scipy.io import loadmat, matlab

    try:
        if matlab.matfile_version(path)[0] > 1:
            raise ValueError("it is in MATLAB's format 7.3. Save it again with the option -v7.")
        stored = loadmat(path, spmatrix=False)
    except matlab.MatReadError as error:
        raise ValueError(error) from error
    arrays = {name: array for name, array in stored.items() if not name.startswith("__")}
    for name, array in list(arrays.items()):
        if array.dtype.names and array.size == 1:  # a struct
            arrays |= {field: arrays[name][field].item() for field in array.dtype.names}
            del arrays[name]
    return arrays


def _joined(arrays: Arrays) -> Arrays:
    """Put together each sparse matrix that is stored as `adj_data`, `adj_indices` and so on."""
    for name in [name for name in arrays if re.fullmatch(r"(.*[._])?(indptr|row)", name)]:
        prefix = name.removesuffix("indptr").removesuffix("row")
        if f"{prefix}shape" not in arrays or f"{prefix}data" not in arrays:
            continue
        shape, data = tuple(arrays.pop(f"{prefix}shape").tolist()), arrays.pop(f"{prefix}data")
        check_size(shape[0], features=shape[1])
        by_column = label_name(np.asarray(arrays.pop(f"{prefix}format", "")).item()) == "csc"
        if name.endswith("row"):
            matrix = sp.coo_array((data, (arrays.pop(name), arrays.pop(f"{prefix}col"))), shape)
        else:
            parts = data, arrays.pop(f"{prefix}indices"), arrays.pop(name)
            matrix = (sp.csc_array if by_column else sp.csr_array)(parts, shape)
            matrix.check_format()
        arrays.pop(f"{prefix}_is_array", None)
        arrays[prefix[:-1] or "adjacency"] = matrix
    return arrays


def _first(names: list[str], keys: tuple[str, ...], problem: str) -> str:
    if not (found := usual(names, keys)):
        raise ValueError(problem)
    return found[0]


def _take(unused: Arrays, name: str) -> Any:
    if (array := unused.pop(name)) is None:
        raise ValueError(f"{name} is pickled, which could run code. Save it as plain arrays")
    return array


def _flat_cells(array: Any) -> Any:
    """MATLAB wraps each text of a cell array in an array of its own."""
    if array.dtype != object:
        return array
    return np.array([np.ravel(cell)[0] if np.size(cell) else "" for cell in array.ravel()], object)


def _ids(unused: Arrays, name: str) -> np.ndarray:
    ids = np.array([label_name(each) for each in _flat_cells(_take(unused, name)).ravel()], object)
    if not pd.Index(ids).is_unique:
        raise ValueError(f"{name} repeats an id")
    return ids


def _edges(unused: Arrays, nodes: int, path: Path) -> tuple[np.ndarray, bool]:
    weights = [unused.pop(name) for name in usual(unused, _WEIGHTS)]
    weighted = any(each is None or (each != 1).sum() for each in weights)
    square = [name for name, a in unused.items() if a is not None and a.shape == (nodes, nodes)]
    if not usual(unused, _EDGES) and (ends := usual_ends(list(unused))):
        name, array = ends[0], np.stack([_take(unused, end).ravel() for end in ends])
    else:
        unknown = [name for name in square if not usual([name], _FEATURES)]
        problem = "it has no adjacency matrix named adj, and no edge list named edges"
        only = len(unknown) == 1 and not usual(unused, _EDGES)
        array = _take(unused, name := unknown[0] if only else _first([*unused], _EDGES, problem))
    if array.shape == (nodes, nodes):
        matrix = sp.coo_array(array)
        matrix.eliminate_zeros()
        return np.stack(matrix.coords), bool((matrix.data != 1).any())
    if sp.issparse(array) or array.ndim != 2 or (len(array) != 2 and array.shape[1] not in (2, 3)):
        raise ValueError(f"{name} is neither a {nodes} × {nodes} matrix nor a list of pairs")
    rows = array if len(array) == 2 else array.T
    pairs = rows[:2].astype(np.int64)
    if (pairs != rows[:2]).any():
        raise ValueError(f"{name} must hold whole row numbers")
    matlab = path.suffix.lower() == ".mat" and array.dtype.kind == "f"
    from_one = pairs.size and pairs.min() >= 1 and (pairs.max() == nodes or matlab)
    return pairs - int(from_one), weighted or len(rows) == 3


def _masks(unused: Arrays) -> Arrays:
    masks = {}
    for name in list(unused):
        word = re.sub(r"masks?|idx|index|indices|ids|nodes", "", key(name))
        if word in PART_NAMES and unused[name] is not None:
            masks[f"{PART_NAMES[word]}_mask"] = np.atleast_1d(np.squeeze(unused.pop(name)))
    return masks


def _features(unused: Arrays, nodes: int) -> tuple[Any, dict[str, str]]:
    """The features, and the other arrays that might describe the nodes."""
    shaped = [n for n, a in unused.items() if a is not None and nodes in a.shape]
    shaped = [name for name in shaped if unused[name].dtype.kind in "biuf"]
    wide = [n for n in shaped if unused[n].ndim == 2 and min(unused[n].shape) > 1]
    wide = [name for name in wide if unused[name].shape != (nodes, nodes)]
    chosen = usual(unused, _FEATURES)[:1]
    if not chosen and len(wide) > 1:
        raise ValueError(f"the features may be {' or '.join(wide)}. Leave some out with --ignore")
    left_out = {name: "not the features" for name in shaped if name not in (chosen or wide)}
    if not (chosen := chosen or wide):
        return None, left_out | {name: "pickled" for name, a in unused.items() if a is None}
    x = _take(unused, chosen[0])
    return x.T if x.shape[0] != nodes and x.shape[-1] == nodes else x, left_out
