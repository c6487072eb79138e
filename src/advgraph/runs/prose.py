"""A Sphinx extension that folds away the code of computed prose, so that no one reads it twice."""

import json
import re
from typing import Any

_SAY = re.compile(r'^ *say\((?:f?""".*?"""\)|\n.*?^ *\)$|[^\n]*)', re.DOTALL | re.MULTILINE)


def is_prose(source: str) -> bool:
    """Say whether most of a cell's source is calls of `advgraph.runs.chapter.say`."""
    return 2 * sum(map(len, _SAY.findall(source))) > len(source)


def setup(app: Any) -> dict[str, bool]:
    """Register the extension."""
    app.connect("source-read", _fold)
    return {"parallel_read_safe": True}


def _fold(app: Any, page: str, source: list[str]) -> None:
    if str(app.env.doc2path(page)).endswith(".ipynb"):
        notebook = json.loads(source[0])
        for cell in notebook["cells"]:
            if cell["cell_type"] == "code" and is_prose("".join(cell["source"])):
                tags = cell["metadata"].get("tags", [])
                cell["metadata"]["tags"] = sorted({*tags, "hide-input"})
        source[0] = json.dumps(notebook)
