import ast
from pathlib import Path

import pytest

import heap
import msa
from tests.places import ROOT

LAYERS = ["model", "judge", "planner", "runtime", "reports", "hlo", "viz"]
LAYERS += ["strategies", "testing", "cli"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_heap_never_imports_msa():
    names = {name for path in (ROOT / "heap").rglob("*.py") for name in imports(path)}
    assert "numpy" in names
    assert not [name for name in names if name.split(".")[0] == "msa"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_above_it(layer):
    paths = [*(ROOT / "msa" / layer).rglob("*.py"), *(ROOT / "msa").glob(f"{layer}.py")]
    used = {name.split(".")[1] for p in paths for name in imports(p) if name.startswith("msa.")}
    allowed = ["model", "hlo"] if layer == "hlo" else LAYERS[: LAYERS.index(layer) + 1]
    assert used and used <= set(allowed)


@pytest.mark.parametrize("package", [heap, msa])
def test_no_module_hides_an_exported_name(package):
    modules = {path.stem for path in Path(package.__file__).parent.iterdir()}
    assert not modules & set(package.__all__)
