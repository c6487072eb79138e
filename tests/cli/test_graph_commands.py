import json
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image

from advgraph.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["advgraph", *line.split()])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, capsys.readouterr().out

    return command


def test_attack_then_evaluate_and_audit_its_files(run, tmp_path):
    code, printed = run("attack demo --out a --method ridge --queries 2 --largest-component")
    assert not code and Image.open(tmp_path / "a/report.png").width > 500
    summary = json.loads((tmp_path / "a/summary.json").read_text())
    flips = pd.read_csv(tmp_path / "a/flips.csv")
    assert list(flips) == ["query", "source", "target", "action"] and len(flips) == summary["flips"]
    assert summary["metrics"]["poisoning_mcr"] > summary["metrics"]["clean_mcr"]
    # The ids are rows of the whole graph, so the files also fit it.
    files = "demo --flips a/flips.csv --split a/split.csv"
    code, scored = run(f"evaluate {files} --largest-component")
    assert not code and scored in printed
    assert "Flagged" in run(f"audit {files}")[1]
    assert "No sign" in run("audit demo --split a/split.csv")[1]


def test_a_users_attack_by_name_without_scoring_or_flips(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def one(graph, train, budget, seed):\n    return train[:2, None]\n"
    )
    assert not run("attack demo:200 --out a --method mine:one --no-evaluate")[0]
    assert len(pd.read_csv("a/flips.csv")) == 1
    assert not run("attack demo:200 --out a --budget 0 --split a/split.csv")[0]
    assert pd.read_csv("a/flips.csv").empty
    assert not run("evaluate demo:200 --flips a/flips.csv --split a/split.csv")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nowhere", "No graph 'nowhere'"),
        ("demo --budget 10", "share of the edges"),
        ("demo --victim gnc", "Unknown victim"),
        ("demo --split none.csv", "No split"),
    ],
)
def test_a_users_error_is_one_message(run, options, message):
    code, _ = run(f"attack --out a {options}")
    assert message in code and "\n" not in code


def test_the_commands_load_without_torch():
    check = "import sys, advgraph.cli; print({'torch', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
