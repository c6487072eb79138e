import json
import os
import subprocess
import sys

import nbformat
import psutil
import pytest
import torch

from advgraph.runs.kernels.notebook import code_cells, execute, read_notebook
from advgraph.runs.kernels.starting import Kernels


@pytest.fixture(scope="module")
def kernels():
    with Kernels() as source:
        yield source


def printed(result):
    assert result.error is None
    return code_cells(result.notebook)[-1].outputs[0].text


@pytest.mark.parametrize(
    ("cell", "error"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os.kill(os.getpid(), 9)", "kernel died"),
    ],
)
def test_a_run_that_stops_early_has_failed(make_notebook, kernels, tmp_path, cell, error):
    notebook = read_notebook(make_notebook("", "print('before')", cell, "print('after')"))
    result = execute(notebook, {}, kernels, tmp_path)
    assert error in result.error
    cells = code_cells(result.notebook)
    assert cells[1].outputs[0].text == "before\n" and not cells[3].outputs


def test_runs_share_no_state_and_no_random_numbers(make_notebook, kernels, tmp_path):
    cell = """
import os, random, numpy.random, torch
print(hasattr(torch, "mark"), "MARK" in os.environ, torch.get_num_threads())
print(random.random(), numpy.random.rand(), torch.rand(1).item(), os.getpid())
torch.mark = os.environ["MARK"] = "set"
"""
    notebook = read_notebook(make_notebook("", cell))
    first, second = (printed(execute(notebook, {}, kernels, tmp_path)).split() for _ in range(2))
    assert first[:3] == second[:3] == ["False", "False", "1"]
    assert all(a != b for a, b in zip(first[3:], second[3:], strict=True))


def test_figures_are_stored_files_are_closed_and_text_stays_text(make_notebook, kernels, tmp_path):
    text = 'Zoë\\"; raise SystemExit #\n{prefix} $HOME'
    cells = "import matplotlib.pyplot as plt; plt.plot([1]);", "f = open('note', 'wb')"
    notebook = read_notebook(make_notebook("text = ''", *cells, "f.write(text.encode());"))
    result = execute(notebook, {"text": text}, kernels, tmp_path)
    assert "image/png" in code_cells(result.notebook)[2].outputs[0].data
    assert (tmp_path / "note").read_bytes() == text.encode()


@pytest.mark.parametrize("fork", sorted({False, sys.platform == "linux"}))
def test_a_registered_kernel_cannot_shadow_this_interpreter(
    make_notebook, tmp_path, monkeypatch, fork
):
    monkeypatch.setattr("advgraph.runs.kernels.starting._FORK", fork)
    spec = tmp_path / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["false"], "display_name": "x", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    notebook = read_notebook(make_notebook("", "import sys; print(sys.prefix)"))
    with Kernels() as kernels:
        assert printed(execute(notebook, {}, kernels, tmp_path)) == f"{sys.prefix}\n"


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
def test_every_forked_kernel_can_use_cuda(make_notebook, kernels, tmp_path):
    cell = "import torch, torch_geometric, torchvision; print(torch.ones(3).cuda().sum().item())"
    notebook = read_notebook(make_notebook("", cell))
    assert [printed(execute(notebook, {}, kernels, tmp_path)) for _ in range(2)] == ["3.0\n"] * 2


CHAPTER = (
    "rate = 1.0\nseeds = [0]\nfast = True",
    "from advgraph.runs.chapter import begin\nbegin(globals())",
    "print([rate, seeds, fast])",
)


def run_tool(folder, *arguments):
    environment = {**os.environ, "JUPYTER_PREFER_ENV_PATH": "1"}
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_plain_papermill_converts_values_and_refuses_a_misspelt_name(make_notebook, tmp_path):
    command = "papermill", make_notebook(*CHAPTER), "out.ipynb"
    values = "-p", "rate", "1e-3", "-p", "seeds", "[3, 4]", "-p", "fast", "false"
    assert run_tool(tmp_path, *command, *values).returncode == 0
    cells = nbformat.read(tmp_path / "out.ipynb", 4).cells
    assert cells[-1].outputs[0].text == "[0.001, [3, 4], False]\n"
    refused = run_tool(tmp_path, *command, "-p", "sedes", "1")
    assert refused.returncode and "Valid parameters: rate, seeds, fast" in refused.stderr


def test_a_chapter_runs_under_nbval(make_notebook, tmp_path):
    options = "--nbval-lax", "--nbval-current-env", make_notebook(*CHAPTER)
    assert "3 passed" in run_tool(tmp_path, "pytest", *options).stdout


def test_nested_values_arrive_unchanged_in_a_valid_notebook(make_notebook, kernels, tmp_path):
    value = {1: 5.0, "shape": (3, (4,)), "odd": [float("nan"), -float("inf"), "007"]}
    notebook = read_notebook(make_notebook("x = {}\ny = 1 / 4", "print(x); y = 0"))
    result = execute(notebook, {"x": value}, kernels, tmp_path, witness=True)
    assert printed(result) == f"{value}\n" and result.seen.values["y"] == 0.25
    nbformat.validate(json.loads(nbformat.writes(result.notebook), parse_constant=pytest.fail))


def test_a_notebook_may_set_its_threads_before_its_imports(make_notebook, tmp_path, monkeypatch):
    for name in ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    count = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info()[0]['num_threads'])"
    plain = read_notebook(make_notebook("", count))
    own = read_notebook(make_notebook("", "import os; os.environ['OMP_NUM_THREADS'] = '1'", count))
    with Kernels(threads=2) as kernels:
        counts = [printed(execute(each, {}, kernels, tmp_path)) for each in (plain, own)]
    assert counts == [f"{min(2, os.cpu_count())}\n", "1\n"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
def test_subprocesses_work_and_none_outlives_the_kernels(make_notebook, tmp_path):
    cell = """
import multiprocessing, subprocess
with multiprocessing.Pool(1) as pool:
    print(pool.apply(abs, [-3]), subprocess.run(["sh", "-c", "exit 4"]).returncode)
start = ["sh", "-c", "sleep 600 >/dev/null & echo $!"]
for alone in (False, True):
    print(int(subprocess.check_output(start, start_new_session=alone)))
"""
    with Kernels() as kernels:
        result = execute(read_notebook(make_notebook("", cell)), {}, kernels, tmp_path)
        *answers, _, detached = map(int, printed(result).split())
        assert answers == [3, 4]
        left = psutil.Process(detached).parent().children(recursive=True)
    for process in psutil.wait_procs(left, timeout=1)[1]:
        assert process.status() == psutil.STATUS_ZOMBIE


def test_a_long_temporary_folder(make_notebook, tmp_path, monkeypatch):
    (folder := tmp_path / ("t" * 100)).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    notebook = read_notebook(make_notebook("", "import tempfile; print(tempfile.gettempdir())"))
    with Kernels() as kernels:
        assert printed(execute(notebook, {}, kernels, tmp_path)) == f"{folder}\n"
