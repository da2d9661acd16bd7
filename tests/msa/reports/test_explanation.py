from dataclasses import replace

import pytest

import msa

MiB = 1 << 20

MODULE = """
HloModule m, is_scheduled=true
ENTRY e {
  p = f32[4,8] parameter(0)
  sum = f32[4,8] add(p, p)
  flat = f32[32] bitcast(sum)
  pair = (f32[32], f32[4,8]) tuple(flat, p)
  second = f32[4,8] get-tuple-element(pair), index=1
  both = (f32[4,8], f32[4,8]) custom-call(second), custom_call_target="split"
  ROOT out = f32[32] negate(flat)
}
"""


def test_a_prefetch_and_what_it_saves(plan):
    story = msa.explain(plan, "w")
    assert story.saved_seconds == pytest.approx(1.5e-6)
    assert story.unrealised_seconds == pytest.approx(0.5e-6)
    assert [(c.kind, c.start, c.done) for c in story.copies] == [("prefetch", 1, 3)]
    assert "prefetched over steps [1, 3) and read on chip by 1 step. That saves 1.5 µs" in str(
        story
    )


def test_aliases_gain_together(plan):
    story = msa.explain(plan, "h")
    assert story.saved_seconds == pytest.approx(16e-6)
    assert "Aliases tie it to g." in str(story)
    assert [row["access"] for row in story.records()] == ["write", "read"]


def test_no_room_names_the_buffers_in_the_way(plan):
    story = msa.explain(plan, "y")
    assert story.reason == "no room"
    assert [each.value for each in story.in_the_way] == ["g", "w"]
    assert "at step 3 (y), 2 MiB is free on chip" in str(story)


def test_no_contiguous_room_gives_the_largest_hole(plan):
    moved = [
        replace(each, offset=5 * MiB) if (each.value, each.space) == ("w", "alternate") else each
        for each in plan.allocations
    ]
    roomier = replace(plan, target=replace(plan.target, alternate_bytes=9 * MiB), allocations=moved)
    assert "At least 3 MiB is free" in str(msa.explain(roomier, "y"))
    assert "stays free is 2 MiB" in str(msa.explain(roomier, "y"))


def test_no_bandwidth_names_the_rival_copies(plan):
    assert [each.value for each in msa.explain(plan, "x").in_the_way] == ["w"]


def test_a_rule_names_its_culprit(plan):
    ours = msa.assign(plan.program, plan.target, rules={"mine": lambda value: value.name == "g"})
    assert msa.explain(ours, "h").reason == "mine"
    assert "The rule 'mine' keeps its alias g, and so it, out" in str(msa.explain(ours, "h"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("explain") / "plan.json"
    msa.assign(msa.parse_hlo(MODULE), msa.Target.preset("tpu-v5e"), effort=0).save(path)
    return msa.load_plan(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [("flat", "sum"), ("%sum", "sum"), ("second", "p"), ("pair{0}", "sum"), ("both{1}", "both{1}")],
)
def test_a_forwarded_name_leads_to_its_value(saved, name, value):
    assert msa.explain(saved, name).value == value


def test_a_tuple_lists_its_elements(saved):
    assert [each.value for each in msa.explain(saved, "pair").elements] == ["sum", "p"]
    assert [each.value for each in msa.explain(saved, "both").elements] == ["both{0}", "both{1}"]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("summ", "no value named 'summ'; did you mean sum"),
        ("pair{2}", "did you mean pair"),
        ("e:return", "is a step, not one value; ask about out"),
        (3, "takes the name of a value"),
    ],
)
def test_a_wrong_name_gets_a_hint(saved, name, complaint):
    with pytest.raises(msa.InputError, match=complaint):
        msa.explain(saved, name)
