"""Hot loops, in Cython's pure-Python mode. Uncompiled, they give the same results more slowly."""

from __future__ import annotations

import functools
import warnings
from typing import cast

import numpy as np
from numpy.typing import NDArray


@functools.cache
def warn_uncompiled() -> None:
    """Say, once for all kernels, that they run as plain Python."""
    warnings.warn(
        "msa-sim's kernels are not compiled: results are the same, but up to 100 times slower. "
        "Install a C compiler, then install msa-sim again.",
        RuntimeWarning,
        stacklevel=2,
    )


def floats(array: NDArray[np.float64]) -> memoryview[float]:
    """`array.data`, which numpy's annotations take to hold integers."""
    return cast("memoryview[float]", array.data)
