import json
import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

from msa.cli import main
from tests.places import EXAMPLES, ROOT

FILES = {
    "copies.hlo.gz": "layout_copies.v5e.hlo.gz",
    "host.hlo.gz": "host_and_branches.v5e.hlo.gz",
    "ring.hlo.gz": "ring_attention.v5e.hlo.gz",
    "assigned.hlo.gz": "mlp.v5e.assigned.hlo.gz",
    "dump.txt.gz": "mlp.v5e.buffer-assignment.txt.gz",
}
TINY = """HloModule tiny, is_scheduled=true
ENTRY main {
  x = f32[512,512]{1,0} parameter(0)
  h = f32[512,512]{1,0} negate(x), backend_config={"estimated_cycles":"3000000"}
  ROOT y = f32[512,512]{1,0} add(h, h)
}
"""


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with a few small modules in it."""
    here = tmp_path / "work"
    here.mkdir()
    for name, example in FILES.items():
        shutil.copy(EXAMPLES / example, here / name)
    (here / "tiny.hlo").write_text(TINY)
    monkeypatch.chdir(here)
    return here


@pytest.fixture
def run(capsys):
    """Run a command line in this process, and check its exit code."""

    def run(line, *more, code=0):
        outcome = Outcome(main([*line.split(), *more]), *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run


@pytest.fixture
def environment():
    return os.environ | {"PYTHONPATH": str(ROOT)}


@pytest.fixture
def spawn(environment):
    """Start `python -m msa` as a process of its own."""

    def spawn(line, env=(), **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command = [sys.executable, "-m", "msa", *line.split()]
        return subprocess.Popen(command, env=environment | dict(env), **streams)

    return spawn
