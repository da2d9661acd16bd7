"""What XProf's detector got wrong, one test or a few for each of its thirteen faults."""

import pytest

import msa

SQUARE_BYTES = 256 * 256 * 4


def stages(found):
    return [(stage.name, stage.distance) for stage in found]


@pytest.mark.parametrize(
    "between",
    [
        "reduce-precision(c), exponent_bits=5, mantissa_bits=10",
        'custom-call(c), custom_call_target="ConcatBitcast"',
    ],
)
def test_1_a_lookalike_is_not_a_compute_stage(copy, between):
    row = copy(f"""
        p = ROWS parameter(0)
        c = COLUMNS copy(p)
        m = COLUMNS {between}
        ROOT d = ROWS dot(m, p)""")
    assert stages(row.downstream_stages) == [("d", 2)]


def test_1_a_collective_is_its_start_and_an_unknown_call_is_not_compute(copy):
    row = copy("""
        p = ROWS parameter(0)
        start = ROWS all-reduce-start(p), to_apply=sum
        done = ROWS all-reduce-done(start)
        c = COLUMNS copy(done)
        ROOT k = ROWS custom-call(c), custom_call_target="my_dot_like_thing"
    """)
    assert [(x.name, x.is_compute) for x in row.upstream_stages] == [("start", True)]
    assert [(x.name, x.is_compute) for x in row.downstream_stages] == [("k", False)]
    assert not row.sandwiched


@pytest.mark.parametrize(
    ("before", "after", "kind", "space"),
    [
        ("[64,256]{1,0:T(8,128)}", "[64,256]{1,0:T(4,128)}", "retiling", "default"),
        ("[64,256]{1,0:T(8,128)}", "[64,256]{1,0:T(8,128)S(1)}", "memory-space move", "alternate"),
        ("[64,256]{1,0}", "[64,256]{1,0:S(5)}", "memory-space move", 5),
        ("[64,256]{1,0}", "[64,256]{0,1:S(1)}", "dimension order", "alternate"),
        ("[1,64,1,256]{3,2,1,0}", "[1,64,1,256]{0,3,1,2}", "same layout", "default"),
    ],
)
def test_2_tiles_and_spaces_count_and_size_one_dimensions_do_not(copy, before, after, kind, space):
    row = copy(f"""
        p = f32{before} parameter(0)
        c = f32{after} copy(p)
        ROOT n = f32{before} negate(c)""")
    assert (row.kind, row.target_space) == (kind, space)
    assert row.layout_mismatch == (kind in ("retiling", "dimension order"))


def test_3_harmless_copies_are_told_from_costly_ones(report):
    found = report("""
        p = ROWS parameter(0)
        i = s32[] parameter(1)
        small = s32[] copy(i)
        c = COLUMNS copy(p)
        ROOT t = (s32[], COLUMNS) tuple(small, c)""")
    assert [(x.instruction_name, x.harmless) for x in found.copies] == [
        ("c", False),
        ("small", True),
    ]
    assert "1 layout mismatch and 1 other copy" in found.to_dict()["message"]
    assert "small" not in str(found)
    assert not report("""
        p = ROWS parameter(0)
        i = s32[] parameter(1)
        small = s32[] copy(i)
        d = ROWS dot(p, p)
        ROOT t = (s32[], ROWS) tuple(small, d)""").to_dict()["bottlenecks_found"]


def test_4_every_copy_has_a_cost_without_a_profile(report, target):
    lines = [f"c{n} = f32[{n},8]{{0,1}} copy(p{n})" for n in range(2, 152)]
    parameters = [f"p{n} = f32[{n},8]{{1,0}} parameter({n - 2})" for n in range(2, 152)]
    found = report("\n".join([*parameters, *lines]), measured={"c2": 1e-3}).copies
    assert [x.bytes_accessed for x in found] == [2 * n * 8 * 4 for n in range(151, 1, -1)]
    assert found[0].seconds == pytest.approx(found[0].bytes_accessed / target.default_bandwidth)
    assert [x.measured_seconds for x in found[-2:]] == [None, 1e-3]


def loop(body, trips=7):
    """The computations of a loop over (counter, ROWS), whose body makes `next` from `x`."""
    return f"""
        condition {{
          state = (s32[], ROWS) parameter(0)
          i = s32[] get-tuple-element(state), index=0
          n = s32[] constant({trips})
          ROOT more = pred[] compare(i, n), direction=LT
        }}
        body {{
          carried = (s32[], ROWS) parameter(0)
          j = s32[] get-tuple-element(carried), index=0
          x = ROWS get-tuple-element(carried), index=1
          one = s32[] constant(1)
          k = s32[] add(j, one)
          {body}
          ROOT again = (s32[], ROWS) tuple(k, next)
        }}"""


