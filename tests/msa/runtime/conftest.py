import pytest

import msa


@pytest.fixture
def by_hand():
    """Makes a plan from rows of (value, space, offset, start, end), and optionally `part`.

    Values with no row get default memory of their own, from address 1,000 up.
    """

    def plan(program, *rows, copies=(), **target):
        def allocation(name, space, offset, start, end, part=None):
            first, last = part or (0, program.values[name].size)
            return msa.Allocation(name, space, offset, last - first, start, end, part=part)

        groups = list(dict.fromkeys(program.alias_group.values()))
        rest = [
            (name, "default", 1000 * (1 + groups.index(group)), *program.live_range(name))
            for name, group in program.alias_group.items()
            if all(row[0] != name for row in rows)
        ]
        return msa.Plan(
            program,
            msa.Target(**{"alternate_bytes": 512, "default_bandwidth": 64e6, **target}),
            allocations=[allocation(*row) for row in (*rows, *rest)],
            copies=copies,
        )

    return plan
