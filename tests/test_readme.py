"""The figures that the README quotes are those that the chapters recorded."""

import re
import tomllib
from numbers import Real

import nbformat
import pytest
import yaml

import advgraph
from advgraph.core.record import read_records
from advgraph.runs.book.markup import LINK
from advgraph.runs.book.sources import ROOT

NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
FIGURE = re.compile(rf"{NUMBER} ± {NUMBER}|{NUMBER}(?=%| times| points| [GM]B)|\d+\.\d+")


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def numbers(text):
    return [float(each.replace(",", "")) for each in re.findall(NUMBER, text)]


def evidence(path):
    """The numbers in each row of a chapter's tables, and in each line of its computed prose."""
    if path.suffix != ".ipynb":
        text = path.read_text(encoding="utf-8")
        included = [evidence(path.parent / name) for name in re.findall(r"{include} (\S+)", text)]
        return [numbers(line) for line in text.splitlines()] + [row for t in included for row in t]
    notebook = nbformat.read(path, 4)
    rows = [
        [
            n
            for v in row
            for n in ([abs(v), abs(100 * v)] if isinstance(v, Real) else numbers(str(v)))
        ]
        for _, table in read_records(notebook)
        for row in table.to_numpy(object)
    ]
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    said = "\n".join(output.get("data", {}).get("text/markdown", "") for output in outputs)
    return rows + [numbers(line) for line in said.splitlines()]


def supports(row, figure):
    """Whether one row holds the figure, with its spread if it has one, at the digits quoted."""
    return all(
        any(
            abs(value - numbers(part)[0]) <= 0.5001 / 10 ** len(part.partition(".")[2])
            for value in row
        )
        for part in figure.split(" ± ")
    )


def unsupported(text):
    """The figures that no page linked beside them holds. A table may use the links above it."""
    above = []
    for block in re.split(r"\n\n+|\n(?=- )", text):
        pages = [ROOT / link[2] for link in LINK.finditer(block)]
        rows = [row for page in pages + above * block.startswith("|") for row in evidence(page)]
        figures = FIGURE.findall(re.sub(r"\]\([^)]*\)|`[^`]*`", "", " ".join(block.split())))
        yield from (f for f in figures if not any(supports(row, f) for row in rows))
        above = pages


@pytest.mark.parametrize("section", ["Findings", "Limits"])
def test_every_figure_is_in_the_page_that_it_links_to(section):
    text = read("README.md").split(f"\n## {section}\n")[1].split("\n## ")[0]
    assert list(unsupported(text)) == []


def test_a_wrong_or_unsourced_figure_is_noticed():
    chapter = "notebooks/detection/spike_and_slab.ipynb"
    _, table = read_records(nbformat.read(ROOT / chapter, 4))[0]
    mean, deviation = table.iloc[0, -2:]
    right, wrong = f"{mean:.2f} ± {deviation:.1f}", f"{mean + 0.01:.2f} ± {deviation:.1f}"
    text = f"- {right} and {wrong} in [it]({chapter})\n- {right}"
    assert list(unsupported(text)) == [wrong, right]


def test_the_version_is_the_same_everywhere():
    assert yaml.safe_load(read("CITATION.cff"))["version"] == advgraph.__version__
    assert re.search(r"(?m)^## (\S+)", read("CHANGELOG.md"))[1] == advgraph.__version__


def test_the_python_version_is_the_same_everywhere():
    version = read(".python-version").strip()
    assert tomllib.loads(read("pyproject.toml"))["project"]["requires-python"] == f">={version}"
    assert f"python={version}" in yaml.safe_load(read("environment.yml"))["dependencies"]
    assert all(f"Python {version}" in read(n) for n in ("README.md", "Makefile", "book/install.md"))