def entering(value):
    return f"""
        zero = s32[] constant(0)
        first = s32[] copy(zero)
        initial = (s32[], ROWS) tuple(first, {value})
        w = (s32[], ROWS) while(initial), condition=condition, body=body"""


def test_5_a_copy_in_a_loop_costs_its_trips(copy, target):
    entry = "p = ROWS parameter(0)\n e = ROWS negate(p)" + entering("e")
    row = copy(entry, loop("c = COLUMNS copy(x)\n next = ROWS dot(c, c)"), measured={"c": 2e-6})
    assert (row.executions, row.region, row.bytes_accessed) == (7, "w", 2 * SQUARE_BYTES)
    assert row.seconds == pytest.approx(7 * 2 * SQUARE_BYTES / target.default_bandwidth)
    assert row.measured_seconds == pytest.approx(14e-6)
    assert stages(row.upstream_stages) == [("next", 1), ("p", 2)]


@pytest.mark.parametrize(
    ("shape", "fills_lanes", "size", "padding"),
    [
        ("f32[9,128]{1,0:T(8,128)}", True, 8192, 8192 - 4608),
        ("bf16[8,128]{1,0:T(8,128)(2,1)}", False, 2048, 0),
        ("f64[8,64]{1,0}", True, 4096, 0),
        ("f6e2m3fn[8,512]{1,0}", True, 4096, 0),
        ("f32[8,50]{1,0}", False, 1600, 0),
    ],
)
def test_6_the_lane_verdict_is_not_the_padding(copy, shape, fills_lanes, size, padding):
    row = copy(f"p = {shape} parameter(0)\n ROOT c = {shape} copy(p)")
    assert row.source_minor_dim_optimal == row.target_minor_dim_optimal == fills_lanes
    assert (row.bytes_written, row.target_padding_bytes) == (size, padding)


def test_7_a_fusion_that_only_copies_is_charged_and_one_that_computes_is_not(report):
    found = report(
        """
        p = ROWS parameter(0)
        pure = COLUMNS fusion(p), kind=kLoop, calls=only_copies
        ROOT mixed = ROWS fusion(pure), kind=kOutput, calls=also_multiplies""",
        """
        only_copies {
          a = ROWS parameter(0)
          ROOT charged = COLUMNS copy(a)
        }
        also_multiplies {
          b = COLUMNS parameter(0)
          inner = ROWS copy(b)
          ROOT d = ROWS dot(inner, inner)
        }""",
    )
    (row,) = found.copies
    assert (row.instruction_name, row.kind) == ("pure", "dimension order")
    assert row.bytes_accessed == 2 * SQUARE_BYTES
    assert [(x.name, x.operation) for x in row.downstream_stages] == [("mixed", "dot")]
    assert [(x.instruction_name, x.fusion) for x in found.fused] == [("inner", "mixed")]


def test_8_copy_start_transpose_and_reshape_are_examined(report):
    found = report("""
        p = ROWS parameter(0)
        tiled = f32[256,256]{1,0:T(8,128)} parameter(1)
        turn = (COLUMNS, ROWS, u32[]) copy-start(p)
        turned = COLUMNS copy-done(turn)
        fetch = (f32[256,256]{1,0:S(1)}, ROWS, u32[]) copy-start(p)
        fetched = f32[256,256]{1,0:S(1)} copy-done(fetch)
        physical = ROWS transpose(p), dimensions={1,0}
        logical = COLUMNS transpose(p), dimensions={1,0}
        moving = f32[128,512]{1,0:T(8,128)} reshape(tiled)
        still = f32[2,128,256]{2,1,0:T(8,128)} reshape(tiled)
        view = f32[65536]{0} bitcast(p)
        ROOT d = ROWS dot(fetched, turned)""")
    assert {x.instruction_name: (x.kind, x.bytes_accessed) for x in found.copies} == {
        "turn": ("dimension order", 2 * SQUARE_BYTES),
        "fetch": ("memory-space move", 2 * SQUARE_BYTES),
        "physical": ("dimension order", 2 * SQUARE_BYTES),
        "moving": ("retiling", 2 * SQUARE_BYTES),
    }
    for row in found.copies:
        assert stages(row.downstream_stages) == [("d", 1)] * (row.opcode == "copy-start")


def test_9_a_copy_needs_no_neighbours(copy):
    row = copy("i = ROWS iota(), iota_dimension=0\n ROOT c = COLUMNS copy(i)")
    assert (stages(row.upstream_stages), row.downstream_stages) == ([("i", 1)], ())
    chain = "\n".join(f"n{n + 1} = COLUMNS negate(n{n})" for n in range(5))
    row = copy(f"""
        p = ROWS parameter(0)
        e = ROWS dot(p, p)
        c = COLUMNS copy(e)
        n0 = COLUMNS bitcast(c)
        {chain}
        ROOT d = ROWS dot(n5, p)""")
    assert (stages(row.downstream_stages), row.sandwiched) == ([("d", 6)], False)


