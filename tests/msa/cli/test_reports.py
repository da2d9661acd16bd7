from pathlib import Path

import pytest

V5E = "--target tpu-v5e"
QUICK = f"{V5E} --strategy best-fit"
XPROF_KEYS = {
    *("instruction_name", "source_shape", "target_shape", "layout_mismatch", "recommendation"),
    *("source_minor_dim_optimal", "target_minor_dim_optimal", "total_self_time_ms"),
    *("upstream_stages", "downstream_stages", "bytes_accessed"),
}


def test_copies_has_xprofs_keys_and_ours(run):
    Path("profile.json").write_text('{"copy.8": 0.004}')
    found = run(f"copies copies.hlo.gz {QUICK} --what-if 1 --measured profile.json --json").json
    first, second, _ = found["inefficient_ops"]
    assert found["bottlenecks_found"] is True
    assert "3 layout mismatches" in found["message"]
    assert XPROF_KEYS | {"executions", "seconds"} <= first.keys()
    assert {"name", "opcode", "distance"} <= first["upstream_stages"][0].keys()
    assert (first["instruction_name"], first["source_line"]) == ("copy.6", 238)
    assert first["saved_seconds"] > first["seconds"]
    assert (second["saved_seconds"], second["measured_seconds"]) == (None, 0.004)


@pytest.mark.parametrize(("share", "code"), [("5%", 1), ("0.05", 1), ("50%", 0), ("1", 0)])
def test_fail_over(run, share, code):
    found = run(f"copies copies.hlo.gz {QUICK} --what-if 0 --fail-over {share} --json", code=code)
    assert 0.05 < found.json["share"] < 0.5
    assert ("of the run" in found.err) == bool(code)


def test_copies_prices_a_modules_own_assignment_unless_told_to_replan(run):
    def opcodes(option):
        found = run(f"copies assigned.hlo.gz {QUICK} --json {option}").json
        return {row["opcode"] for row in found["inefficient_ops"]}

    assert (opcodes(""), opcodes("--replan")) == ({"copy-start"}, set())


def test_explain_a_tuples_element(run):
    run(f"assign host.hlo.gz {QUICK} --save plan.json")
    found = run("explain plan.json pure_callback.8{1} --json").json
    assert (found["value"], bool(found["reason"])) == ("pure_callback.8{1}", True)
    assert "pure_callback.8" in run("explain plan.json pure_calback.8", code=2).err
    assert run(f"explain tiny.hlo h {QUICK}").out.startswith("h (1 MiB)")


def test_diff_of_two_plans_and_of_a_module_with_our_plan(run):
    roomy = run(f"assign tiny.hlo {QUICK} --save roomy.json --json").json
    run(f"assign tiny.hlo {QUICK} --alternate-size 0 --save none.json")
    for line in ("none.json roomy.json", f"tiny.hlo {QUICK}"):
        found = run(f"diff {line} --json").json
        assert found["before_seconds"] == roomy["baseline_seconds"]
        assert found["after_seconds"] == roomy["seconds"]
    found = run("diff tiny.hlo roomy.json --strategy best-fit --json").json
    assert found["before_seconds"] == found["after_seconds"]


def test_sweep_varies_what_is_listed_or_else_the_size(run):
    def sizes(options):
        curves = run(f"sweep tiny.hlo {QUICK} --json {options}").json["curves"]
        return [[point["alternate_bytes"] >> 20 for point in each["points"]] for each in curves]

    assert sizes("--alternate-size 8MiB") == [[1, 2, 4, 8, 16, 32]]
    assert sizes("--alternate-size 0,2MiB --alternate-size 1MiB") == [[0, 1, 2]]
    assert sizes("--default-bandwidth 410GB/s,8.2e11") == [[112], [112]]


def test_report_writes_one_page(run):
    assert run(f"report tiny.hlo {QUICK} -o page.html --json").json == {"output": "page.html"}
    assert "tiny" in Path("page.html").read_text()


@pytest.mark.parametrize("command", ["copies", "diff"])
def test_reports_can_be_drawn(run, command):
    run(f"{command} copies.hlo.gz {QUICK} --plot chart.svg")
    assert "<svg" in Path("chart.svg").read_text()
