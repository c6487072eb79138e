"""Reading graphs from `.npz` files and from folders of CSV files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from advgraph.core.errors import InputError
from advgraph.core.tables import read_numbers, read_table, refuse_rows
from advgraph.poisoning.graphs.canonical import check_size, log, sparse_features

MAX_NPZ_BYTES = 2**33
# What people and R write for "no label". As an id, each is an ordinary name.
_NO_LABEL = ["", "na", "n/a", "#n/a", "nan", "null"]


def read_npz(path: Path) -> Data:
    """Read CSR arrays `adj_*`, optional `attr_*` or `attr_matrix`, and `labels`.

    Other entries are left unread, and nothing is unpickled.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_NPZ_BYTES:
                raise ValueError(f"it unpacks to over {MAX_NPZ_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as arrays:
            adjacency, labels = _matrix(arrays, "adj"), arrays["labels"]
            x = torch.tensor(arrays["attr_matrix"]) if "attr_matrix" in arrays else None
            if "attr_data" in arrays:
                features = _matrix(arrays, "attr")
                x = sparse_features(*_entries(features), *features.shape)
        if adjacency.shape != (len(labels), len(labels)):
            raise ValueError(f"adj_shape is {adjacency.shape}, but there are {len(labels)} labels")
    except (KeyError, ValueError, TypeError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a graph in the .npz layout: {error}") from error
    edge_index, weight = _entries(adjacency)
    y = _classes(pd.Series(labels)) if labels.dtype.kind in "US" else torch.tensor(labels)
    return Data(x=x, edge_index=edge_index, edge_weight=weight, y=y)


def _matrix(arrays: np.lib.npyio.NpzFile, name: str) -> sp.coo_array:
    shape = tuple(arrays[f"{name}_shape"].tolist())
    check_size(shape[0])
    matrix = sp.csr_array(
        tuple(arrays[f"{name}_{p}"] for p in ("data", "indices", "indptr")), shape
    )
    matrix.check_format()
    matrix.eliminate_zeros()
    return matrix.tocoo()


def _entries(matrix: sp.coo_array) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(np.stack(matrix.coords)).long(), torch.tensor(matrix.data.astype("float32"))


def _classes(labels: pd.Series) -> torch.Tensor:
    """Number text labels in sorted order, with −1 for an empty one."""
    text = labels.astype(str)
    missing = text.str.lower().isin(_NO_LABEL) | (text == "-1")
    return torch.tensor(pd.factorize(text.mask(missing), sort=True)[0])


def read_folder(folder: Path) -> Data:
    """Read `nodes.csv` (`id,label`, then features) and `edges.csv` (`source,target`)."""
    files = {path.name.lower(): path for path in folder.iterdir()}
    for name in ("nodes.csv", "edges.csv"):
        if name not in files:
            raise InputError(
                f"{folder} needs the files nodes.csv and edges.csv, and has no {name}."
            )
    nodes = read_table(files["nodes.csv"], ["id", "label"])
    check_size(len(nodes))
    refuse_rows(nodes, nodes["id"] == "", "id", "is empty")
    refuse_rows(nodes, nodes["id"].str.normalize("NFC").duplicated(), "id", "is repeated")
    nodes["label"] = nodes["label"].str.normalize("NFC")
    plain = nodes["label"].drop_duplicates().str.normalize("NFKC").str.casefold().str.rstrip(".")
    problem = "is also written in another letter case or spelling"
    refuse_rows(nodes, plain.duplicated(), "label", problem)
    columns = list(nodes.columns.drop(["id", "label"]))
    for name in columns:
        if name.startswith("(column"):
            raise InputError(f"{files['nodes.csv']}: name or delete the nameless {name[1:-1]}.")
    edges = read_table(files["edges.csv"], ["source", "target"])
    ids = nodes["id"].to_numpy(dtype=object)
    if extra := list(edges.columns.drop(["source", "target"])):
        log.warning("Edges are unweighted here: ignored the column %s.", ", ".join(extra))
    pairs = torch.stack([node_rows(edges, end, ids) for end in ("source", "target")])
    x, y = torch.from_numpy(read_numbers(nodes, columns)), _classes(nodes["label"])
    loose = y[-1] < 0 and len(y) - 1 not in pairs
    if loose and x[-1].any() and torch.allclose(x[-1], x[:-1].sum(0), rtol=1e-3):
        refuse_rows(nodes, nodes["id"] == ids[-1], "id", "looks like a row of totals. Delete it")
    return Data(x=x, edge_index=pairs, y=y, node_ids=ids)


def node_rows(table: pd.DataFrame, column: str, ids: np.ndarray) -> torch.Tensor:
    """Turn a column of node ids into row numbers, refusing an id that is not among `ids`."""
    known = pd.Index(ids.astype(str)).str.normalize("NFC")  # an accent has two encodings
    rows = known.get_indexer(table[column].astype(str).str.normalize("NFC"))
    refuse_rows(table, pd.Series(rows < 0, table.index), column, "is not a node of the graph")
    return torch.tensor(rows, dtype=torch.long)
