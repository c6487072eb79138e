import nbformat
import pytest


@pytest.fixture
def make_notebook(tmp_path):
    """Write a notebook whose first cell holds its parameters."""

    def make(parameters, *cells, path="study.ipynb"):
        v4 = nbformat.v4
        notebook = v4.new_notebook(
            cells=[
                v4.new_markdown_cell("# A study"),
                v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}),
                *map(v4.new_code_cell, cells),
            ],
            metadata={
                "kernelspec": {"name": "python3", "display_name": "Python", "language": "python"},
                "language_info": {"name": "python"},
            },
        )
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, tmp_path / path)
        return tmp_path / path

    return make
