import subprocess
import sys
from pathlib import Path


def test_a_command_that_imports_pyg_prints_no_library_noise(tmp_path):
    command = [Path(sys.executable).with_name("advgraph"), "attack", "demo:400", "--out", tmp_path]
    run = subprocess.run([*command, "--method", "prbcd", "--queries", "5"], capture_output=True)
    assert run.returncode == 0, run.stderr
    assert b"leaked" not in run.stderr and b"Warning" not in run.stderr
