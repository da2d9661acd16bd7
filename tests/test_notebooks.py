"""Every notebook runs in a real kernel, in a scratch copy of its folder and the examples."""

import json
import shutil

import pytest

from tests.places import EXAMPLES, ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_is_stored_without_outputs(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@each_notebook
def test_runs_quietly_and_shows_each_figure_once(path, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    (tmp_path / "notebooks").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")

    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path / "notebooks", timeout=300)

    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        pictures = sum("image/png" in output.get("data", ()) for output in cell.outputs)
        assert pictures == (".plot(" in cell.source), cell.source
        assert not [output.text for output in cell.outputs if "Warning" in output.get("text", "")]
