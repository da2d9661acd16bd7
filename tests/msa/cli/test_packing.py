from pathlib import Path

import pytest

import heap


@pytest.fixture(autouse=True)
def buffers(folder):
    Path("in.csv").write_text("id,lower,upper,size\na,0,2,100\nb,1,3,80\nc,2,4,60\n")


@pytest.mark.parametrize("strategy", ["best-fit", "greedy", "search"])
def test_pack_writes_offsets_that_check(run, strategy):
    found = run(f"pack in.csv --strategy {strategy} --time-limit 5 -o out.csv --json").json
    assert (found["status"], found["height"], found["lower_bound"]) == ("optimal", 180, 180)
    heap.check(heap.read_csv("in.csv"), heap.read_csv("out.csv").offset, capacity=180)


def test_pack_in_words_and_as_a_picture(run):
    assert run("pack in.csv --capacity 1KiB --plot p.svg").out.startswith("3 buffers: optimal")
    assert "<svg" in Path("p.svg").read_text()


def test_no_fit_exits_1_and_leaves_the_old_output(run):
    Path("out.csv").write_text("old")
    found = run("pack in.csv --capacity 179 -o out.csv --json", code=1)
    assert (found.json["status"], found.json["height"]) == ("infeasible", None)
    assert found.json["conflict"] == ["a", "b"]
    assert "cannot fit" in found.err
    assert Path("out.csv").read_text() == "old"


def test_a_bad_row_exits_2(run):
    Path("in.csv").write_text("id,lower,upper,size\na,0,2,lots\n")
    assert "lots" in run("pack in.csv", code=2).err


@pytest.mark.parametrize(("space", "mebibytes"), [("default", 2), ("alternate", 1)])
def test_a_programs_buffers_can_be_exported_and_packed(run, space, mebibytes):
    line = "assign tiny.hlo --target tpu-v5e --strategy best-fit --alternate-size 1MiB"
    run(f"{line} --emit-csv buffers.csv --csv-space {space}")
    assert run("pack buffers.csv --json").json["height"] == mebibytes << 20