def test_10_a_loop_is_entered_at_its_body(copy):
    entry = "p = COLUMNS parameter(0)\n e = COLUMNS dot(p, p)\n c = ROWS copy(e)" + entering("c")
    row = copy(entry, loop("d = ROWS dot(x, x)\n next = ROWS negate(d)"))
    assert (stages(row.downstream_stages), row.sandwiched) == ([("d", 1)], True)


def test_11_every_argument_of_a_call_is_followed(copy):
    row = copy(
        """
        p = ROWS parameter(0)
        c = COLUMNS copy(p)
        ROOT r = (ROWS, ROWS) call(p, c), to_apply=callee""",
        """
        callee {
          a = ROWS parameter(0)
          b = COLUMNS parameter(1)
          of_a = ROWS dot(a, a)
          of_b = ROWS dot(b, b)
          ROOT both = (ROWS, ROWS) tuple(of_a, of_b)
        }""",
    )
    assert stages(row.downstream_stages) == [("of_b", 1)]


def test_11_branches_and_asynchronous_bodies_are_entered(copy):
    row = copy(
        """
        p = ROWS parameter(0)
        which = pred[] parameter(1)
        c = COLUMNS copy(p)
        r = ROWS conditional(which, p, c), true_computation=yes, false_computation=no
        start = ((COLUMNS), ROWS, s32[]) async-start(c), calls=later
        ROOT done = ROWS async-done(start)""",
        """
        yes { a = ROWS parameter(0)
              ROOT of_p = ROWS dot(a, a) }
        no { b = COLUMNS parameter(0)
             ROOT of_c = ROWS dot(b, b) }
        later { e = COLUMNS parameter(0)
                ROOT wrapped = ROWS dot(e, e) }""",
    )
    assert stages(row.downstream_stages) == [("of_c", 1), ("start", 1)]


def test_12_tuples_keep_their_elements_apart(copy):
    row = copy(
        """
        p = ROWS parameter(0)
        pair = (ROWS, COLUMNS) call(p), to_apply=callee
        other = ROWS get-tuple-element(pair), index=0
        ours = COLUMNS get-tuple-element(pair), index=1
        swapped = (COLUMNS, ROWS) tuple(ours, other)
        again = COLUMNS get-tuple-element(swapped), index=0
        innocent = ROWS dot(other, other)
        ROOT guilty = ROWS dot(again, again)""",
        """
        callee {
          a = ROWS parameter(0)
          n = ROWS negate(a)
          c = COLUMNS copy(a)
          ROOT both = (ROWS, COLUMNS) tuple(n, c)
        }""",
    )
    assert stages(row.downstream_stages) == [("guilty", 1)]


def test_12_so_does_a_fusion_with_several_results(copy):
    row = copy(
        """
        p = ROWS parameter(0)
        c = COLUMNS copy(p)
        pair = (ROWS, COLUMNS) fusion(p, c), kind=kLoop, calls=side_by_side
        other = ROWS get-tuple-element(pair), index=0
        ours = COLUMNS get-tuple-element(pair), index=1
        innocent = ROWS dot(other, other)
        ROOT guilty = ROWS dot(ours, ours)""",
        """
        side_by_side {
          a = ROWS parameter(0)
          b = COLUMNS parameter(1)
          x = ROWS negate(a)
          y = COLUMNS negate(b)
          ROOT both = (ROWS, COLUMNS) tuple(x, y)
        }""",
    )
    assert stages(row.downstream_stages) == [("guilty", 2)]


def test_13_a_finding_says_where_it_is_and_what_to_do_there(parse, target):
    def at(line, op):
        return f'metadata={{op_name="jit(f)/{op}" source_file="net.py" source_line={line}}}'

    program = parse(f"""
        p = ROWS parameter(0)
        d = ROWS dot(p, p), {at(3, "dot_general")}
        turn = COLUMNS copy(d), {at(4, "transpose")}
        flat = f32[65536]{{0}} reshape(turn), {at(5, "reshape")}
        ROOT unnamed = COLUMNS copy(d)""")
    found = msa.layout_copies(msa.Placement(program, target))
    turn, flat, unnamed = found.copies
    assert found.to_dict()["program"] == "test"
    assert (turn.source_file, turn.source_line, turn.op_name) == ("net.py", 4, "jit(f)/transpose")
    assert "einsum at net.py:3" in turn.recommendation
    assert "reshape at net.py:5" in flat.recommendation
    assert unnamed.source == "net.py:3"
