"""The notebook, and the code of the manual."""

import re
import shutil
from pathlib import Path

import nbclient
import nbformat
import rankfold
from support import HANG_SECONDS, python

ROOT = Path(__file__).parents[2]


def test_the_notebook_runs_and_shows_the_slow_gpu():
    notebook = nbformat.read(ROOT / "examples/slow_job.ipynb", as_version=4)
    # The kernel listens on files, not on ports.
    client = nbclient.NotebookClient(notebook, timeout=HANG_SECONDS)
    client.km = client.create_kernel_manager()
    client.km.transport = "ipc"
    client.execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert any("Slow GPU" in page and "rank 5" in page for page in pages)
    assert not [output for output in outputs if "Warning" in output.get("text", "")]


def test_the_manuals_code_runs(captures):
    shutil.copytree(captures, "captures")
    shutil.copytree(rankfold.demo("healthy", steps=6, faults=[]), "yesterday")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    assert "slow_gpu [5]" in python("\n".join(blocks))
