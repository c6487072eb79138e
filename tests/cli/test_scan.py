import csv
from dataclasses import replace

import typer
from PIL import Image
from typer.testing import CliRunner

from advgraph.cli.scan import scan
from advgraph.patches.scanner import load_scanner


def test_the_exit_code_says_whether_every_file_was_scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(scan)
    replace(load_scanner(device="cpu"), side=64).save("model")
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (90, 60), "grey").save("photos/good.png")
    arguments = ["photos", "--out", "scores.csv", "--pictures", "marked", "--model", "model"]

    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0 and "Scanned 1 of 1, flagged 0" in result.output
    assert Image.open("marked/good.marked.jpg").size == (96, 64)

    (tmp_path / "photos" / "bad.jpg").write_text("hello")
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 1 and "bad.jpg is not a photograph" in result.stderr
    bad, good = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert bad["error"] and good["probability"]
