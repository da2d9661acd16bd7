"""heap/kernels/arrays.pxd, as mypy should see it."""

from typing import TypeAlias

Ints: TypeAlias = memoryview[int]
Floats: TypeAlias = memoryview[float]
