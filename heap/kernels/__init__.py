"""Hot loops, in Cython's pure-Python mode. Uncompiled, they give the same results more slowly."""

import functools
import warnings


@functools.cache
def warn_uncompiled() -> None:
    """Say, once for all kernels, that they run as plain Python."""
    warnings.warn(
        "msa-sim's kernels are not compiled: results are the same, but up to 100 times slower. "
        "Install a C compiler, then install msa-sim again.",
        RuntimeWarning,
        stacklevel=2,
    )
