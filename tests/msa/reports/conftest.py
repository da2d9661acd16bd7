"""One small plan, laid out by hand. One MiB takes 1 µs to move, and none on chip.

| step      | 0 `h` | 1 `busy`      | 2 `g`              | 3 `y`     | 4 `z` | 5 return |
|-----------|-------|---------------|--------------------|-----------|-------|----------|
| at 0 MiB  | h     | h             | g, overwriting h   | g         |       |          |
| at 4 MiB  |       | w, arriving   | w, arriving        | w         |       |          |
"""

import pytest

import msa

MiB = 1 << 20


@pytest.fixture(scope="package")
def plan():
    b = msa.ProgramBuilder()
    x, w = b.parameter("x", size=3 * MiB), b.parameter("w", size=2 * MiB)
    h = b.step("h", reads=[x], size=4 * MiB, source=("net.py", 1))
    b.step("busy", size=0, seconds=1.5e-6)
    g = b.step("g", reads=[h], size=4 * MiB, overwrites=h, source=("net.py", 2))
    y = b.step("y", reads=[g, w], size=3 * MiB, source=("net.py", 2))
    z = b.step("z", reads=[y], shape="f32[1,128]{1,0:T(8,128)}", source=("net.py", 3))
    target = msa.Target(
        alternate_bytes=8 * MiB,
        default_bytes=7 * MiB,
        default_bandwidth=MiB * 1e6,
        alternate_bandwidth=1e30,
    )
    allocations = [
        msa.Allocation("x", "default", 0, 3 * MiB, 0, 6),
        msa.Allocation("w", "default", 3 * MiB, 2 * MiB, 0, 6),
        msa.Allocation("y", "default", 6 * MiB, 3 * MiB, 3, 5),
        msa.Allocation("z", "default", 5 * MiB, 4096, 4, 6),
        msa.Allocation("h", "alternate", 0, 4 * MiB, 0, 3, buffer=1),
        msa.Allocation("g", "alternate", 0, 4 * MiB, 2, 4, buffer=1),
        msa.Allocation("w", "alternate", 4 * MiB, 2 * MiB, 1, 4),
    ]
    made = msa.Plan(
        b.build(outputs=[z]),
        target,
        allocations=allocations,
        copies=[msa.Copy("w", "prefetch", 1, 3)],
        reasons={"x": "no bandwidth", "y": "no room", "z": "no gain", "busy": "no gain"},
    )
    msa.verify(made)
    return made
